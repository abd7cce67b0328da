"""Improve all of a tree's numeric splits at once, by gradient steps on a softened copy.

Each numeric split sends a share of a row each way, by the logistic function of its sum, so the row reaches
several leaves. Its worth is a soft maximum of what it earns in those. At first that maximum is sharp, which
draws rows towards the leaf that suits them best; by the end it is close to their plain expected payoff.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treesmith.data.sparse import Matrix
from treesmith.runtime.random_streams import RandomStream
from treesmith.search.greedy import Grower
from treesmith.search.node_statistics import refit, rows_by_node
from treesmith.search.refine.descent import Gates, Pace, Visits, run_epoch
from treesmith.search.refine.payoffs import FormulaGradients, Payoffs, TableGradients, node_sums
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.splitting.settings import TreeJob, present_rows
from treesmith.tree.builder import replace_splits, run_starts
from treesmith.tree.flat_rows import flat_rows
from treesmith.tree.predict import Predictor
from treesmith.tree.prune import keep_splits
from treesmith.tree.splits import AxisCut, ObliqueCut, SplitRule, split_at, summed_features
from treesmith.tree.tree import ALL_VALUES, AXIS, OBLIQUE, Tree

N_EPOCHS = 40
EPOCHS_PER_UPDATE = 4  # of what a row earns in each leaf
MAX_EPOCH_ROWS = 8192
FIRST_TEMPERATURE, LAST_TEMPERATURE = 2.0, 60.0  # in units of a row's mean regret
LEARNING_RATE = 0.2
WEIGHT_DECAY = 0.02
MAX_REGRET_ROWS = 2000
MAX_SCALE_ROWS = 500
GATE_SHARPNESS = 10.0  # the spread of a split's sum at the start
ROWS_PER_TERM = 4
PROVEN_SHARE = 0.1  # of the rows must pass through splits that use a column, for other splits to try it


def soften(tree: Tree, grower: Grower, job: TreeJob, gradients: TableGradients | FormulaGradients) -> Tree:
    """The result may be a worse tree."""
    if not (tree.kind == OBLIQUE).any():
        return tree
    predictor, X, weights = Predictor([tree]), grower.table.X, job.weights
    rows = present_rows(len(X), weights)
    leaves = predictor.leaves(X)[:, 0]
    sums = whole = node_sums(gradients.terms, tree, leaves, weights)
    payoffs = Payoffs(gradients.terms, gradients.at(sums))
    regret = _mean_regret(payoffs, rows, leaves, np.flatnonzero(tree.left < 0))
    if not regret > 0:
        return tree
    gates, visits = _gates_of(tree, grower.table, weights), Visits.empty(tree.n_nodes)
    row_weights = np.ones(len(X)) if weights is None else weights / weights[rows].mean()
    flat_X = flat_rows(X)
    rng = RandomStream.SOFTENING.generator(job.seed)
    for epoch, progress in enumerate(np.linspace(0, 1, N_EPOCHS)):
        job.threads.check()
        if epoch % EPOCHS_PER_UPDATE == 0:
            sums, share = np.zeros_like(whole), 0.0
        sample = rng.choice(rows, min(len(rows), MAX_EPOCH_ROWS), replace=False)
        temperature = FIRST_TEMPERATURE * (LAST_TEMPERATURE / FIRST_TEMPERATURE) ** progress
        rate = LEARNING_RATE * min(2.05 - 2 * progress, 1.0)
        pace = Pace(regret, temperature, rate, WEIGHT_DECAY / len(sample))
        run_epoch(predictor.routes, flat_X, payoffs, gates, visits, sample, row_weights, pace, sums)
        share += row_weights[sample].sum() / tree.weight[0]
        if (epoch + 1) % EPOCHS_PER_UPDATE == 0:
            payoffs = Payoffs(gradients.terms, gradients.at(_steadied(sums, whole, tree, share)))
    # A split that now breaks a limit on size is put back as it was, or failing that removed.
    is_moved = np.diff(gates.starts) > 0
    is_moved &= _keeps_limits(_hardened(tree, gates, is_moved), X, job)
    tree = _hardened(tree, gates, is_moved)
    return refit(keep_splits(tree, _keeps_limits(tree, X, job)), X, grower.compiled, weights)


def _steadied(sums: np.ndarray, whole: np.ndarray, tree: Tree, share: float) -> np.ndarray:
    """The leaves' soft sums, scaled to the table, each with half an average row so that none is empty."""
    sums = (sums / share + whole[0] / (2 * tree.n_rows[0])) * (tree.left < 0)[:, np.newaxis]
    sums[0] = whole[0]
    return sums


