"""The one grower behind every task, metric and kind of split."""
