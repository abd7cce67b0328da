"""A fitted tree as plain data: flat arrays, a readable node view, prediction and pruning."""
