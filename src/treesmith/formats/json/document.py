"""A model of one tree, to and from a JSON document that is held as a dict."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

import numpy as np

from treesmith.data.schema import Schema
from treesmith.formats.handwritten import MAX_WRITTEN_NODES
from treesmith.formats.json.params import read_params, spell, with_read_trees, write_params
from treesmith.formats.json.predictions import NodePrediction, prediction_keys
from treesmith.formats.json.schema import (
    DOCUMENT,
    JSON_NODE,
    JsonNode,
    check_version,
    checked,
)
from treesmith.formats.json.splits import SplitKeys
from treesmith.formats.json.text import (
    MAX_JSON_BYTES,
    MAX_JSON_DEPTH,
    Repeated,
    count_nodes,
    place_of,
    serialise,
)
from treesmith.formats.validation import NodeError, validate_model
from treesmith.tree.builder import structure_from_splits
from treesmith.tree.edit import with_means_of_leaves
from treesmith.tree.model import Model
from treesmith.tree.splits import SplitRule
from treesmith.tree.tree import LEAF, NODE_NUMBERS, Tree

MAX_INDENTED_NODES = 10_000  # nobody edits a larger tree by hand, and its file would be mostly spaces
_USE_SAVE = "save(model, 'model.npz') stores any model"
MAX_JSON_VALUES = 200_000_000  # nodes times classes or regression values


@dataclass
class _ListedNodes:
    """What the file says of each node, in the order of a tree's arrays."""

    left: list[int] = field(default_factory=list)
    splits: list[SplitRule | None] = field(default_factory=list)
    predictions: list[NodePrediction] = field(default_factory=list)
    numbers: list[tuple[float, ...]] = field(default_factory=list)  # those that NODE_NUMBERS names
    unclipped: dict[int, list[float]] = field(default_factory=dict)


def from_document(document: Any) -> Model:
    """Raise a ValueError that gives the place and the cause, unless the document is a sound tree."""
    if isinstance(document, dict) and isinstance(document.get("params"), dict):
        check_version(document["params"].get("format_version"))
    document = checked(DOCUMENT, document)
    if isinstance(document["tree"], Repeated):
        raise ValueError("tree is given twice")
    params = document["params"]
    model = read_params(params)
    _check_size(count_nodes(document["tree"]), max(model.schema.n_shares, len(params.get("actions", ()))))
    nodes = _read_nodes(document["tree"], model.schema)
    try:
        tree = _assemble(nodes, model.schema.n_shares)
        if "format_version" not in params:
            tree = _with_gains(tree)
        return with_read_trees(model, (tree,))
    except NodeError as error:
        raise ValueError(f"{place_of(error.node, nodes.left)}: {error.cause}") from None


def _check_size(n_nodes: int, width: int) -> None:
    if n_nodes * width > MAX_JSON_VALUES:
        raise ValueError(
            f"tree: {n_nodes:,} nodes of {width:,} values each are past the limit of {MAX_JSON_VALUES:,}"
        )


def _read_nodes(root: Any, schema: Schema) -> _ListedNodes:
    """Number the children of the splits in their `split_order`, and otherwise level by level."""
    splits, predictions = SplitKeys(schema), prediction_keys(schema)
    nodes = _ListedNodes()
    waiting: list[tuple[float, int, JsonNode]] = []

    def add(unchecked: Any) -> None:
        index = len(nodes.left)
        try:
            node = checked(JSON_NODE, unchecked)
            nodes.splits.append(splits.read(node))
            nodes.predictions.append(predictions.read(node))
            nodes.numbers.append(_read_numbers(node))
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


def _read_numbers(node: JsonNode) -> tuple[float, ...]:
    if "impurity" in node and "infinite_impurity" in node:
        raise ValueError("impurity and infinite_impurity disagree; delete one of them")
    n_rows = node.get("n_samples", math.nan)
    default = 0.0 if node["is_leaf"] else math.nan
    return (
        n_rows,
        float(node.get("total_weight", n_rows)),
        float(node.get("impurity", node.get("infinite_impurity", math.nan))),
        float(node.get("delta", default)),
        float(node.get("gain", default)),
    )


def _assemble(nodes: _ListedNodes, n_shares: int) -> Tree:
    arrays = dict(zip(NODE_NUMBERS, np.array(nodes.numbers).T.copy(), strict=True))
    shares, scores, errors, decisions = zip(*nodes.predictions, strict=True)
    arrays["shares"] = _table(shares, n_shares, "probabilities")
    arrays["decision_override"] = np.array(decisions, np.int32)
    n_scores = len(next(filter(None, scores), ()))
    if n_scores:
        rows = [given or plain for given, plain in zip(scores, shares, strict=True)]
        arrays["scores"] = _table(rows, n_scores, "values")
    if any(errors):
        arrays["errors"] = _table(errors, n_scores or n_shares, "errors")
    tree = Tree.of(structure_from_splits(nodes.left, nodes.splits), **arrays)
    lacking = [node for node, row in enumerate(shares) if row is None]
    tree = with_means_of_leaves(tree, lacking, scored={node for node in lacking if scores[node]})
    if not nodes.unclipped:
        return tree
    observed = [nodes.unclipped.get(node, row) for node, row in enumerate(tree.shares.tolist())]
    return replace(tree, unclipped_shares=_table(observed, n_shares, "unclipped shares"))


