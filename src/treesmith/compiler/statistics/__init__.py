"""The sums over rows that a traced metric needs."""
