"""Improve a whole tree on its metric, after growing it."""
