"""A metric's loops and comprehensions, and the lists and dicts that they fill."""
