"""Splits on a weighted sum of columns."""
