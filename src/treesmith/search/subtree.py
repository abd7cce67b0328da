"""Grow below one node in one thread, by the compiled backend's steps, without returning to Python."""

from treesmith.runtime.entry_points import entry_point
from treesmith.splitting.columns.subtraction import larger_child, smaller_child
from treesmith.splitting.node_search import begin_search, end_search, search_features
from treesmith.splitting.partition import split_columns, split_rows
from treesmith.splitting.records import READY
from treesmith.splitting.state import NodeSearch, Scratch, TreeState

VALUES_PER_CALL = 20_000_000  # about a tenth of a second, after which Python may notice Ctrl-C


@entry_point
def grow_stacked(
    state: TreeState, search: NodeSearch, scratch: Scratch, cutoff: float, effort: float
) -> None:
    """For a while, split the stacked nodes, and those of their descendants that gain at least `cutoff`."""
    stack, nodes, n_features = scratch.stack, state.nodes, len(search.features)
    n_values = 0.0
    while stack[0] and n_values < VALUES_PER_CALL:
        index = stack[stack[0]]
        stack[0] -= 1
        node = nodes[index]
        n_values += (node.stop - node.start) * (1 + n_features * effort)
        split_rows(state, scratch, index)
        smaller, larger = smaller_child(node), larger_child(node)
        columns_are_split = False
        for child in (smaller, larger):  # the larger child's histograms may follow from the smaller's
            if not begin_search(state, search, scratch, child):
                continue
            if not columns_are_split and len(state.entries):
                split_columns(state, index, scratch, 0, n_features)
                columns_are_split = True
            search_features(state, search, scratch, 0, search.context[0].n_drawn)
            end_search(state, search, scratch)
        for child in (larger, smaller):
            if nodes[child].status == READY and nodes[child].gain >= cutoff:
                stack[0] += 1
                stack[stack[0]] = child
