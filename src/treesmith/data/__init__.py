"""Tables in: one numeric matrix, and a schema of names, categories and classes."""
