"""Machine code for traced formulas."""
