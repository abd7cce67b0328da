"""Prediction for batches: the columns that a model uses are copied to the cache, a tile at a time."""
