"""Find the best tree of a given depth by branch and bound, and prove it."""
