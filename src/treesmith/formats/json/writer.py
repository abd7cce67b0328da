"""Turn a model of one tree into a JSON tree, as a dict."""

import math
from collections.abc import Iterator
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from treesmith.formats.flat_trees import FIGURES
from treesmith.formats.json.answers import Answer, answer_keys
from treesmith.formats.json.nesting import MAX_NODES, place_of
from treesmith.formats.json.params import spell, write_params
from treesmith.formats.json.splits import Split, SplitKeys
from treesmith.formats.json.text import MAX_BYTES, MAX_DEPTH, serialise
from treesmith.formats.validation import validate_model
from treesmith.tree.model import Model
from treesmith.tree.tree import LEAF, Tree

MAX_INDENTED_NODES = 10_000  # nobody edits a larger tree by hand, and its file would be mostly spaces
_USE_SAVE = "save(model, 'model.npz') stores any model"


def to_document(model: Model) -> dict[str, Any]:
    validate_model(model)
    _check_fits(model)
    tree = model.trees[0]
    split_keys, answers = SplitKeys(model.schema), answer_keys(model.schema.classes)
    figures = zip(*(getattr(tree, name).tolist() for name in FIGURES), strict=True)
    nodes = [
        split_keys.write(split) | answers.write(answer) | _write_figures(split.kind == LEAF, *own_figures)
        for split, answer, own_figures in zip(_splits(tree), _answers(tree), figures, strict=True)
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
    if len(text) > MAX_BYTES:
        raise ValueError(f"The JSON would be past the limit of {MAX_BYTES:,} bytes; {_USE_SAVE}.")
    return text


def _check_fits(model: Model) -> None:
    if model.is_forest:
        raise ValueError(
            f"The JSON format holds one tree, and this is a forest of {len(model.trees)}. Use "
            "save(forest, 'forest.npz'), or export one member: export_tree(forest.estimators_[i])."
        )
    tree = model.trees[0]
    if tree.n_nodes > MAX_NODES:
        raise ValueError(
            f"The tree has {tree.n_nodes:,} nodes, and JSON's limit is {MAX_NODES:,}; {_USE_SAVE}."
        )
    level = np.zeros(1, np.int32)
    for _ in range(MAX_DEPTH + 1):
        children = tree.left[level][tree.left[level] >= 0]
        level = np.concatenate([children, children + 1])
        if not level.size:
            break
    else:
        raise ValueError(f"The tree is deeper than JSON's limit of {MAX_DEPTH} levels; {_USE_SAVE}.")
    lacking = np.flatnonzero((tree.kind == LEAF) & ~np.isfinite(tree.scores[:, 0]))
    if model.schema.classes is None and lacking.size:
        where = place_of(int(lacking[0]), tree.left.tolist())
        raise ValueError(f"The leaf at {where} predicts no finite number, which JSON needs; {_USE_SAVE}.")


def _splits(tree: Tree) -> Iterator[Split]:
    terms, weights = tree.terms.tolist(), tree.term_weights.tolist()
    spans = [slice(*ends) for ends in pairwise(tree.term_start.tolist())]
    columns = (array.tolist() for array in (tree.kind, tree.feature, tree.threshold, tree.missing_left))
    return map(Split, *columns, map(terms.__getitem__, spans), map(weights.__getitem__, spans))


def _answers(tree: Tree) -> Iterator[Answer]:
    scores = repeat(None) if tree.scores is tree.shares else tree.scores.tolist()
    errors = repeat(None) if tree.errors is None else tree.errors.tolist()
    return map(Answer, tree.shares.tolist(), scores, errors)


def _write_figures(
    is_leaf: bool, n_rows: float, weight: float, metric: float, delta: float, gain: float
) -> dict[str, Any]:
    """Leave out each figure that the reader would assume."""
    keys: dict[str, Any] = {}
    if not math.isnan(n_rows):
        keys["n_samples"] = int(n_rows) if n_rows.is_integer() else n_rows
    if spell(weight) != spell(n_rows):
        keys["total_weight"] = spell(weight)
    if not math.isnan(metric):
        keys["impurity" if math.isfinite(metric) else "infinite_impurity"] = spell(metric)
    for key, figure in (("delta", spell(delta)), ("gain", spell(gain))):
        if figure != (0 if is_leaf else "NaN"):
            keys[key] = figure
    return keys
