"""Turn a JSON tree, as a dict, into a model."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from treesmith.data.schema import Schema
from treesmith.formats.flat_trees import starts
from treesmith.formats.json.answers import Answer, answer_keys
from treesmith.formats.json.checks import check_version, checked
from treesmith.formats.json.nesting import count_nodes, place_of
from treesmith.formats.json.params import read_params
from treesmith.formats.json.schema import DOCUMENT, FORMAT_VERSION, NODE, Node
from treesmith.formats.json.splits import Split, SplitKeys
from treesmith.formats.json.text import Repeated
from treesmith.formats.validation import NodeError, validate_model
from treesmith.tree.model import Model
from treesmith.tree.monotone import without_false_counts
from treesmith.tree.tree import Tree

MAX_ANSWERS = 200_000_000  # nodes times classes or regression values


@dataclass
class ListedNodes:
    """What the file says of each node, in the order of a tree's arrays."""

    left: list[int] = field(default_factory=list)
    splits: list[Split] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    figures: list[tuple] = field(default_factory=list)
    unclipped: dict[int, list[float]] = field(default_factory=dict)


def from_document(document: Any) -> Model:
    """Raise a ValueError that gives the place and the cause, unless the document is a sound tree."""
    if isinstance(document, dict) and isinstance(document.get("params"), dict):
        check_version(document["params"].get("format_version"), FORMAT_VERSION)
    document = checked(DOCUMENT, document)
    if isinstance(document["tree"], Repeated):
        raise ValueError("tree is given twice")
    params = document["params"]
    model = read_params(params)
    _check_size(count_nodes(document["tree"]), params["n_classes"])
    nodes = _read_nodes(document["tree"], model.schema)
    try:
        tree = assemble(nodes, params["n_classes"], is_ours="format_version" in params)
        model = replace(model, trees=(tree,))
        validate_model(model)
    except NodeError as error:
        raise ValueError(f"{place_of(error.node, nodes.left)}: {error.cause}") from None
    return replace(model, trees=(without_false_counts(tree),))


def _check_size(n_nodes: int, width: int) -> None:
    if n_nodes * width > MAX_ANSWERS:
        raise ValueError(
            f"tree: {n_nodes:,} nodes of {width:,} values each are past the limit of {MAX_ANSWERS:,}"
        )


def _read_nodes(root: Any, schema: Schema) -> ListedNodes:
    """Number the children of the splits in their `split_order`, and otherwise level by level."""
    split_keys, answers = SplitKeys(schema), answer_keys(schema.classes)
    nodes = ListedNodes()
    waiting: list[tuple[float, int, Node]] = []

    def add(unchecked: Any) -> None:
        index = len(nodes.left)
        try:
            node = checked(NODE, unchecked)
            nodes.splits.append(split_keys.read(node))
            nodes.answers.append(answers.read(node))
            nodes.figures.append(_read_figures(node))
        except ValueError as error:
            raise ValueError(f"{place_of(index, nodes.left)}: {error}") from None
        nodes.left.append(-1)
        if "unclipped" in node:
            nodes.unclipped[index] = [float(share) for share in node["unclipped"]]
        if not node["is_leaf"]:
            heapq.heappush(waiting, (node.get("split_order", math.inf), index, node))

    add(root)
    while waiting:
        _, index, node = heapq.heappop(waiting)
        nodes.left[index] = len(nodes.left)
        add(node["left"])
        add(node["right"])
    return nodes


def _read_figures(node: Node) -> tuple[float, ...]:
    if "impurity" in node and "infinite_impurity" in node:
        raise ValueError("impurity and infinite_impurity disagree; delete one of them")
    n_rows = node.get("n_samples", math.nan)
    unsaid = 0.0 if node["is_leaf"] else math.nan
    return (
        n_rows,
        float(node.get("total_weight", n_rows)),
        float(node.get("impurity", node.get("infinite_impurity", math.nan))),
        float(node.get("delta", unsaid)),
        float(node.get("gain", unsaid)),
    )


