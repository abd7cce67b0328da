"""Runs a metric on stand-in arrays, to record it as a graph."""
