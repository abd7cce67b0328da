"""Turns a NumPy metric into per-row columns and machine code for a formula over their sums."""
