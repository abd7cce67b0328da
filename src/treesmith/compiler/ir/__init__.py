"""The intermediate form: a graph of scalar operations."""
