"""Turn the grower's nodes into a Tree."""

import heapq

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.data.schema import Schema
from treesmith.runtime.jit import kernel
from treesmith.search.node_statistics import tree_with_statistics
from treesmith.search.shortening import with_short_sums
from treesmith.search.thresholds import middles, readable_thresholds
from treesmith.splitting.state import MISSING_LEFT, SPLIT, UNSEEN, Growth
from treesmith.tree.builder import kept_nodes
from treesmith.tree.predict import flat_rows
from treesmith.tree.predict_kernels import Rows
from treesmith.tree.shape import sum_up
from treesmith.tree.tree import ALL_VALUES, AXIS, CATEGORY, LEAF, OBLIQUE, Structure, Tree


def harvest(
    growth: Growth,
    X: np.ndarray,
    schema: Schema,
    compiled: CompiledMetric,
    weights: np.ndarray | None,
    max_leaves: int,
) -> Tree:
    nodes = growth.nodes[: growth.n_nodes[0]]
    is_split = nodes["state"] == SPLIT
    left = np.where(is_split, nodes["left"], -1)
    keep = _ever_gains(left, nodes["gain"], is_split)
    if np.count_nonzero(keep) >= max_leaves:
        keep = _ever_gains(left, nodes["gain"], _best_first(left, nodes, keep, max_leaves - 1))
    order, left = kept_nodes(left, keep)
    nodes = nodes.take(order)
    kind = np.where(left >= 0, nodes["kind"], LEAF).astype(np.uint8)
    feature = np.where(is_plain := (kind == AXIS) | (kind == CATEGORY), nodes["feature"], -1)
    threshold = _thresholds(growth, X, nodes, kind)
    left_categories = _left_categories(growth.rows, X, schema, nodes, kind)
    ordered_features = [j for j, column in enumerate(schema.columns) if column.is_ordered]
    if ordered_features:  # they were cut as numbers
        cuts = np.flatnonzero(np.isin(feature, ordered_features))
        left_categories = np.append(left_categories, _categories_up_to(schema, cuts, feature, threshold))
        kind[cuts], threshold[cuts] = CATEGORY, 0.0
    term_start, terms, term_weights = _terms(growth, nodes, kind, np.sort(left_categories))
    splits = Structure(
        kind=kind,
        left=left,
        feature=feature,
        threshold=threshold,
        missing_left=is_plain & (nodes["missing"] == MISSING_LEFT),
        term_start=term_start,
        terms=terms,
        term_weights=term_weights,
    )
    starts, stops = np.ascontiguousarray(nodes["start"]), np.ascontiguousarray(nodes["stop"])
    splits = with_short_sums(splits, X, growth.rows, starts, stops, bool(growth.limits.is_draft))
    return tree_with_statistics(
        splits, compiled, growth.rows, starts, stops, weights, nodes["missing"] == UNSEEN
    )


def _ever_gains(left: np.ndarray, gain: np.ndarray, is_split: np.ndarray) -> np.ndarray:
    """A split that gains nothing is kept only for the sake of one below it that does."""
    return is_split & (sum_up(left, is_split & (gain > 0)) > 0)


def _best_first(left: np.ndarray, nodes: np.ndarray, is_split: np.ndarray, n_splits: int) -> np.ndarray:
    taken, frontier = np.zeros(len(left), bool), [(0.0, 0, 0)]
    gains, starts = nodes["gain"].tolist(), nodes["start"].tolist()
    for _ in range(n_splits):
        node = heapq.heappop(frontier)[2]
        taken[node] = True
        for child in (left[node], left[node] + 1):
            if is_split[child]:  # ties go by position, as the nodes' numbers depend on the threads
                heapq.heappush(frontier, (-gains[child], starts[child], child))
    return taken


def _thresholds(growth: Growth, X: np.ndarray, nodes: np.ndarray, kind: np.ndarray) -> np.ndarray:
    result = np.where(kind == AXIS, ALL_VALUES, 0.0)
    cuts = np.flatnonzero((kind == AXIS) & (nodes["row_above"] >= 0))
    feature = nodes["feature"][cuts]
    below, above = (X[nodes[side][cuts], feature].astype(np.float64) for side in ("row_below", "row_above"))
    grain = growth.columns.grain[feature]
    result[cuts] = (
        middles(below, above) if growth.limits.is_draft else readable_thresholds(below, above, grain)
    )
    return result


def _terms(
    growth: Growth, nodes: np.ndarray, kind: np.ndarray, left_categories: np.ndarray
) -> tuple[np.ndarray, ...]:
    """`left_categories` are sorted words that each hold a node and then a category."""
    category_start = np.searchsorted(left_categories, np.arange(len(kind) + 1) << 32)
    categories = left_categories.astype(np.int32)
    if not growth.n_terms[0]:
        return category_start, categories, np.zeros(len(categories))
    n_terms = np.where(kind == OBLIQUE, nodes["n_terms"], np.diff(category_start))
    term_start, in_sum = np.concatenate([[0], np.cumsum(n_terms)]), np.repeat(kind == OBLIQUE, n_terms)
    sources = (np.repeat(nodes["first_term"] - term_start[:-1], n_terms) + np.arange(len(in_sum)))[in_sum]
    terms, weights = np.empty(len(in_sum), np.int32), np.zeros(len(in_sum))
    terms[~in_sum], terms[in_sum], weights[in_sum] = (
        categories,
        growth.terms[sources],
        growth.term_weights[sources],
    )
    return term_start, terms, weights


def _categories_up_to(
    schema: Schema, cuts: np.ndarray, feature: np.ndarray, threshold: np.ndarray
) -> np.ndarray:
    """A word for each of these nodes and each code up to its threshold, whether or not a row had it."""
    last_codes = np.array([len(column.categories) - 1 for column in schema.columns])[feature[cuts]]
    counts = np.clip(np.floor(threshold[cuts]), -1, last_codes).astype(np.int64) + 1
    return np.repeat((cuts << 32) - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def _left_categories(
    rows: np.ndarray, X: np.ndarray, schema: Schema, nodes: np.ndarray, kind: np.ndarray
) -> np.ndarray:
    """A word for each category split and each category among the rows that it sent left."""
    chosen = np.flatnonzero(kind == CATEGORY)
    if not len(chosen):
        return np.empty(0, np.int64)
    last_seen_at = np.full(max(len(column.categories) for column in schema.columns), -1)
    found = np.empty(np.minimum(nodes["n_left"][chosen], len(last_seen_at)).sum() + 1, np.int64)
    return found[: _distinct_on_left(rows, flat_rows(X), nodes, chosen, last_seen_at, found)]


@kernel
def _distinct_on_left(
    rows: np.ndarray,
    X: Rows,
    nodes: np.ndarray,
    chosen: np.ndarray,
    last_seen_at: np.ndarray,
    found: np.ndarray,
) -> int:
    """Write words that each hold a node and then a category, and count them."""
    n_found = 0
    for index in chosen:
        node = nodes[index]
        for row in rows[node.start : node.start + node.n_left]:
            value = X.values[row * X.row_stride + node.feature * X.column_stride]
            if value == value:
                found[n_found] = index << 32 | int(value)
                n_found += last_seen_at[int(value)] != index
                last_seen_at[int(value)] = index
    return n_found
