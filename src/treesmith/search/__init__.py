"""Chooses the structure of one tree."""
