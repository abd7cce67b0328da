"""The statistics of a group of rows that a formula may read, and their values on the nodes of a tree.

Each is a leaf of the graph whose detail is a side and what is summed: "sum" of a `SumColumn`; "sums" of a
tuple of them; and "count", "squares" or "entropy" of `ClassCounts`. A new kind needs a module here that makes
its leaf, slots in `by_node` and in `program.Layout`, a way to read them in `codegen`, and a place in
`lowering.SUMMED`.

Whatever one pass over the rows can compute needs none of that: build it from the folds of `folds`.
"""
