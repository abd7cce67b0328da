"""A model as an SQL expression."""