def _table(rows: Sequence[Sequence[float] | None], width: int, what: str) -> np.ndarray:
    _check_size(len(rows), width)
    for node, row in enumerate(rows):
        if row is not None and len(row) != width:
            raise NodeError(0, node, f"it has {len(row)} {what}, where the tree's nodes need {width}")
    unknown = [math.nan] * width
    return np.array([row or unknown for row in rows], np.float64)


def _with_gains(tree: Tree) -> Tree:
    """obliquetree's files have no gains, but its impurities are averages, so their fall is the gain."""
    is_lacking = (tree.left >= 0) & np.isnan(tree.gain) & np.isnan(tree.delta)
    with np.errstate(all="ignore"):  # huge numbers may overflow; validation then says where
        totals = tree.metric * tree.weight
        gain = np.where(is_lacking, totals - totals[tree.left] - totals[tree.left + 1], tree.gain)
        return replace(tree, gain=gain, delta=np.where(is_lacking, gain / tree.weight, tree.delta))


def to_document(model: Model) -> dict[str, Any]:
    validate_model(model)
    _check_fits(model)
    tree = model.trees[0]
    split_keys, value_keys = SplitKeys(model.schema), prediction_keys(model.schema)
    columns = [tree.kind == LEAF, *map(tree.array, NODE_NUMBERS)]
    numbers = zip(*(column.tolist() for column in columns), strict=True)
    nodes = [
        split_keys.write(tree, node) | value_keys.write(prediction) | _write_numbers(*row)
        for node, (prediction, row) in enumerate(zip(_predictions(model), numbers, strict=True))
    ]
    is_clipped = ((tree.observed_shares != tree.shares) & ~np.isnan(tree.shares)).any(axis=1)
    for node in np.flatnonzero(is_clipped).tolist():
        nodes[node]["unclipped"] = [spell(share) for share in tree.observed_shares[node].tolist()]
    splits = np.flatnonzero(tree.left >= 0)
    is_level_by_level = (np.diff(tree.left[splits]) > 0).all()
    for split, left in zip(splits.tolist(), tree.left[splits].tolist(), strict=True):
        if not is_level_by_level:
            nodes[split]["split_order"] = left // 2
        nodes[split].update(left=nodes[left], right=nodes[left + 1])
    return {"params": write_params(model), "tree": nodes[0]}


def to_text(document: dict[str, Any], n_nodes: int) -> bytes:
    text = serialise(document, indent=2 if n_nodes <= MAX_INDENTED_NODES else None)
    if len(text) > MAX_JSON_BYTES:
        raise ValueError(f"The JSON would be past the limit of {MAX_JSON_BYTES:,} bytes; {_USE_SAVE}.")
    return text


def _check_fits(model: Model) -> None:
    if model.is_forest:
        raise ValueError(
            f"The JSON format holds one tree, and this is a forest of {len(model.trees)}. Use "
            "save(forest, 'forest.npz'), or export one member: export_tree(forest.estimators_[i])."
        )
    tree = model.trees[0]
    if tree.n_nodes > MAX_WRITTEN_NODES:
        raise ValueError(
            f"The tree has {tree.n_nodes:,} nodes, and JSON's limit is {MAX_WRITTEN_NODES:,}; {_USE_SAVE}."
        )
    level = np.zeros(1, np.int32)
    for _ in range(MAX_JSON_DEPTH + 1):
        children = tree.left[level][tree.left[level] >= 0]
        level = np.concatenate([children, children + 1])
        if not level.size:
            break
    else:
        raise ValueError(f"The tree is deeper than JSON's limit of {MAX_JSON_DEPTH} levels; {_USE_SAVE}.")
    lacking = np.flatnonzero((tree.kind == LEAF) & ~np.isfinite(tree.scores[:, 0]))
    if model.schema.classes is None and lacking.size:
        where = place_of(int(lacking[0]), tree.left.tolist())
        raise ValueError(f"The leaf at {where} predicts no finite number, which JSON needs; {_USE_SAVE}.")


def _predictions(model: Model) -> Iterator[NodePrediction]:
    tree = model.trees[0]
    scores = tree.scores.tolist() if tree.has_own_scores or model.schema.actions is not None else repeat(None)
    errors = repeat(None) if tree.errors is None else tree.errors.tolist()
    return map(NodePrediction, tree.shares.tolist(), scores, errors, tree.array("decision_override").tolist())


def _write_numbers(
    is_leaf: bool, n_rows: float, weight: float, metric: float, delta: float, gain: float
) -> dict[str, Any]:
    """Leave out each statistic that the reader would assume."""
    keys: dict[str, Any] = {}
    if not math.isnan(n_rows):
        keys["n_samples"] = int(n_rows) if n_rows.is_integer() else n_rows
    if spell(weight) != spell(n_rows):
        keys["total_weight"] = spell(weight)
    if not math.isnan(metric):
        keys["impurity" if math.isfinite(metric) else "infinite_impurity"] = spell(metric)
    for key, number in (("delta", spell(delta)), ("gain", spell(gain))):
        if number != (0 if is_leaf else "NaN"):
            keys[key] = number
    return keys
