"""The statistics of a group of rows that a formula may read, and their values on the nodes of a tree.

Each kind is a leaf of the graph, and has a module that builds it: sums of columns, and class counts.
"""
