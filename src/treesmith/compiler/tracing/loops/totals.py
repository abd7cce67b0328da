"""A loop over all the rows, or all the classes, from one pass that stands for any of them.

Each number that the loop carries, in a variable, an array, a list or a dict, starts the pass as an unknown
running total. The pass shows what an item adds to it, and the loop's result is the sum of that.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from treesmith.compiler.ir.graph import (
    CLASS,
    IN_PASS,
    NODE_SUMS,
    ROW,
    SIDE,
    STATE,
    Expr,
    NeedsUnrolling,
    Untraceable,
    reachable,
)
from treesmith.compiler.tracing.axes import TracedAxis, is_of_rows
from treesmith.compiler.tracing.dtypes import common_type, integer_or_none
from treesmith.compiler.tracing.loops.masked import MaskedDict, MaskedList, finished, fresh
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import NUMBERS, Array, Scalar, cells_of, expr_of, is_native


class _Unknown:
    """A loop's temporary after the loop, when its value would depend on which item came last."""

    def _refuse(self, *_: object) -> NoReturn:
        raise NeedsUnrolling("it uses a loop's last value")

    __bool__ = __eq__ = __ne__ = _refuse


UNKNOWN = _Unknown()
_NEW = object()  # in place of the value that a dict's new key had before the loop


