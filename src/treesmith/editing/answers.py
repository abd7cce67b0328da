"""The answers that a user set, which data must not change."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from treesmith.data.schema import Schema
from treesmith.tree.model import Model
from treesmith.tree.shape import numbers, parents
from treesmith.tree.tree import Tree
from treesmith.tree.wording import node_number_text

FIXED = "fixed_answers"  # in a model's settings: the leaves' numbers, as text because they may be vast


def fixed_leaves(model: Model) -> dict[int, int]:
    """The index of each leaf whose answer is fixed, by its number."""
    listed, tree = model.settings.get(FIXED, []), model.trees[0]
    if not isinstance(listed, list) or not all(isinstance(it, str) and it.isdecimal() for it in listed):
        raise ValueError(f'settings.{FIXED} must list node numbers as text, like ["4", "7"].')
    if not listed:
        return {}
    wanted = {int(Decimal(text)) for text in listed}  # an edit may have removed some
    return {it: index for index, it in enumerate(numbers(tree)) if it in wanted and tree.left[index] < 0}


def with_fixed_leaves(model: Model, leaves: Iterable[int]) -> Model:
    settings = {name: value for name, value in model.settings.items() if name != FIXED}
    listed = [node_number_text(int(number)) for number in sorted(leaves)]
    return replace(model, settings=settings | ({FIXED: listed} if listed else {}))


def class_index(schema: Schema, label: Any) -> int:
    assert schema.classes is not None
    found = np.flatnonzero(schema.classes == label) if np.ndim(label) == 0 else np.empty(0)
    if not len(found):
        raise ValueError(f"{label!r} is not one of the classes, which are {schema.classes.tolist()[:20]}.")
    return int(found[0])


def scores_of(schema: Schema, answer: Any) -> list[float]:
    """The scores that give this answer."""
    if schema.classes is not None:
        return (np.arange(len(schema.classes)) == class_index(schema, answer)).astype(float).tolist()
    values = np.atleast_1d(answer)
    if values.dtype.kind not in "biuf" or values.ndim > 1 or not values.size or not np.isfinite(values).all():
        raise ValueError(f"A regression tree's answer is a finite number, or several; got {answer!r}.")
    return values.astype(float).tolist()


def with_answers(tree: Tree, schema: Schema, answers: Mapping[int, Any], metric_answers: bool) -> Tree:
    """Make the leaves with these indices give the answers that these scores give.

    Shares that come from rows stay. If `metric_answers`, a leaf's metric is what the metric's own answer
    achieves, so it is not known for another.
    """
    if not answers:
        return tree
    shares, scores, metric, delta = (it.copy() for it in (tree.shares, tree.scores, tree.metric, tree.delta))
    errors, parent = None if tree.errors is None else tree.errors.copy(), parents(tree)
    for leaf, wanted in answers.items():
        if len(wanted) != scores.shape[1]:
            raise ValueError(
                f"A leaf's answer is set to {len(wanted)} numbers, but it needs {scores.shape[1]}."
            )
        is_classifier = schema.classes is not None
        if scores[leaf].argmax() == np.argmax(wanted) if is_classifier else (scores[leaf] == wanted).all():
            continue
        scores[leaf] = wanted
        is_bare_answer = not tree.n_rows[leaf] > 0 and (not is_classifier or shares[leaf].max() == 1)
        if is_bare_answer and len(wanted) == shares.shape[1]:
            shares[leaf] = wanted
        if errors is not None:
            errors[leaf] = np.nan
        if metric_answers or not is_classifier:
            metric[leaf] = np.nan
            delta[parent[leaf]] = np.nan if leaf else 0.0
    scores = shares if np.array_equal(scores, shares, equal_nan=True) else scores
    return replace(tree, shares=shares, scores=scores, metric=metric, delta=delta, errors=errors)
