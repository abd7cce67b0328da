"""Check that a model keeps every promise that the kernels rely on."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple, get_args

import numpy as np

from treesmith.data.schema import Kind, Schema
from treesmith.formats.handwritten import PROBABILITY_SUM_TOLERANCE
from treesmith.runtime.lazy import cached_property
from treesmith.tree.builder import joined_array, run_starts
from treesmith.tree.model import Model
from treesmith.tree.tree import AXIS, CATEGORY, LEAF, NODE_NUMBERS, OBLIQUE

PROBABILITY_ROUNDING = 1e-9  # one that was found by subtraction may lie this far outside [0, 1]

ArrayForms = dict[str, tuple[np.dtype, tuple[int, ...]]]  # the type and shape of arrays, by name


class ArraySizes(NamedTuple):
    """The lengths and widths of the arrays of all a model's trees, put end to end."""

    n_nodes: int
    n_terms: int
    n_shares: int
    n_scores: int | None  # None where the scores are the shares
    has_errors: bool
    is_clipped: bool
    has_overrides: bool

    def forms(self) -> ArrayForms:
        """The type and shape of each array in an archive, which stores `n_terms` in place of `term_start`."""
        nodes, terms = (self.n_nodes,), (self.n_terms,)
        forms: dict[str, tuple[type, tuple[int, ...]]] = {
            "kind": (np.uint8, nodes),
            "left": (np.int32, nodes),
            "feature": (np.int32, nodes),
            "missing_left": (bool, nodes),
            "terms": (np.int32, terms),
            **dict.fromkeys(("threshold", *NODE_NUMBERS), (float, nodes)),
            "term_weights": (float, terms),
            "shares": (float, (self.n_nodes, self.n_shares)),
        }
        if self.n_scores is not None:
            forms["scores"] = float, (self.n_nodes, self.n_scores)
        if self.has_errors:
            forms["errors"] = float, (self.n_nodes, self.n_scores or self.n_shares)
        if self.is_clipped:
            forms["unclipped_shares"] = forms["shares"]
        if self.has_overrides:
            forms["decision_override"] = np.int32, nodes
        forms["n_terms"] = np.int32, nodes
        return {name: (np.dtype(dtype), shape) for name, (dtype, shape) in forms.items()}


class NodeError(ValueError):
    """A fault in one node, which a caller may want to place in its own terms."""

    def __init__(self, tree: int, node: int, cause: str) -> None:
        super().__init__(tree, node, cause)
        self.tree = tree
        self.node = node
        self.cause = cause

    def __str__(self) -> str:
        return f"tree {self.tree}, node at index {self.node}: {self.cause}"


def validate_model(model: Model) -> None:
    """Raise a ValueError that gives the place and the cause, unless the model is sound."""
    _check_columns(model.schema)
    _check_counts(model)
    _check_forms(model)
    nodes = _NodeChecks(model)
    _check_links(nodes)
    _check_splits(nodes)
    _check_predictions(nodes)


def sizes_of(model: Model) -> ArraySizes:
    first = model.trees[0]
    return ArraySizes(
        n_nodes=sum(tree.n_nodes for tree in model.trees),
        n_terms=sum(len(tree.terms) for tree in model.trees),
        n_shares=model.schema.n_shares,
        n_scores=first.scores.shape[-1] if model.has_own_scores else None,
        has_errors=first.errors is not None,
        is_clipped=any(tree.unclipped_shares is not None for tree in model.trees),
        has_overrides=any(tree.decision_override is not None for tree in model.trees),
    )


def _check_columns(schema: Schema) -> None:
    if not schema.columns:
        raise ValueError("there are no features")
    names = [name for name in schema.names if name is not None]
    if 0 < len(names) < len(schema.columns):
        raise ValueError("some features have names and some have none")
    require_distinct(names, "the feature names")
    for feature, column in enumerate(schema.columns):
        if column.kind not in get_args(Kind):
            raise ValueError(f"{schema.label(feature)} is of the unknown kind {column.kind!r}")
        if column.categories:
            require_distinct(column.categories, f"the categories of {schema.label(feature)}")


