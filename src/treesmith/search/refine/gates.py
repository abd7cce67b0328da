"""Between a tree's splits and the soft gates that stand for them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treesmith.search.greedy import Grower
from treesmith.search.node_statistics import refit, rows_by_node
from treesmith.search.refine.descent import Gates
from treesmith.tree.prune import keep_splits
from treesmith.tree.tree import ALL_VALUES, AXIS, OBLIQUE, Tree

SHARPNESS = 10.0  # the spread of a split's sum at the start
ROWS_PER_TERM = 4
MEASURED_ROWS = 500
PROVEN_SHARE = 0.1  # of the rows must pass through splits that use a column, for other splits to try it


class _Sum(NamedTuple):
    """One split's sum, over columns standardised at its node. The last term is the constant."""

    features: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    weights: np.ndarray


def gates_of(tree: Tree, grower: Grower, weights: np.ndarray | None) -> Gates:
    """A gate for each oblique split, and for each axis split on a column that could be in one."""
    assert grower.slants is not None
    allowed, (rows, starts, stops) = grower.slants.features, rows_by_node(tree, grower.X, weights)
    is_axis = (tree.kind == AXIS) & np.isin(tree.feature, allowed) & (tree.threshold < ALL_VALUES)
    proven, sizes, sums = _proven_features(tree, allowed), np.zeros(tree.n_nodes, np.int64), []
    for node in np.flatnonzero(is_axis | (tree.kind == OBLIQUE)).tolist():
        own_rows = rows[starts[node] : stops[node]]
        own = (tree.feature[[node]], np.ones(1)) if is_axis[node] else tree.terms_of(node)
        room = 0 if is_axis[node] else min(grower.slants.most_terms, len(own_rows) // ROWS_PER_TERM)
        extra = [feature for feature in proven if feature not in own[0]][: max(room - len(own[0]), 0)]
        sums.append(_standard_sum(own[0], own[1], extra, tree.threshold[node], grower.X, own_rows))
        sizes[node] = len(sums[-1].features)
    features, centres, scales, initial = (np.concatenate(field) for field in zip(*sums, strict=True))
    gradient, velocity = np.zeros((2, len(initial)))
    term_starts, energy = np.cumsum([0, *sizes]), np.zeros(tree.n_nodes)
    return Gates(term_starts, features, centres, scales, initial, gradient, velocity, energy, np.zeros(1))


def _proven_features(tree: Tree, allowed: np.ndarray) -> list[int]:
    """The columns that have earned a place in several splits, the most used first. Noise seldom does."""
    owners = tree.term_owners
    in_sum, axis_nodes = tree.kind[owners] == OBLIQUE, np.flatnonzero(tree.kind == AXIS)
    features = np.concatenate([tree.terms[in_sum], tree.feature[axis_nodes]])
    usage = np.bincount(features, tree.n_rows[np.concatenate([owners[in_sum], axis_nodes])])
    proven = np.flatnonzero((np.bincount(features) > 1) & (usage >= PROVEN_SHARE * tree.n_rows[0]))
    proven = proven[np.isin(proven, allowed)]
    return proven[np.argsort(-usage[proven], kind="stable")].tolist()


def _standard_sum(
    own: np.ndarray,
    own_weights: np.ndarray,
    extra: list[int],
    threshold: float,
    X: np.ndarray,
    rows: np.ndarray,
) -> _Sum:
    """A split's own terms, and at weight 0 those extra columns that vary at the node and have no gaps."""
    features, weights = np.append(own, extra).astype(np.int32), np.append(own_weights, np.zeros(len(extra)))
    values = X[np.ix_(rows, features)]
    values = values[~np.isnan(values[:, : len(own)]).any(axis=1)]
    if not len(values):
        return _Sum(np.empty(0, np.int32), *np.empty((3, 0)))
    has_gaps, values = np.isnan(values).any(axis=0), values[:: len(values) // MEASURED_ROWS + 1].astype(float)
    ordered, outer = np.sort(values, axis=0), len(values) // 100
    values = np.clip(values, ordered[outer], ordered[-1 - outer])  # so that outliers do not set the scale
    centres, spreads = values.mean(axis=0), values.std(axis=0)
    varies, spread = ~has_gaps & (spreads > 1e-9 * abs(centres)), (values[:, : len(own)] @ own_weights).std()
    if not varies[: len(own)].all() or not spread:  # it picks out a few rare rows, and stays hard
        return _Sum(np.empty(0, np.int32), *np.empty((3, 0)))
    kept = np.flatnonzero(varies)[np.argsort(features[varies])]
    return _Sum(
        np.append(features[kept], np.int32(0)),
        np.append(centres[kept], 0.0),
        np.append(1 / spreads[kept], 0.0),
        np.append((weights * spreads)[kept], weights[kept] @ centres[kept] - threshold) * SHARPNESS / spread,
    )


def hardened(tree: Tree, gates: Gates, grower: Grower, weights: np.ndarray | None) -> Tree:
    """The tree with the gates' sums. A split that breaks a limit on size is put back, or removed."""
    is_moved = np.diff(gates.starts) > 0
    is_moved &= _keeps_limits(_with_gates(tree, gates, is_moved), grower, weights)
    tree = _with_gates(tree, gates, is_moved)
    return refit(keep_splits(tree, _keeps_limits(tree, grower, weights)), grower.X, grower.compiled, weights)


def _with_gates(tree: Tree, gates: Gates, is_moved: np.ndarray) -> Tree:
    sums, threshold = [tree.terms_of(node) for node in range(tree.n_nodes)], tree.threshold.copy()
    for node in np.flatnonzero(is_moved):
        span = slice(gates.starts[node], gates.starts[node + 1] - 1)
        weights = gates.weights[span] * gates.scales[span]
        cut = weights @ gates.centres[span] - gates.weights[span.stop]
        if tree.kind[node] == OBLIQUE:
            sums[node], threshold[node] = (gates.features[span], weights), cut
        elif weights[0] > 0:
            threshold[node] = cut / weights[0]
    terms, term_weights = zip(*sums, strict=True)
    return replace(
        tree,
        threshold=threshold,
        term_start=np.cumsum([0, *map(len, terms)]),
        terms=np.concatenate(terms),
        term_weights=np.concatenate(term_weights),
    )


def _keeps_limits(tree: Tree, grower: Grower, weights: np.ndarray | None) -> np.ndarray:
    settings, (rows, starts, stops) = grower.settings, rows_by_node(tree, grower.X, weights)
    before = np.concatenate([[0], np.cumsum(np.ones(len(rows)) if weights is None else weights[rows])])
    is_large = stops - starts >= settings.min_leaf_rows
    is_large &= before[stops] - before[starts] >= settings.min_leaf_share * before[-1]
    return is_large[tree.left] & is_large[tree.left + 1] & (stops - starts >= settings.min_rows_to_split)