class RunningTotals:
    """`one_pass` takes the values that the loop carries, and gives them as they are after one item."""

    def __init__(self, tracer: Tracer, axis: TracedAxis, one_pass: Callable[[list], list]) -> None:
        self.tracer = tracer
        self.graph = tracer.graph
        self.axis = axis
        self.one_pass = one_pass
        self._starts: dict[Expr, Any] = {}  # each running total, and its value before the loop

    def after_loop(self, values: list[Any]) -> list[Any]:
        before = [self._opened(fresh(self.tracer, value)) for value in values]
        first = later = self.one_pass(before)
        if self.axis.over == ROW and (updates := self._recurrence(before, later)):
            return self._in_turn(before, later, updates)
        if any(isinstance(value, MaskedDict) for value in before):  # a key's first row takes another path
            before = list(map(self._with_new_keys, before, first))
            later = self.one_pass(before)
        results = (
            self._closed(*states, self.graph.true, True) for states in zip(before, first, later, strict=True)
        )
        return list(map(finished, results))

    def _recurrence(self, before: list[Any], later: list[Any]) -> dict[Expr, Expr]:
        """Each variable's update, if the loop does more than add up, or keeps its running values."""
        updates: dict[Expr, Expr] = {}
        kept: list[Expr] = []
        for old, new in zip(before, later, strict=True):
            if isinstance(old, Scalar):
                updates[old.expr] = expr_of(self.tracer, new)
            elif old is not UNKNOWN and not _collects_rows(old, new):
                return {}
            elif old is not UNKNOWN:
                kept += _exprs_in(self.tracer, new)
        read = set(reachable([*updates.values(), *kept]))  # the other variables are only overwritten
        updates = {total: new for total, new in updates.items() if total in read}
        are_sums = all(self._step(total, new) for total, new in updates.items())
        return {} if are_sums and updates.keys().isdisjoint(reachable(kept)) else updates

    def _in_turn(self, before: list[Any], later: list[Any], updates: dict[Expr, Expr]) -> list[Any]:
        """The values after a pass over the rows, whose states are the variables."""
        tracer, axis, totals = self.tracer, self.axis, list(updates)
        starts = [expr_of(tracer, self._starts[total]) for total in totals]
        found = tracer.sums.folds.recurrence(axis.order, totals, starts, [*updates.values()], axis.masks[0])
        folds = dict(zip(totals, found, strict=True))

        def at_each_row(expr: Expr) -> Expr:
            return self.graph.substitute([expr], {total: fold.carried() for total, fold in folds.items()})[0]

        def after(old: Any, new: Any) -> Any:
            if isinstance(old, Array):
                return new.with_cells(at_each_row)
            if isinstance(old, MaskedList):
                cell, mask = map(at_each_row, _exprs_in(tracer, new))
                return self._list_of_rows(cell, mask, common_type(*new.items))
            if old is UNKNOWN or old.expr not in folds:
                return UNKNOWN
            is_pythons = old.native and is_native(new)
            return Scalar(tracer, folds[old.expr].final(), is_pythons, integer_or_none(common_type(old, new)))

        return list(map(after, before, later))

    def _step(self, total: Expr, new: Expr) -> Expr | None:
        """What a pass adds to a total, if that is all it does and no total affects it."""
        step = _increment(new, total)
        return step if step and self._starts.keys().isdisjoint(reachable([step])) else None

    def _refuse(self) -> Untraceable:
        return self.axis.refusal("its loop over the rows does more than add to what it fills")

    def _total(self, start: Any) -> Expr:
        total = self.graph.leaf(
            "running", object(), ROW | IN_PASS | STATE if self.axis.over == ROW else NODE_SUMS
        )
        self._starts[total] = start
        return total

    def _opened(self, value: Any, is_new: bool = False) -> Any:
        """The value with running totals in place of its numbers."""
        if isinstance(value, NUMBERS):
            total = self._total(_NEW if is_new else value)
            return Scalar(self.tracer, total, is_native(value), integer_or_none(common_type(value)))
        if value is UNKNOWN or (type(value) is Array and value.axes[:1] and is_of_rows(value.axes[0])):
            return value
        if self.axis.over == CLASS:
            raise self._refuse()
        if type(value) is Array and not value.container:
            starts = (_NEW if is_new else Scalar(self.tracer, cell) for cell in value.cells.flat)
            return Array(
                self.tracer, cells_of(map(self._total, starts), value.cells.shape), value.axes, value.integer
            )
        if isinstance(value, MaskedList) and (is_new or value.is_dense):
            given = value.items[: value.n_given] if is_new else value.items
            opened: MaskedList | MaskedDict = MaskedList(
                self.tracer, [self._opened(item, is_new) for item in given]
            )
        elif isinstance(value, MaskedDict):
            entries = value.entries.items()
            masks = {key: self.graph.true if is_new else mask for key, (_, mask) in entries}
            opened = MaskedDict(
                self.tracer, {k: (self._opened(x, is_new), masks[k]) for k, (x, _) in entries}, value
            )
            opened.old_keys = set() if is_new else set(masks)
        else:
            raise self._refuse()
        opened.is_filling = True
        return opened

    def _with_new_keys(self, before: Any, first: Any) -> Any:
        if isinstance(before, MaskedDict):
            for key, (value, _) in first.entries.items():
                if key in before.entries:
                    self._with_new_keys(before.entries[key][0], value)
                else:
                    before.entries[key] = self._opened(value, is_new=True), self.graph.true
        return before

    def _closed(self, before: Any, first: Any, later: Any, is_set: Expr, is_variable: bool = False) -> Any:
        """The value after the loop. `is_set` holds for the items whose pass has the value `first`."""
        tracer = self.tracer
        if before is UNKNOWN or later is UNKNOWN:
            return UNKNOWN
        if isinstance(before, Scalar) and isinstance(later, NUMBERS):
            return self._summed(before.expr, first, later, is_set, is_variable)
        if type(before) is not type(later) or type(first) is not type(later):
            raise self._refuse()
        if isinstance(before, MaskedList):
            return self._closed_list(before, first, later, is_set)
        if isinstance(before, MaskedDict):
            return self._closed_dict(before, first, later, is_set)
        if not is_of_rows(before.axes[0]):
            states = zip(before.cells.flat, first.cells.flat, later.cells.flat, strict=True)
            sums = [
                self._summed(total, Scalar(tracer, a), Scalar(tracer, b), is_set) for total, a, b in states
            ]
            later = Array(
                tracer,
                cells_of((expr_of(tracer, x) for x in sums), before.cells.shape),
                before.axes,
                later.integer,
            )
        elif not self._starts.keys().isdisjoint(reachable(later.cells.flat)):
            raise self._refuse()
        return later

    def _summed(self, total: Expr, first: Any, later: Any, is_set: Expr, is_variable: bool = False) -> Any:
        tracer, graph, start = self.tracer, self.graph, self._starts[total]
        new = expr_of(tracer, later)
        if is_variable and total not in reachable([new]):  # it is only overwritten
            return UNKNOWN
        if (step := self._step(total, new)) is None:
            raise self._refuse()
        if first is not later:
            once = expr_of(tracer, first)
            first_step = graph.where(is_set, once, 0) if start is _NEW else _increment(once, total)
            if first_step is None or not self._are_equal(first_step, step):
                raise self._refuse()
        added = tracer.call("sum", Array(tracer, cells_of([step]), (self.axis,)))
        added = Scalar(tracer, added.expr, is_native(later), integer_or_none(common_type(later)))
        return added if start is _NEW else start + added

    def _are_equal(self, a: Expr, b: Expr) -> bool:
        """Whether two values are the same on every row of the table, on either side."""
        graph, split, values = self.graph, self.tracer.sums.split, self.tracer.table.values
        for side in (graph.false, graph.true):
            x, y = graph.substitute([a, b], {split: side}, SIDE)
            are_columns = not (x.varies | y.varies) & ~ROW
            if x is not y and not (are_columns and np.array_equal(values(x), values(y))):
                return False
        return True

    def _closed_list(self, before: MaskedList, first: MaskedList, later: MaskedList, is_set: Expr) -> Any:
        if len(later.items) == len(before.items) == len(first.items):
            states = zip(before.items, first.items, later.items, strict=True)
            return [self._closed(*items, is_set) for items in states]
        if before.items or len(later.items) != 1 or not isinstance(item := later.items[0], NUMBERS):
            raise self._refuse()
        cell, mask = expr_of(self.tracer, item), later.masks[0]
        is_always = len(first.items) == 1 and self._are_equal(first.masks[0] & is_set, mask)
        if not is_always or not self._starts.keys().isdisjoint(reachable([cell, mask])):
            raise self._refuse()
        return self._list_of_rows(cell, mask, common_type(item))

    def _list_of_rows(self, cell: Expr, mask: Expr, dtype: np.dtype) -> Array:
        axis = self.axis if mask is self.graph.true else self.axis.filtered([mask])
        return Array(self.tracer, cells_of([cell]), (axis,), integer_or_none(dtype), list)

    def _closed_dict(
        self, before: MaskedDict, first: MaskedDict, later: MaskedDict, is_set: Expr
    ) -> MaskedDict:
        tracer, entries = self.tracer, {}
        if later.entries.keys() - before.entries.keys():
            raise self._refuse()
        new_keys = [key for key in before.entries if key not in before.old_keys]
        tracer.has_unordered_items |= len(new_keys) > 1  # they are in the order of their first rows
        for key in [
            *(key for key in before.entries if key in before.old_keys),
            *new_keys[:: -1 if tracer.reverses_unordered_items else 1],
        ]:
            (old, was_there), (value, mask) = before.entries[key], first.entries[key]
            if was_there is not self.graph.true:
                raise self._refuse()
            rows = Array(tracer, cells_of([is_set & mask]), (self.axis,))
            is_there = was_there if key in before.old_keys else tracer.call("any", rows).expr
            entries[key] = self._closed(old, value, later.entries[key][0], is_set & mask), is_there
        result = MaskedDict(tracer, entries, before)
        result.is_filling = False
        return result


def _collects_rows(before: Any, later: Any) -> bool:
    """Whether a pass writes to an array over the rows, or appends a number to a list that starts empty."""
    if isinstance(before, MaskedList) and isinstance(later, MaskedList):
        return not before.items and len(later.items) == 1 and isinstance(later.items[0], NUMBERS)
    return type(before) is type(later) is Array and is_of_rows(before.axes[0])


def _exprs_in(tracer: Tracer, collected: Array | MaskedList) -> list[Expr]:
    """An array's cells; or a list's one item, and where it is appended."""
    if isinstance(collected, Array):
        return list(collected.cells.flat)
    return [expr_of(tracer, collected.items[0]), collected.masks[0]]


def _increment(expr: Expr, total: Expr) -> Expr | None:
    """`expr - total`, if `expr` only adds to `total`."""
    graph = expr.graph
    if expr is total:
        return graph.zero
    if expr.op == "where":
        a, b = (_increment(choice, total) for choice in expr.args[1:])
        return a and b and graph.where(expr.args[0], a, b)
    if expr.op in ("add", "subtract"):
        first, second = expr.args
        if step := _increment(first, total):
            return graph.apply(expr.op, step, second)
        if expr.op == "add" and (step := _increment(second, total)):
            return first + step
    return None
