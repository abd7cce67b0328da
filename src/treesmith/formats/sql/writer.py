"""A model as one SQL expression."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from treesmith.data.records import row_key
from treesmith.formats.sql.conditions import Conditions
from treesmith.formats.sql.dialect import Dialect
from treesmith.tree.model import Model
from treesmith.tree.shape import numbers
from treesmith.tree.tree import Tree
from treesmith.tree.wording import node_number_text

OUTPUTS = ("predict", "probability", "leaf")
FREE_NESTING = 4  # CASEs nest this deep before a condition is turned round to keep them shallow


def write_sql(model: Model, dialect: str, output: str, label: object, renamed: Mapping[int, str]) -> str:
    """The expression for one of OUTPUTS. `renamed` has the database's exact names for some features."""
    if output not in OUTPUTS:
        raise ValueError(f"output is {output!r}; give one of {OUTPUTS}.")
    spelling = Dialect(dialect)
    writer = _Writer(model, spelling, _column_names(model, spelling, renamed))
    text = _expression(model, writer, output, label)
    if len(text) > spelling.facts.max_length:
        raise ValueError(
            f"The expression has {len(text):,} characters, and a statement in {spelling.name} may have "
            f"{spelling.facts.max_length:,}. Fit fewer or smaller trees, or export each by tree_index."
        )
    return text


def _column_names(model: Model, dialect: Dialect, renamed: Mapping[int, str]) -> list[str]:
    places = zip(model.schema.feature_positions, model.schema.names, strict=True)
    given = [str(row_key(name, j)) for j, name in places]
    stored = list(map(dialect.stored_name, given))
    counts = Counter(stored)  # names that differ only in case can only have been created in quotes
    return [renamed.get(j, name if counts[name] == 1 else given[j]) for j, name in enumerate(stored)]


def _expression(model: Model, writer: "_Writer", output: str, label: object) -> str:
    classes = model.schema.classes
    if output == "probability":
        if classes is None:
            raise ValueError("A regressor has no probabilities.")
        k = 1 if label is None and len(classes) == 2 else _position(label, classes.tolist(), "class")
        return writer.average([tree.shares[:, k] for tree in model.trees])
    if output == "predict" and classes is None:
        k = _position(label, model.score_keys, "target" if model.predicts_targets else "score")
        return writer.average([tree.scores[:, k] for tree in model.trees])
    if label is not None:
        raise ValueError("A label chooses a class's probability; ask for the output 'probability' with it.")
    return writer.leaf_number() if output == "leaf" else writer.answer()


def _position(label: object, labels: Sequence[object], noun: str) -> int:
    if label is None and len(labels) == 1:
        return 0
    for known, wanted in ((labels, label), (list(map(str, labels)), str(label))):
        if label is not None and wanted in known:
            return known.index(wanted)
    problem = "One expression gives one number" if label is None else f"There is no {noun} {label!r}"
    raise ValueError(f"{problem}; set the label option to the {noun} that you want, one of {labels[:20]}.")


class _Writer:
    """Writes a model's trees, and what joins them."""

    def __init__(self, model: Model, dialect: Dialect, names: Sequence[str]) -> None:
        self._model = model
        self._dialect = dialect
        self._names = names
        self._conditions = Conditions(dialect, model.schema.columns, names)
        # Each class of a forest needs the same conditions again.
        self._condition_of = [cache(partial(self._conditions.of, tree)) for tree in model.trees]
        self._double = cache(dialect.double)

    def average(self, tables: list[np.ndarray]) -> str:
        """The mean over the trees of one number per node."""
        terms = [
            self._dialect.facts.as_double.format(self._case(k, table.tolist(), self._double))
            for k, table in enumerate(tables)
        ]
        if len(terms) == 1:
            return terms[0]
        return f"({self._dialect.sum_in_order(terms, self._names, plus=_line(0) + '+ ')} / {len(terms)})"

    def answer(self) -> str:
        """A tree's decision, or the answer with a forest's largest mean score, the first if tied."""
        trees, answers = self._model.trees, self._model.schema.answers
        assert answers is not None
        if self._model.schema.actions is not None:  # the branches of a CASE must have one type
            answers = np.array(answers.tolist())
        labels = [self._dialect.constant(_plain(label)) for label in answers]
        if len(trees) == 1 or len(labels) == 1:
            return self._case(0, trees[0].decision.tolist(), labels.__getitem__)
        scores = [self.average([tree.scores[:, k] for tree in trees]) for k in range(len(labels))]
        if len(labels) == 2:
            return f"CASE WHEN {scores[1]}\n> {scores[0]}\nTHEN {labels[1]} ELSE {labels[0]} END"
        return self._dialect.facts.best(scores, labels)

    def leaf_number(self) -> str:
        if len(self._model.trees) > 1:
            raise ValueError("A row has a leaf in every tree of a forest; export one of its trees.")
        values = numbers(self._model.trees[0])
        if max(values) < 2**63:
            return self._case(0, values, str)
        return self._case(0, values, lambda number: self._dialect.constant(node_number_text(number)))

    def _case(self, index: int, values: list[Any], spell: Callable[[Any], str]) -> str:
        """A tree as nested CASEs, each of which follows one path down and nests only what branches off."""
        tree, condition_of = self._model.trees[index], self._condition_of[index]
        nested, followed, values = _plan(tree, values)
        facts = self._dialect.facts

        def choices(node: int, level: int, path: str) -> tuple[list[str], str]:
            """The WHENs of a subtree, each after the conditions in `path`, and its value if none holds."""
            parts = []
            while nested[node]:
                condition = condition_of(node)
                if nested[node] != tree.left.item(node) + tree.missing_left.item(node):
                    condition = facts.fails.format(condition)
                if level < facts.max_nesting:
                    result = write(nested[node], level + 1)
                else:  # the subtree's WHENs join this list, and each repeats the way to it
                    inner, result = choices(nested[node], level, f"{path}{condition} AND ")
                    parts += inner
                parts.append(f"{_line(level)}WHEN {path}{condition} THEN {result}")
                node = followed[node]
            return parts, spell(values[node])

        def write(node: int, level: int) -> str:
            parts, default = choices(node, level, "")
            if not parts:
                return default
            return f"CASE{''.join(parts)}{_line(level)}ELSE {default}{_line(level - 1)}END"

        return write(0, 1)


def _plan(tree: Tree, values: list[Any]) -> tuple[list[int], list[int], list[Any]]:
    """Which child of each split nests under THEN, and which carries on the list of WHENs.

    Nesting the shallower child bounds the depth by the logarithm of the leaves. A subtree with one value
    throughout becomes a leaf, whose children are 0.
    """
    nested, followed, nesting = ([0] * tree.n_nodes for _ in range(3))
    splits = np.flatnonzero(tree.left >= 0)[::-1]
    for node, left, missing_left in zip(
        splits.tolist(), tree.left[splits].tolist(), tree.missing_left[splits].tolist(), strict=True
    ):
        inner, outer = left + missing_left, left + 1 - missing_left
        if not nesting[inner] and not nesting[outer] and values[inner] == values[outer]:
            values[node] = values[inner]
            continue
        if nesting[inner] >= FREE_NESTING and nesting[inner] > nesting[outer]:
            inner, outer = outer, inner
        nested[node], followed[node] = inner, outer
        nesting[node] = max(nesting[inner] + 1, nesting[outer])
    return nested, followed, values


def _line(level: int) -> str:
    return "\n" + "  " * level


def _plain(label: object) -> object:
    return label.item() if isinstance(label, np.generic) and label.dtype.kind != "M" else label
