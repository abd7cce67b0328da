"""A tree as the `if` statements of a function whose argument `x` is a row's `Values`."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from treesmith.data.fields import CategoryField, DateField, Field
from treesmith.formats.python.literals import listed, literal
from treesmith.tree.shape import sum_up
from treesmith.tree.splits import AxisCut, ByKind, CategorySet, ObliqueCut, split_at
from treesmith.tree.tree import ALL_VALUES, AXIS, CATEGORY, OBLIQUE, Tree
from treesmith.tree.wording import date_text


class Branches:
    """Writes the trees of a model. `fields` has the field of each feature that they use."""

    def __init__(self, fields: Mapping[int, Field]) -> None:
        self._fields = fields
        self._conditions = ByKind[Callable[..., str]](
            "the Python export", {AXIS: self._axis, CATEGORY: self._categories, OBLIQUE: self._oblique}
        )

    def lines(self, tree: Tree, result_of: Callable[[int], str]) -> Iterator[str]:
        """The smaller side of a split is nested, and the larger follows it, as every branch returns.

        A nested side has under half of its parent's nodes, so no tree reaches Python's limit on indentation.
        """
        sizes, lefts = sum_up(tree.left, np.ones(tree.n_nodes)).tolist(), tree.left.tolist()
        pending = [(0, "    ")]
        while pending:
            node, indent = pending.pop()
            if (left := lefts[node]) < 0:
                yield f"{indent}return {result_of(node)}"
                continue
            split = split_at(tree, node)
            # Of equal sides, the one without the missing values has the shorter condition.
            is_left = (sizes[left], split.missing_left) < (sizes[left + 1], not split.missing_left)
            remark = self._date_remark(split) if isinstance(split, AxisCut) else ""
            yield f"{indent}if {self._conditions[split.kind](split, is_left)}:{remark}"
            nested, following = (left, left + 1) if is_left else (left + 1, left)
            pending += [(following, indent), (nested, indent + "    ")]

    def _axis(self, cut: AxisCut, is_left: bool) -> str:
        field, value = self._fields[cut.feature], self._value(cut.feature)
        if isinstance(field, CategoryField):
            return self._categories(cut.as_category_set(len(field.categories)), is_left)
        if cut.threshold == ALL_VALUES:
            test = f"{value} {'<' if is_left else '=='} inf"
        else:
            test = f"{value} {'<=' if is_left else '>'} {literal(cut.threshold)}"
        return f"isnan({value}) or {test}" if is_left == cut.missing_left else test

    def _categories(self, split: CategorySet, is_left: bool) -> str:
        """It lists the values of the side that does not take the missing ones."""
        field, value = self._fields[split.feature], self._value(split.feature)
        takes_missing = is_left == split.missing_left
        if isinstance(field, CategoryField):
            left = set(split.codes)
            members = [level for k, level in enumerate(field.categories) if (k in left) != split.missing_left]
            return f"{value} {'not in' if takes_missing else 'in'} {_set_of(members)}"
        test = f"{value} {'in' if is_left else 'not in'} {_set_of(split.codes)}"
        if not split.missing_left:
            return test
        return f"isnan({value}) or {test}" if is_left else f"not isnan({value}) and {test}"

    def _oblique(self, cut: ObliqueCut, is_left: bool) -> str:
        terms = (f"({listed([weight, self._fields[feature].name])})" for feature, weight in cut.subject)
        return f"{'' if is_left else 'not '}x.weighted_sum({', '.join(terms)}) <= {literal(cut.threshold)}"

    def _value(self, feature: int) -> str:
        return f"x[{literal(self._fields[feature].name)}]"

    def _date_remark(self, cut: AxisCut) -> str:
        field = self._fields[cut.feature]
        if not isinstance(field, DateField) or cut.threshold == ALL_VALUES:
            return ""
        return f"  # {date_text(cut.threshold, 'UTC' if field.has_zone else None)}"


def _set_of(members: Sequence[object]) -> str:
    return f"{{{listed(members)}}}" if members else "()"
