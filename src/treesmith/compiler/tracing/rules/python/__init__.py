"""Python's built-in functions and the `math` module."""

from . import containers, numbers, reductions  # noqa: F401
