"""What a tree optimises."""
