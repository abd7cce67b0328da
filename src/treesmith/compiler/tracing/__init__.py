"""Runs a metric's Python on stand-ins for its arrays, and records what it computes as expressions."""