def assemble(nodes: ListedNodes, n_classes: int, is_ours: bool) -> Tree:
    kind, feature, threshold, missing_left, terms, term_weights = zip(*nodes.splits, strict=True)
    n_rows, weight, metric, delta, gain = np.array(nodes.figures).T.copy()
    shares_given, scores_given, errors_given = zip(*nodes.answers, strict=True)
    shares = scores = _table(shares_given, n_classes, "probabilities")
    if any(scores_given):
        rows = [own or plain for own, plain in zip(scores_given, shares_given, strict=True)]
        scores = _table(rows, len(next(filter(None, scores_given))), "values")
    tree = Tree(
        kind=np.array(kind, np.uint8),
        left=np.array(nodes.left, np.int32),
        feature=np.array(feature, np.int32),
        threshold=np.array(threshold, np.float64),
        missing_left=np.array(missing_left, bool),
        term_start=starts([len(own) for own in terms]),
        terms=np.fromiter(chain.from_iterable(terms), np.int32),
        term_weights=np.fromiter(chain.from_iterable(term_weights), np.float64),
        n_rows=n_rows,
        weight=weight,
        metric=metric,
        delta=delta,
        gain=gain,
        shares=shares,
        scores=scores,
        errors=_table(errors_given, scores.shape[1], "errors") if any(errors_given) else None,
    )
    with np.errstate(all="ignore"):  # huge figures may overflow; validation then says where
        _derive_from_children(tree, nodes.answers)
        if not is_ours:
            _derive_gains(tree)
    if not nodes.unclipped:
        return tree
    observed = [nodes.unclipped.get(node, own) for node, own in enumerate(tree.shares.tolist())]
    return replace(tree, unclipped_shares=_table(observed, n_classes, "unclipped shares"))


def _table(rows: Sequence[Sequence[float] | None], width: int, what: str) -> np.ndarray:
    _check_size(len(rows), width)
    for node, row in enumerate(rows):
        if row is not None and len(row) != width:
            raise NodeError(0, node, f"it has {len(row)} {what}, where the tree's nodes need {width}")
    unknown = [math.nan] * width
    return np.array([row or unknown for row in rows], np.float64)


def _derive_from_children(tree: Tree, answers: list[Answer]) -> None:
    """Give each split with no value the mean of its leaves, weighted by their rows where those are known."""
    silent = [node for node, answer in enumerate(answers) if answer.shares is None]
    if not silent:
        return
    n_leaves, left = [1] * tree.n_nodes, tree.left.tolist()
    for node in np.flatnonzero(tree.left >= 0)[::-1].tolist():
        n_leaves[node] = n_leaves[left[node]] + n_leaves[left[node] + 1]
    for node in reversed(silent):
        first, second = left[node], left[node] + 1
        for counts in (tree.n_rows, tree.weight):
            if math.isnan(counts[node]):
                counts[node] = counts[first] + counts[second]
        part = tree.weight[first] / (tree.weight[first] + tree.weight[second])
        if not 0 <= part <= 1:
            part = n_leaves[first] / n_leaves[node]
        tree.shares[node] = part * tree.shares[first] + (1 - part) * tree.shares[second]
        if tree.scores is not tree.shares and answers[node].scores is None:
            tree.scores[node] = part * tree.scores[first] + (1 - part) * tree.scores[second]


def _derive_gains(tree: Tree) -> None:
    """obliquetree's files have no gains, but its impurities are averages, so their fall is the gain."""
    splits = np.flatnonzero((tree.left >= 0) & np.isnan(tree.gain) & np.isnan(tree.delta))
    totals, left = tree.metric * tree.weight, tree.left[splits]
    tree.gain[splits] = totals[splits] - totals[left] - totals[left + 1]
    tree.delta[splits] = tree.gain[splits] / tree.weight[splits]
