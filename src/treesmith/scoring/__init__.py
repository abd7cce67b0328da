"""Judges a fitted model on rows."""
