"""Make a tree's answers, scores and probabilities monotone."""

from dataclasses import replace

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.structs import Floats, FloatTable, Ints, Longs
from treesmith.tree.splits import orders_its_sides
from treesmith.tree.tree import Tree


def is_monotone(tree: Tree, directions: np.ndarray, levels: np.ndarray | None = None) -> bool:
    """Whether no leaf on the low side of a monotone split predicts more than one on its high side.

    `levels` are what is compared, if not the scores.
    """
    if not directions.any():
        return True
    levels = _levels(tree) if levels is None else levels
    is_leaf = tree.left < 0
    return np.array_equal(_bounded(tree, directions, levels)[is_leaf], levels[is_leaf], equal_nan=True)


def clipped(tree: Tree, directions: np.ndarray) -> Tree:
    """At each monotone split, pick a bound between the two sides' predictions, and clip both sides to it."""
    if not directions.any():
        return tree
    is_binary = tree.shares.shape[1] == 2
    shares = _bounded(tree, directions, tree.shares[:, -1:])
    if not np.array_equal(shares, tree.shares[:, -1:], equal_nan=True):
        tree = replace(tree, unclipped_shares=tree.observed_shares)
    tree = tree.with_shares(np.hstack([1 - shares, shares]) if is_binary else shares)
    if not tree.has_own_scores:
        return tree
    levels = _levels(tree)
    bounded = _bounded(tree, directions, levels)
    if not is_binary:
        return replace(tree, scores=bounded)
    is_kept = bounded == levels
    result = replace(tree, scores=np.where(is_kept, tree.scores, _with_lead(tree.scores, bounded)))
    if tree.decision_override is None:
        return result
    return result.with_decision(np.where(is_kept[:, 0], tree.decision, -1))


def clipped_with_metric(tree: Tree, directions: np.ndarray) -> Tree:
    """Clip. A payoff metric is what a node's class earns, so restate it where that class changes."""
    result = clipped(tree, directions)
    if result is tree or not tree.has_own_scores or tree.shares.shape[1] != 2:
        return result
    is_changed = (result.decision != tree.decision) & (tree.n_rows > 0)
    metric = np.where(is_changed, metric_per_score(tree) * result.scores.max(axis=1) + 0.0, tree.metric)
    is_stale = (tree.left >= 0) & (is_changed | is_changed[tree.left] | is_changed[tree.left + 1])
    return replace(result, metric=metric, delta=np.where(is_stale, np.nan, tree.delta))


def without_false_counts(tree: Tree) -> Tree:
    """Mark the class counts as unknown where a file's probabilities were clipped or edited without saying so.

    Such nodes are children whose counts do not add up to their parent's, or who copy such a parent's shares.
    """
    if tree.unclipped_shares is not None or tree.shares.shape[1] != 2:
        return tree
    splits = np.flatnonzero(tree.left >= 0)
    left, shares = tree.left[splits], tree.shares[:, -1]
    with np.errstate(all="ignore"):
        counts = shares * tree.weight
        is_off = np.abs(counts[left] + counts[left + 1] - counts[splits]) > 1e-9 * tree.weight[splits]
    if not is_off.any():
        return tree
    is_true = np.ones(tree.n_nodes, bool)
    for node, child, off in zip(splits.tolist(), left.tolist(), is_off.tolist(), strict=True):
        is_true[child : child + 2] = not off and (is_true[node] or shares[child] != shares[child + 1])
        is_true[node] |= is_true[child]
    return replace(tree, unclipped_shares=np.where(is_true[:, None], tree.shares, np.nan))


def split_directions(tree: Tree, directions: np.ndarray) -> np.ndarray:
    """1 where a split's right side must not answer less than its left, -1 the other way round, else 0."""
    return directions[tree.feature] * orders_its_sides(tree)


def _with_lead(scores: np.ndarray, lead: np.ndarray) -> np.ndarray:
    """Two classes' scores with the second ahead by `lead`. The class that wins keeps its true score."""
    first, second = scores[:, :1], scores[:, 1:]
    lowered = np.minimum(second - lead, np.nextafter(second, -np.inf))
    return np.where(lead > 0, np.hstack([lowered, second]), np.hstack([first, first + lead]))


def metric_per_score(tree: Tree) -> np.ndarray | float:
    """The factor from the best score to the metric, for a profit or a cost, per row or in all; else NaN."""
    best, is_measured = tree.scores.max(axis=1), tree.n_rows > 0
    for factor in (1.0, -1.0, tree.weight, -tree.weight):
        expected, found = (factor * best)[is_measured], tree.metric[is_measured]
        if found.any() and np.abs(expected - found).max() <= 1e-9 * np.abs(found).max():
            return factor
    return np.nan


def _levels(tree: Tree) -> np.ndarray:
    """What must be in order: a regressor's scores, or the second class's lead over the first."""
    if tree.shares.shape[1] != 2:
        return tree.scores
    lead = tree.scores[:, 1:] - tree.scores[:, :1]
    if tree.decision_override is not None:  # a chosen class counts as winning by the least that it can
        lead[tree.decision_override == 0] = 0.0
        lead[tree.decision_override == 1] = np.finfo(float).tiny
    return lead


def _bounded(tree: Tree, directions: np.ndarray, levels: np.ndarray) -> np.ndarray:
    direction = split_directions(tree, directions).astype(np.int64)
    columns = np.array(levels.T, order="C")
    for column in columns:
        _clip(tree.left, direction, column, np.empty((4, tree.n_nodes)))
    return np.ascontiguousarray(columns.T)


@entry_point
def _clip(left: Ints, direction: Longs, values: Floats, room: FloatTable) -> None:
    least, most = room[0], room[1]  # the range of the values of the leaves below each node
    low, high = room[2], room[3]  # the range that the splits above allow it
    for node in range(len(left) - 1, -1, -1):
        child = left[node]
        least[node] = values[node] if child < 0 else min(least[child], least[child + 1])
        most[node] = values[node] if child < 0 else max(most[child], most[child + 1])
    low[0], high[0] = -np.inf, np.inf
    for node, child in enumerate(left):
        values[node] = min(max(values[node], low[node]), high[node])
        if child < 0:
            continue
        low[child] = low[child + 1] = low[node]
        high[child] = high[child + 1] = high[node]
        if direction[node]:
            lower, upper = child + (direction[node] < 0), child + (direction[node] > 0)
            # Between the two sides' nearest leaves, so that sides already in order are left as they are.
            first, last = min(most[lower], least[upper]), max(most[lower], least[upper])
            middle = min(max(values[lower] / 2 + values[upper] / 2, first), last)
            high[lower] = low[upper] = min(max(middle, low[node]), high[node])
