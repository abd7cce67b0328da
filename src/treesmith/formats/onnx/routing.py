"""ONNX nodes that find each row's leaf in each tree. Nodes are numbered through the whole forest."""

from collections.abc import Sequence

import numpy as np

from treesmith.formats.onnx.graph import OnnxGraph
from treesmith.tree.builder import join_structures, root_indices
from treesmith.tree.shape import depths
from treesmith.tree.splits import ByKind
from treesmith.tree.tree import AXIS, CATEGORY, LEAF, OBLIQUE, Structure, Tree

_AT_MOST = 0  # TreeEnsemble's BRANCH_LEQ
_CODES = 2**32  # a node and an int32 category make one int64 key


def find_leaves(graph: OnnxGraph, matrix: str, trees: Sequence[Tree], n_features: int) -> str:
    """An int64 value of shape (rows, trees)."""
    nodes, roots = join_structures(trees), root_indices(trees)
    # TreeEnsemble has category sets too, but onnxruntime 1.21 and 1.22 misread some and hang on others.
    if _TESTS.used_by(nodes).keys() <= {AXIS}:
        return _tree_ensemble(graph, matrix, nodes, roots)
    return _walk(graph, matrix, nodes, roots, n_features, max(int(depths(tree).max()) for tree in trees))


def _tree_ensemble(graph: OnnxGraph, matrix: str, nodes: Structure, roots: np.ndarray) -> str:
    """Each tree is a target of its own, and its leaves hold their numbers.

    Letting TreeEnsemble add the scores would leave their order, and so ties, to the runtime's threads.
    """
    is_leaf = nodes.kind == LEAF
    is_listed = ~is_leaf
    is_listed[roots] = True  # a tree of one leaf needs a split, both of whose sides are that leaf
    listed, leaves = np.flatnonzero(is_listed), np.flatnonzero(is_leaf)
    place = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(is_listed)) - 1
    left = np.where(is_leaf[listed], listed, nodes.left[listed])
    right = left + ~is_leaf[listed]
    # Splits and leaves are numbered apart. onnxruntime 1.21 to 1.23 take a root for a leaf if its children
    # have the same number, so a root's leaves are listed again, with numbers above those of all splits.
    first_children = nodes.left[roots[~is_leaf[roots]]]
    children = np.concatenate([first_children, first_children + 1])
    repeated = children[is_leaf[children]]
    place[repeated] = len(leaves) + np.arange(len(repeated))
    leaves = np.concatenate([leaves, repeated])
    found = graph.apply(
        "TreeEnsemble",
        matrix,
        n_targets=len(roots),
        tree_roots=np.searchsorted(listed, roots).tolist(),
        nodes_modes=np.full(len(listed), _AT_MOST, np.uint8),
        nodes_featureids=np.maximum(nodes.feature[listed], 0).tolist(),
        nodes_splits=nodes.threshold[listed],
        nodes_missing_value_tracks_true=nodes.missing_left[listed].astype(int).tolist(),
        nodes_truenodeids=place[left].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=place[right].tolist(),
        nodes_falseleafs=is_leaf[right].astype(int).tolist(),
        leaf_targetids=(np.searchsorted(roots, leaves, side="right") - 1).tolist(),
        leaf_weights=leaves.astype(np.float64),
    )
    return graph.cast(found, np.int64)


def _walk(
    graph: OnnxGraph, matrix: str, nodes: Structure, roots: np.ndarray, n_features: int, depth: int
) -> str:
    """Move all rows down all trees one level at a time; a leaf leads to itself.

    TreeEnsemble has no oblique splits, and projecting for all of them in advance would take a column each.
    """
    padded = graph.apply("Pad", matrix, [0, 0, 0, 1])  # a column of zeros, for terms that a split lacks
    n_rows = graph.apply("Shape", matrix, end=1)
    start = graph.apply("Expand", roots, graph.apply("Concat", n_rows, [len(roots)], axis=0))

    body = OnnxGraph(parent=graph)
    shape: list[str | int] = ["rows", len(roots)]
    body.input(np.int64, [])
    body.output(body.input(bool, []), bool, [])
    node = body.input(np.int64, shape)
    value = _projection(body, padded, node, nodes, n_features)
    goes_left = body.apply("And", body.apply("IsNaN", value), _each(body, nodes.missing_left, node))
    for test in dict.fromkeys(_TESTS.used_by(nodes).values()):
        goes_left = body.apply("Or", goes_left, test(body, value, node, nodes))
    is_leaf = nodes.kind == LEAF
    left = np.where(is_leaf, np.arange(len(is_leaf)), nodes.left)
    children = _each(body, left, node), _each(body, left + ~is_leaf, node)
    body.output(body.apply("Where", goes_left, *children), np.int64, shape)
    return graph.apply("Loop", np.int64(depth), np.True_, start, body=body.finish("level"))


def _projection(graph: OnnxGraph, padded: str, node: str, nodes: Structure, n_features: int) -> str:
    """The value that each split tests. A split on one column is a sum of one term, of weight 1."""
    is_oblique = nodes.kind == OBLIQUE
    features = np.full((nodes.n_terms[is_oblique].max(initial=1), len(is_oblique)), n_features, np.int32)
    features[0] = np.where(nodes.feature >= 0, nodes.feature, n_features)
    weights = np.ones_like(features, np.float64)
    terms = np.flatnonzero(is_oblique[nodes.term_owners])
    owners = nodes.term_owners[terms]
    ranks = terms - nodes.term_start[owners]
    features[ranks, owners], weights[ranks, owners] = nodes.terms[terms], nodes.term_weights[terms]
    total = None
    for rank in range(len(features)):
        value = graph.apply("GatherElements", padded, _each(graph, features[rank], node), axis=1)
        term = graph.apply("Mul", _each(graph, weights[rank], node), value)
        total = term if total is None else graph.apply("Add", total, term)
    assert total is not None
    return total


def _is_at_most(graph: OnnxGraph, value: str, node: str, nodes: Structure) -> str:
    kinds = [kind for kind, test in _TESTS.items() if test is _is_at_most]
    thresholds = np.where(np.isin(nodes.kind, kinds), nodes.threshold, np.nan)
    return graph.apply("LessOrEqual", value, _each(graph, thresholds, node))


def _is_member(graph: OnnxGraph, value: str, node: str, nodes: Structure) -> str:
    terms = np.flatnonzero(nodes.kind[nodes.term_owners] == CATEGORY)
    keys = nodes.term_owners[terms].astype(np.int64) * _CODES + nodes.terms[terms]
    code = graph.cast(value, np.int32)
    key = graph.apply("Add", graph.apply("Mul", node, np.int64(_CODES)), graph.cast(code, np.int64))
    is_listed = graph.cast(graph.look_up(key, keys, np.ones(len(keys), np.int64), 0), bool)
    return graph.apply("And", is_listed, graph.apply("Equal", graph.cast(code, np.float64), value))


# Whether a value that is not missing goes left. Each test is false at the kinds that it does not serve.
_TESTS = ByKind("the ONNX export", {AXIS: _is_at_most, CATEGORY: _is_member, OBLIQUE: _is_at_most})


def _each(graph: OnnxGraph, table: np.ndarray, node: str) -> str:
    """`table[node]`. On single numbers, GatherElements is several times as fast as Gather."""
    found = graph.apply("GatherElements", table, graph.apply("Reshape", node, [-1]))
    return graph.apply("Reshape", found, graph.apply("Shape", node), allowzero=1)
