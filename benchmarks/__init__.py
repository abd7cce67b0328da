"""Treesmith beside its peers. Run all with `python -m benchmarks`."""
