"""A fitted tree as plain data: its flat arrays, the words for its splits, prediction and pruning."""
