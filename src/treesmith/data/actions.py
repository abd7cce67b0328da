"""Actions: the answers of a classifier, where those are not just the classes of y."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from treesmith.data.schema import Schema
from treesmith.data.targets import find_labels, folded_label


def read_actions(names: Any, source: str) -> list[Any]:
    """Check the names that a user gave. `source` says where, for the error."""
    is_list = isinstance(names, Iterable) and not isinstance(names, str | bytes | set | frozenset)
    actions = [name.item() if isinstance(name, np.generic) else name for name in names] if is_list else []
    if not actions:
        raise ValueError(f"{source} must be a list of names, such as ['approve', 'refer']; got {names!r}.")
    for action in actions:
        if not (isinstance(action, str) or (isinstance(action, int | float) and np.isfinite(action))):
            raise ValueError(f"{source} holds {action!r}, but an action is named by text or by a number.")
    if len(set(actions)) < len(actions) or len(set(map(str, actions))) < len(actions):
        raise ValueError(f"{source} names an action twice: {actions[:20]}.")
    return actions


def order_by_name(names: Sequence[Any], labels: Sequence[Any]) -> list[int] | None:
    """Where each label stands among the names, as it is or as text in any case. None if one is absent."""
    for spelt in (lambda label: label, str, folded_label):
        given, wanted = list(map(spelt, names)), list(map(spelt, labels))
        if len(set(wanted)) == len(wanted) and all(given.count(label) == 1 for label in wanted):
            return [given.index(label) for label in wanted]
    return None


def class_of_answers(schema: Schema) -> np.ndarray:
    """Each answer's index among the classes, or -1 for an action that is no class."""
    assert schema.classes is not None
    if schema.actions is None:
        return np.arange(len(schema.classes))
    return find_labels(schema.actions, schema.classes)


def implied_shares(schema: Schema, answer: int) -> list[float]:
    """A leaf's probabilities if it states only its answer: 1 for its class, or all equal if it has none."""
    assert schema.classes is not None
    own = answer if schema.actions is None else class_of_answers(schema)[answer]
    n_classes = len(schema.classes)
    return [1 / n_classes] * n_classes if own < 0 else one_hot(own, n_classes)


def one_hot(position: int, length: int) -> list[float]:
    return [float(k == position) for k in range(length)]