def _check_counts(model: Model) -> None:
    if not model.trees or (len(model.trees) > 1 and not model.is_forest):
        raise ValueError(f"a {'forest' if model.is_forest else 'tree'} cannot have {len(model.trees)} trees")
    classes, n_scores = model.schema.classes, model.trees[0].scores.shape[-1]
    if classes is not None:
        require_distinct(classes.tolist(), "the class labels")
    answers = model.schema.answers
    if n_scores == 0 or (answers is not None and n_scores != len(answers)):
        raise ValueError(f"the nodes have {n_scores} scores, which is not one for each answer")
    if model.score_names and len(model.score_names) != n_scores:
        raise ValueError(f"there are {len(model.score_names)} score_names, but {n_scores} scores in a node")


def require_distinct(items: Iterable[Hashable], what: str) -> None:
    for item, count in Counter(items).items():
        if count > 1:
            raise ValueError(f"{item!r} is in {what} {count} times")


def _check_forms(model: Model) -> None:
    sizes = sizes_of(model)
    # Only the first length differs from tree to tree.
    expected = [
        (name, dtype, shape[1:]) for name, (dtype, shape) in sizes.forms().items() if name != "n_terms"
    ]
    expected += [("term_start", np.dtype(np.int64), ()), ("is_fixed", np.dtype(bool), ())]
    for index, tree in enumerate(model.trees):
        n_nodes, n_terms = tree.n_nodes, len(tree.terms)
        if n_nodes % 2 == 0:
            raise ValueError(f"tree {index} has {n_nodes} nodes, but a binary tree has an odd number")
        if (tree.errors is not None) != sizes.has_errors:
            raise ValueError(f"only one of trees 0 and {index} has standard errors")
        lengths = {"terms": n_terms, "term_weights": n_terms, "term_start": n_nodes + 1}
        for name, dtype, width in expected:
            array, shape = tree.array(name), (lengths.get(name, n_nodes), *width)
            if array.dtype != dtype or array.shape != shape:
                raise ValueError(f"tree {index}: {name} must be an array of {dtype} with shape {shape}")
        if tree.term_start[0] != 0 or tree.term_start[-1] != n_terms:
            raise ValueError(f"tree {index}: its nodes do not own exactly its {n_terms} terms")


class _NodeChecks:
    """Checks the nodes of all the trees at once, which costs the same for any number of trees."""

    def __init__(self, model: Model) -> None:
        self.trees = model.trees
        self.schema = model.schema
        self.tree_start = run_starts([tree.n_nodes for tree in model.trees])
        self.kind = self.joined("kind")
        self.feature = self.joined("feature")
        self.n_terms = self.joined("n_terms")
        self.terms = self.joined("terms")

    def joined(self, name: str) -> np.ndarray:
        return joined_array(self.trees, name)

    def require(self, holds: np.ndarray, cause: str, owners: np.ndarray | None = None) -> None:
        """`holds` has an entry for each node, or for each of `owners`."""
        if not holds.all():
            first = int(holds.argmin() if owners is None else owners[holds.argmin()])
            tree = int(np.searchsorted(self.tree_start, first, side="right")) - 1
            raise NodeError(tree, first - int(self.tree_start[tree]), cause)

    @cached_property
    def term_owners(self) -> np.ndarray:
        return np.repeat(np.flatnonzero(self.n_terms), self.n_terms[self.n_terms > 0])


def _check_links(nodes: _NodeChecks) -> None:
    """Children follow their parents and have one each, so every walk ends and every node is reached."""
    left = nodes.joined("left")
    nodes.require((nodes.kind != LEAF) | (left == -1), "it is a leaf, but has children")
    splits = np.flatnonzero(nodes.kind != LEAF)
    tree = np.searchsorted(nodes.tree_start, splits, side="right") - 1
    children = left[splits] + nodes.tree_start[tree]
    nodes.require(children > splits, "its children do not come after it", splits)
    nodes.require(children + 1 < nodes.tree_start[tree + 1], "its children are outside the tree", splits)
    linked = np.concatenate([nodes.tree_start[:-1], children, children + 1])
    nodes.require(np.bincount(linked, minlength=len(left)) == 1, "it does not have exactly one parent")


def _check_splits(nodes: _NodeChecks) -> None:
    nodes.require(np.isfinite(nodes.joined("threshold")), "its threshold is not finite")
    in_range = (nodes.n_terms >= 0) & (nodes.n_terms <= len(nodes.terms))
    nodes.require(in_range, "its terms are outside the tree's")
    nodes.require(np.isfinite(nodes.joined("term_weights")), "a weight is not finite", nodes.term_owners)
    is_checked = np.zeros(len(nodes.kind), bool)
    for kind, checks in _CHECKS_BY_KIND.items():
        if (is_of_kind := nodes.kind == kind).any():
            is_checked |= is_of_kind
            for check in checks:
                check(nodes, ~is_of_kind)
    nodes.require(is_checked, "its kind is unknown")


