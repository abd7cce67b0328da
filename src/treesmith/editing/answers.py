"""The predictions that a user set, which data must not change."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.data.actions import class_of_answers, read_actions
from treesmith.data.schema import Schema
from treesmith.data.targets import find_labels, folded_label
from treesmith.tree.model import Model
from treesmith.tree.shape import parents
from treesmith.tree.tree import Tree


def class_index(schema: Schema, label: Any) -> int:
    return _index(schema.classes, label, "classes")


def answer_index(schema: Schema, label: Any) -> int:
    return _index(schema.answers, label, "classes" if schema.actions is None else "actions")


def _index(labels: np.ndarray | None, label: Any, noun: str) -> int:
    assert labels is not None
    found = np.flatnonzero(labels == label) if np.ndim(label) == 0 else np.empty(0)
    if not len(found):
        raise ValueError(f"{label!r} is not one of the {noun}, which are {labels.tolist()[:20]}.")
    return int(found[0])


def with_actions_added(model: Model, actions: Sequence[Any]) -> Model:
    """The model with those of the actions that it lacks as its last answers."""
    assert model.schema.answers is not None
    known = model.schema.answers.tolist()
    if not (new := [action for action in actions if action not in known]):
        return model
    spellings = dict(zip(map(folded_label, known), known, strict=True))
    for action in new:
        if (twin := spellings.get(folded_label(action))) is not None:
            raise ValueError(f"{action!r} is another spelling of {twin!r}, and so cannot be a new action.")
    schema = model.schema.with_answers(read_actions([*known, *new], "The list of answers"))
    return replace(model, schema=schema, trees=(reindexed(model.trees[0], model.schema, schema),))


def with_answers_of(measured: Model, earlier: Model, metric_answers: bool) -> Model:
    """A refitted model with the answers that were fixed in `earlier`, which its metric may not know."""
    tree, labels = earlier.trees[0], earlier.schema.answers
    fixed = np.flatnonzero(tree.is_fixed)
    answers = tree.scores[fixed]
    if labels is not None:
        lacks_a_class = np.count_nonzero(class_of_answers(earlier.schema) >= 0) < tree.shares.shape[1]
        if lacks_a_class and len(fixed) == tree.n_leaves and not metric_answers:
            # No leaf answers by majority, so the classes need not join the actions.
            kept = replace(measured.trees[0], scores=tree.scores, has_own_scores=True, is_fixed=tree.is_fixed)
            schema = replace(measured.schema, actions=labels)
            return replace(measured, schema=schema, trees=(kept.with_decision(tree.decision),))
        measured = with_actions_added(measured, labels[np.unique(tree.decision[fixed])].tolist())
        assert measured.schema.answers is not None
        answers = find_labels(labels, measured.schema.answers)[tree.decision[fixed]]
    result = with_fixed_answers(measured.trees[0], measured.schema, fixed, answers, metric_answers)
    return replace(measured, trees=(result,))


def reindexed(tree: Tree, own: Schema, other: Schema) -> Tree:
    """The tree with a score for each of another schema's answers, and the same decisions.

    A new answer gets a score that does not win. A node whose answer is gone has no scores.
    """
    old, new = own.answers, other.answers
    if old is None or new is None or old.tolist() == new.tolist():
        return tree
    sources, decision = find_labels(new, old), find_labels(old, new)[tree.decision]
    lowest = np.minimum(tree.scores.min(axis=1, keepdims=True), 0.0)
    scores = np.where(sources >= 0, tree.scores[:, sources], lowest)
    scores[decision < 0] = np.nan
    errors = None if tree.errors is None else np.where(sources >= 0, tree.errors[:, sources], np.nan)
    return replace(tree, scores=scores, has_own_scores=True, errors=errors).with_decision(decision)


def regression_values(answer: Any) -> list[float]:
    values = np.atleast_1d(answer)
    if values.dtype.kind not in "biuf" or values.ndim > 1 or not values.size or not np.isfinite(values).all():
        raise ValueError(f"A regression tree's answer is a finite number, or several; got {answer!r}.")
    return values.astype(float).tolist()


def with_fixed_answers(
    tree: Tree, schema: Schema, leaves: np.ndarray, answers: np.ndarray, metric_answers: bool
) -> Tree:
    """Fix these leaves to the `answers`: indices of the schema's or, for a regressor, rows of numbers.

    Shares that come from rows stay. If `metric_answers`, a leaf's metric is what the metric's own answer
    achieves, so it is not known for another.
    """
    if not len(leaves):
        return tree
    if schema.classes is None:
        result = _with_values(tree, leaves, answers)
        changed = leaves[(tree.scores[leaves] != answers).any(axis=1)]
    else:
        result = _with_decisions(tree, leaves, answers, class_of_answers(schema)[answers])
        changed = leaves[tree.decision[leaves] != answers]
    arrays = {name: array.copy() for name, array in result.statistics.items()}
    arrays["is_fixed"][leaves] = True
    if "errors" in arrays:
        arrays["errors"][changed] = np.nan
    if metric_answers or schema.classes is None:
        arrays["metric"][changed] = np.nan
        arrays["delta"][parents(tree)[changed[changed > 0]]] = np.nan
    return Tree.of(tree, **arrays)


def _with_decisions(tree: Tree, leaves: np.ndarray, answers: np.ndarray, classes: np.ndarray) -> Tree:
    """A leaf that has seen no rows and is certain of its class, as `Leaf("yes")` is, stays certain.

    `classes` has the class that each answer is, or -1.
    """
    shares, decision = tree.shares.copy(), tree.decision.copy()
    is_bare = ~(tree.n_rows[leaves] > 0) & (shares[leaves].max(axis=1) == 1) & (decision[leaves] != answers)
    is_bare &= classes >= 0
    shares[leaves[is_bare]] = np.arange(shares.shape[1]) == classes[is_bare, np.newaxis]
    decision[leaves] = answers
    return tree.with_shares(shares).with_decision(decision)


def _with_values(tree: Tree, leaves: np.ndarray, values: np.ndarray) -> Tree:
    """A leaf that has seen no rows has no mean of y to keep, so its mean follows its value."""
    shares, scores = tree.shares.copy(), tree.scores.copy()
    width = values.shape[1]
    if width != scores.shape[1]:
        raise ValueError(f"A leaf's answer has length {width}, but it needs {scores.shape[1]} numbers.")
    if width == shares.shape[1]:
        is_bare = ~(tree.n_rows[leaves] > 0) & (scores[leaves] != values).any(axis=1)
        shares[leaves[is_bare]] = values[is_bare]
    scores[leaves] = values
    return tree.with_shares(shares).with_scores(scores)
