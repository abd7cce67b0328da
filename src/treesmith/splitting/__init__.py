"""Finds and applies the split of one node. `splitter.Splitter` is the way in."""
