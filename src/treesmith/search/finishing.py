"""Round a refined tree's thresholds and weights.

Rounding depends on the columns' units. Were it done between the steps of a search, so would the tree.
"""

from dataclasses import replace

import numpy as np

from treesmith.search.greedy import Grower
from treesmith.search.node_statistics import rows_by_node
from treesmith.search.shortening import with_short_sums
from treesmith.search.thresholds import readable_thresholds
from treesmith.tree.tree import ALL_VALUES, AXIS, Tree


def readable(draft: Tree, grower: Grower, weights: np.ndarray | None) -> Tree:
    """No training row changes its leaf, so the figures stay true."""
    rows, starts, stops = rows_by_node(draft, grower.X, weights)
    nodes = np.flatnonzero((draft.kind == AXIS) & (draft.threshold < ALL_VALUES))
    below, above = np.empty((2, len(nodes)))
    for i, node in enumerate(nodes):
        values = grower.X[rows[starts[node] : stops[node]], draft.feature[node]].astype(np.float64)
        below[i] = values.max(where=values <= draft.threshold[node], initial=-np.inf)
        above[i] = values.min(where=values > draft.threshold[node], initial=np.inf)
    rounded = readable_thresholds(below, above, grower.columns.grain[draft.feature[nodes]])
    threshold = draft.threshold.copy()
    threshold[nodes] = np.where(np.isfinite(above - below), rounded, threshold[nodes])
    splits = replace(draft, threshold=threshold)
    return with_short_sums(splits, grower.X, rows, starts, stops)