def _has_a_feature(nodes: _NodeChecks, exempt: np.ndarray) -> None:
    n_features = len(nodes.schema.columns)
    in_range = (nodes.feature >= 0) & (nodes.feature < n_features)
    nodes.require(exempt | in_range, f"its feature is not one of the {n_features} features")


def _has_no_feature(nodes: _NodeChecks, exempt: np.ndarray) -> None:
    nodes.require(exempt | (nodes.feature == -1), "it has a feature that its kind does not use")


def _has_no_terms(nodes: _NodeChecks, exempt: np.ndarray) -> None:
    nodes.require(exempt | (nodes.n_terms == 0), "it has terms that its kind does not use")


def _has_a_sum(nodes: _NodeChecks, exempt: np.ndarray) -> None:
    nodes.require(exempt | ~nodes.joined("missing_left"), "an oblique split cannot send missing values left")
    nodes.require(exempt | (nodes.n_terms > 0), "it is an oblique split with no features")
    owners, is_feature = nodes.term_owners, (nodes.terms >= 0) & (nodes.terms < len(nodes.schema.columns))
    nodes.require(exempt[owners] | is_feature, "it weighs a feature that does not exist", owners)


def _has_categories(nodes: _NodeChecks, exempt: np.ndarray) -> None:
    is_category = ~exempt[nodes.term_owners]
    owners, codes = nodes.term_owners[is_category], nodes.terms[is_category]
    counts = [len(column.categories) if column.kind == "category" else -1 for column in nodes.schema.columns]
    limit = np.array(counts)[nodes.feature[owners]]
    is_listed = (limit == -1) | ((codes >= 0) & (codes < limit))
    nodes.require(is_listed, "a category is not in its feature's list", owners)
    ascends = (codes[1:] > codes[:-1]) | (owners[1:] != owners[:-1])
    nodes.require(ascends, "its categories do not ascend", owners)


# Each check is told which nodes are of another kind, and so exempt. A kind that is not here is refused.
_CHECKS_BY_KIND = {
    OBLIQUE: (_has_no_feature, _has_a_sum),
    CATEGORY: (_has_a_feature, _has_categories),
    AXIS: (_has_a_feature, _has_no_terms),
    LEAF: (_has_no_feature, _has_no_terms),
}


def _check_predictions(nodes: _NodeChecks) -> None:
    for name in ("n_rows", "weight"):
        nodes.require(~(nodes.joined(name) < 0), "its number of rows or their weight is negative")
    nodes.require(~np.isinf(nodes.joined("n_rows")), "its number of rows is not finite")
    if any(tree.decision_override is not None for tree in nodes.trees):
        override, answers = nodes.joined("decision_override"), nodes.schema.answers
        nodes.require((override == -1) | (len(nodes.trees) == 1), "it has a decision, which a forest ignores")
        n_answers = 0 if answers is None else len(answers)
        nodes.require((override >= -1) & (override < n_answers), "its decision is not one of the answers")
    # Tree by tree would be slow for many small trees, and all at once would copy the largest array.
    n_batches = min(len(nodes.trees), 16)
    for batch in np.array_split(np.arange(len(nodes.trees)), n_batches):
        owners = np.arange(nodes.tree_start[batch[0]], nodes.tree_start[batch[-1] + 1])
        shares = joined_array(nodes.trees[batch[0] : batch[-1] + 1], "shares")
        is_split = nodes.kind[owners] != LEAF
        if nodes.schema.classes is None:
            nodes.require(np.isfinite(shares).all(axis=1) | is_split, "its value is not finite", owners)
            continue
        outside = np.flatnonzero((shares < -PROBABILITY_ROUNDING) | (shares > 1 + PROBABILITY_ROUNDING))
        is_inside = np.ones(len(shares), bool)
        is_inside[outside // shares.shape[1]] = False
        nodes.require(is_inside, "a probability is not between 0 and 1", owners)
        totals = np.einsum("ij->i", shares)
        sums_to_one = (abs(totals - 1) <= PROBABILITY_SUM_TOLERANCE) | (is_split & np.isnan(totals))
        nodes.require(sums_to_one, "its probabilities do not sum to 1", owners)
