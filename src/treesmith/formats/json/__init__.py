"""The JSON tree format."""
