"""What each row adds to a node's sums."""