def _mean_regret(payoffs: Payoffs, rows: np.ndarray, leaves: np.ndarray, all_leaves: np.ndarray) -> float:
    """How much more a row would earn in the leaf that suits it best than in its own."""
    values, classes, class_column, _ = payoffs.terms
    rows = rows[:: len(rows) // MAX_REGRET_ROWS + 1]
    earned = values[rows] @ payoffs.gradients[all_leaves, : values.shape[1]].T
    if len(classes):
        by_class = payoffs.gradients[all_leaves][:, values.shape[1] + classes[rows]]
        earned += values[rows, class_column, np.newaxis] * by_class.T
    at_home = earned[np.arange(len(rows)), np.searchsorted(all_leaves, leaves[rows])]
    return float(np.mean(earned.max(axis=1) - at_home))


class _Gate(NamedTuple):
    """One split's sum, over columns standardised at its node. The last term is the constant."""

    features: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    weights: np.ndarray


_NO_GATE = _Gate(np.empty(0, np.int32), *np.empty((3, 0)))


def _gates_of(tree: Tree, table: RankedTable, weights: np.ndarray | None) -> Gates:
    """A gate for each oblique split, and for each axis split on a column that could be in one."""
    assert table.oblique is not None
    rows, starts, stops = rows_by_node(tree, table.X, weights)
    allowed = table.oblique.features
    is_axis = (tree.kind == AXIS) & np.isin(tree.feature, allowed) & (tree.threshold < ALL_VALUES)
    proven, gates = _proven_features(tree, allowed), [_NO_GATE] * tree.n_nodes
    for node in np.flatnonzero(is_axis | (tree.kind == OBLIQUE)).tolist():
        node_rows = rows[starts[node] : stops[node]]
        used, used_weights = (tree.feature[[node]], np.ones(1)) if is_axis[node] else tree.terms_of(node)
        room = 0 if is_axis[node] else min(table.oblique.max_terms, len(node_rows) // ROWS_PER_TERM)
        extra = [feature for feature in proven if feature not in used][: max(room - len(used), 0)]
        features = np.append(used, extra).astype(np.int32)
        values = table.X[np.ix_(node_rows, features)]
        gates[node] = _gate(values, features, used_weights, tree.threshold[node])
    features, centres, scales, initial = map(np.concatenate, zip(*gates, strict=True))
    gate_starts = run_starts([len(gate.features) for gate in gates])
    gradient, velocity = np.zeros((2, len(initial)))
    moments = np.zeros(tree.n_nodes)
    return Gates(gate_starts, features, centres, scales, initial, gradient, velocity, moments, np.zeros(1))


def _proven_features(tree: Tree, allowed: np.ndarray) -> list[int]:
    """The columns that have earned a place in several splits, the most used first. Noise seldom does."""
    (sum_nodes, summed), axis_nodes = summed_features(tree), np.flatnonzero(tree.kind == AXIS)
    features = np.concatenate([summed, tree.feature[axis_nodes]])
    usage = np.bincount(features, tree.n_rows[np.concatenate([sum_nodes, axis_nodes])])
    proven = np.flatnonzero((np.bincount(features) > 1) & (usage >= PROVEN_SHARE * tree.n_rows[0]))
    proven = proven[np.isin(proven, allowed)]
    return proven[np.argsort(-usage[proven], kind="stable")].tolist()


def _gate(values: np.ndarray, features: np.ndarray, used_weights: np.ndarray, threshold: float) -> _Gate:
    """The split's terms come first. The other features join at weight 0, if they vary and have no gaps."""
    n_used = len(used_weights)
    weights = np.append(used_weights, np.zeros(len(features) - n_used))
    values = values[~np.isnan(values[:, :n_used]).any(axis=1)]
    if not len(values):
        return _NO_GATE
    has_gaps = np.isnan(values).any(axis=0)
    values = values[:: len(values) // MAX_SCALE_ROWS + 1].astype(float)
    ordered, outer = np.sort(values, axis=0), len(values) // 100
    values = np.clip(values, ordered[outer], ordered[-1 - outer])  # so that outliers do not set the scale
    centres, spreads = values.mean(axis=0), values.std(axis=0)
    varies = ~has_gaps & (spreads > 1e-9 * abs(centres))
    spread = (values[:, :n_used] @ used_weights).std()
    if not varies[:n_used].all() or not spread:  # the split picks out a few rare rows, and stays hard
        return _NO_GATE
    kept = np.flatnonzero(varies)[np.argsort(features[varies])]
    constant = weights[kept] @ centres[kept] - threshold
    return _Gate(
        np.append(features[kept], np.int32(0)),
        np.append(centres[kept], 0.0),
        np.append(1 / spreads[kept], 0.0),
        np.append((weights * spreads)[kept], constant) * GATE_SHARPNESS / spread,
    )


def _hardened(tree: Tree, gates: Gates, is_moved: np.ndarray) -> Tree:
    """The tree with the marked splits read back from their gates."""
    splits: dict[int, SplitRule] = {}
    for node in np.flatnonzero(is_moved).tolist():
        span, old = slice(gates.starts[node], gates.starts[node + 1] - 1), split_at(tree, node)
        weights = gates.weights[span] * gates.scales[span]
        cut = weights @ gates.centres[span] - gates.weights[span.stop]
        if not isinstance(old, AxisCut):
            splits[node] = ObliqueCut(tuple(gates.features[span]), tuple(weights), cut)
        elif weights[0] > 0:
            splits[node] = replace(old, threshold=cut / weights[0])
    return replace_splits(tree, splits)


def _keeps_limits(tree: Tree, X: Matrix, job: TreeJob) -> np.ndarray:
    settings, weights, _, _ = job
    rows, starts, stops = rows_by_node(tree, X, weights)
    before = np.concatenate([[0], np.cumsum(np.ones(len(rows)) if weights is None else weights[rows])])
    is_large = stops - starts >= settings.min_leaf_rows
    is_large &= before[stops] - before[starts] >= settings.min_leaf_share * before[-1]
    return is_large[tree.left] & is_large[tree.left + 1] & (stops - starts >= settings.min_rows_to_split)
