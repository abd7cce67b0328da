"""Tests that a compiled formula agrees with the metric's own Python."""
