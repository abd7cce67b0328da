"""Grow below one node, in one thread, without returning to Python for each split."""

from treesmith.runtime.jit import kernel
from treesmith.splitting.node_search import begin_search, end_search, search_features
from treesmith.splitting.partition import split_columns, split_rows
from treesmith.splitting.state import READY, Growth, Scratch, Search

CELLS_PER_CALL = 20_000_000  # about a tenth of a second, after which Python may notice Ctrl-C


@kernel
def grow_stacked(growth: Growth, search: Search, scratch: Scratch, cutoff: float) -> None:
    """For a while, split the stacked nodes, and those of their descendants that gain at least `cutoff`."""
    stack, nodes, n_features = scratch.stack, growth.nodes, len(search.features)
    n_cells = 0
    while stack[0] and n_cells < CELLS_PER_CALL:
        index = stack[stack[0]]
        stack[0] -= 1
        node = nodes[index]
        n_cells += (node.stop - node.start) * n_features
        split_rows(growth, scratch, index)
        larger = node.left + (2 * node.n_left < node.stop - node.start)
        columns_are_split = False
        for child in (larger, 2 * node.left + 1 - larger):
            if not begin_search(growth, search, scratch, child):
                continue
            if not columns_are_split:
                split_columns(growth, scratch, index, 0, n_features)
                columns_are_split = True
            search_features(growth, search, scratch, 0, growth.limits.max_features)
            end_search(growth, search, scratch)
            if nodes[child].state == READY and nodes[child].gain >= cutoff:
                stack[0] += 1
                stack[stack[0]] = child
