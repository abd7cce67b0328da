"""Statistics that need a pass over a group's rows: running totals, extremes, ranks and any other recurrence.

A *fold* goes through the node's rows in some order, and carries states from row to row. Its arguments are the
order, each state's start, and each state's update, in which a "state" leaf stands for the value so far. The
operation "carried" gives a state as it is before each row, and "final" gives it after the last.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treesmith.compiler.arrangement import NO_ROWS, RowTable
from treesmith.compiler.ir.graph import (
    IN_PASS,
    NOT_NEGATIVE,
    ROW,
    STATE,
    Expr,
    ExprGraph,
    FoldDetail,
    Untraceable,
    reachable,
)
from treesmith.compiler.ir.operations import ROW_FOLDS
from treesmith.compiler.statistics.columns import MetricTable

_IN_PASS = ROW | IN_PASS
ROW_LEAVES = frozenset({"row", "weight", "split", "extra", "state", "order"})
IDENTITIES = {"add": 0.0, "multiply": 1.0, "maximum": -np.inf, "minimum": np.inf}


class Order(NamedTuple):
    """Ascending by each of the keys in turn, and then as in the table; or the reverse of that."""

    keys: tuple[Expr, ...] = ()
    is_backwards: bool = False

    def reversed(self) -> "Order":
        return Order(self.keys, not self.is_backwards)


AS_GIVEN = Order()


class Fold(NamedTuple):
    """A fold of one state."""

    args: tuple[Expr, ...]
    detail: FoldDetail

    def carried(self) -> Expr:
        return self.args[0].graph.fold("carried", self.args, self.detail)

    def final(self, meaning: object = None) -> Expr:
        return self.args[0].graph.fold("final", self.args, self.detail._replace(meaning=meaning))


class FoldBuilder:
    """Makes folds over the rows where a mask holds."""

    def __init__(self, table: MetricTable) -> None:
        self.graph = graph = table.graph
        self.state = graph.leaf("state", 0, _IN_PASS | STATE)
        self.weight = graph.leaf("weight", None, _IN_PASS)

    def position(self, mask: Expr, order: Order) -> Expr:
        """How many of the rows come before each one. It stays a leaf until a fold needs its value."""
        return self.graph.leaf("position", (mask, order), _IN_PASS, NOT_NEGATIVE)

    def weight_before(self, mask: Expr, order: Order) -> Expr:
        """The same as the position, but a row need not be repeated for its weight to count."""
        return self._sum(self.graph.one, mask, order).carried()

    def total(self, value: Expr, mask: Expr, meaning: object = None) -> Expr:
        return self._sum(value, mask, order_of(value, mask)).final(meaning)

    def reduced(self, op: str, value: Expr, mask: Expr, meaning: object = None) -> Expr:
        """The product, the maximum or the minimum."""
        fold = self._accumulated(op, value, mask, order_of(value, mask), repeats_rows=op == "multiply")
        return fold.final(meaning)

    def running(self, op: str, value: Expr, mask: Expr, order: Order) -> Expr:
        """A running total, product or extreme, up to and including each row."""
        before = self._accumulated(op, value, mask, order, repeats_rows=True).carried()
        return self.graph.apply(op, before, value)

    def latest(self, value: Expr, mask: Expr, order: Order, start: Expr | None = None) -> Fold:
        """Carries the value of the last row so far."""
        start = self.graph.constant(np.nan) if start is None else start
        return self.of_one_state(order, start, value, mask, FoldDetail(is_exact=True, repeats_rows=True))

    def sum_beyond(self, key: Expr, value: Expr, mask: Expr, *, above: bool) -> Expr:
        """For every row of the node, the sum over those of the mask's rows whose key is lower, or higher."""
        graph, order, unknown = self.graph, Order((key,), above), self.graph.constant(np.nan)
        so_far = self._sum(value, mask, order).carried()
        last_key = self.of_one_state(order, unknown, key, graph.true, FoldDetail()).carried()
        is_new = graph.apply("not_equal", key, last_key)
        before_ties = self.of_one_state(order, graph.zero, so_far, is_new, FoldDetail()).carried()
        beyond = graph.where(is_new, so_far, before_ties)
        return graph.fold("kept", self._arguments(order, [beyond]), FoldDetail())

    def recurrence(
        self, order: Order, states: list[Expr], starts: list[Expr], updates: list[Expr], mask: Expr
    ) -> list[Fold]:
        """Any loop over the rows. The `states` are the leaves that stand for the variables in the updates."""
        graph = self.graph
        bound = [graph.leaf("state", i, _IN_PASS | STATE) for i in range(len(states))]
        updates = graph.substitute(updates, dict(zip(states, bound, strict=True)))
        kept = [graph.where(mask, graph.number(new), old) for new, old in zip(updates, bound, strict=True)]
        args = self._arguments(order, [*starts, *kept])
        detail = FoldDetail(repeats_rows=True, n_extra_rows=count_extra_rows(mask))
        return [Fold(args, detail._replace(state=i)) for i in range(len(states))]

    def ranked(self, value: Expr, mask: Expr, place: Expr, is_strict: bool) -> Expr:
        """The largest value with less weight below it than `place`; or no more, unless `is_strict`."""
        graph = self.graph
        detail = FoldDetail(state=int(is_strict), is_exact=True, n_extra_rows=count_extra_rows(mask))
        extremes = [self.reduced(op, value, mask) for op in ("minimum", "maximum")]
        weight = graph.where(mask, self.weight, 0)
        args = self._arguments(order_of(value, mask), [value, weight, place, *extremes])
        return graph.fold("ranked", args, detail)

    def is_extra_row(self, i: int) -> Expr:
        """Flags one of the extra rows. Number 0 lies just before the group's rows, and number 1 before it."""
        return self.graph.leaf("extra", i, _IN_PASS, is_bool=True)

    def with_extra_rows(self, mask: Expr, n_extra_rows: int) -> Expr:
        if mask is self.graph.true:  # which would absorb the flags that `count_extra_rows` looks for
            mask = self.graph.apply("greater", self.weight, 0)
        for i in range(n_extra_rows):
            mask |= self.is_extra_row(i)
        return mask

    def of_one_state(
        self, order: Order | None, start: Expr, update: Expr, mask: Expr, detail: FoldDetail
    ) -> Fold:
        update = self.graph.where(mask, self.graph.number(update), self.state)
        args = self._arguments(order, [start, update])
        return Fold(args, detail._replace(n_extra_rows=count_extra_rows(mask)))

    def _sum(self, value: Expr, mask: Expr, order: Order | None) -> Fold:
        term = self.weight if value is self.graph.one else value * self.weight
        return self._accumulated("add", term, mask, order, repeats_rows=False)

    def _accumulated(self, op: str, value: Expr, mask: Expr, order: Order | None, repeats_rows: bool) -> Fold:
        graph = self.graph
        if (value.varies | mask.varies) & STATE:
            raise Untraceable("its loop over the rows goes through them again at each step")
        detail = FoldDetail(is_exact=op in ("maximum", "minimum"), repeats_rows=repeats_rows)
        start, update = graph.constant(IDENTITIES[op]), graph.apply(op, self.state, value)
        return self.of_one_state(order, start, update, mask, detail)

    def _arguments(self, order: Order | None, exprs: Sequence[Expr]) -> tuple[Expr, ...]:
        """Whatever depends on the row alone becomes an input, which NumPy computes once for the table."""
        graph, exprs = self.graph, list(map(self.graph.number, exprs))

        def needs_inputs(step: Expr) -> bool:
            return bool(step.varies & ROW) and step.varies != ROW and step.op not in ROW_FOLDS

        mixed = reachable(exprs, needs_inputs)
        new: dict[Expr, Expr] = {}
        for step in [*exprs, *(arg for part in mixed for arg in part.args)]:
            if step.varies == ROW:
                new[step] = as_input(step)
            elif step.op == "position":
                mask, its_order = step.detail
                new[step] = self._accumulated("add", graph.one, mask, its_order, repeats_rows=True).carried()
        return order_leaf(graph, order), *graph.substitute(exprs, new, ROW)


def count_extra_rows(mask: Expr) -> int:
    """How many there are, if the mask is from `with_extra_rows` or is a selection from such a one."""
    parts = reachable([mask], lambda step: step.op in ("logical_and", "logical_or"))
    alternatives = (arg for step in parts if step.op == "logical_or" for arg in step.args)
    return max((flag.detail + 1 for flag in alternatives if flag.op == "extra"), default=0)


def order_of(*exprs: Expr) -> Order | None:
    """Where any order will do, that of the last pass that the values come from saves storing them."""
    for step in reachable(exprs, lambda step: step.varies & IN_PASS)[::-1]:
        if step.op in ROW_FOLDS or step.op == "position":
            return step.args[0].detail if step.args else step.detail[1]
    return None


def order_leaf(graph: ExprGraph, order: Order | None) -> Expr:
    if order and any(step.op == "joined" for step in reachable(order.keys)):
        raise Untraceable("it depends on the order of rows that it has joined end to end")
    return graph.leaf("order", order, _IN_PASS)


def as_input(value: Expr) -> Expr:
    """A row's value as a pass reads it from the row's record."""
    read = value.graph.leaf("row", value.graph.number(value), _IN_PASS)
    return value.graph.truth(read) if value.is_bool else read


def repeats_rows(roots: list[Expr]) -> bool:
    return any(isinstance(step.detail, FoldDetail) and step.detail.repeats_rows for step in reachable(roots))


class RowInputs:
    """Numbers the inputs and the sorted orders that a metric's folds read."""

    def __init__(self) -> None:
        self._inputs: dict[Expr, int] = {}
        self._is_read = False
        self._orders: dict[tuple[Expr, ...], int] = {}

    def locate(self, leaf: Expr) -> object:
        """The detail that one of the ROW_LEAVES has in a formula's shape."""
        self._is_read = True
        if leaf.op == "row":
            return self.input_of(leaf.detail)
        if leaf.op == "order":
            order = leaf.detail
            return (self.sequence_of(order.keys), order.is_backwards) if order else (0, False)
        return leaf.detail

    def input_of(self, value: Expr) -> int:
        """The value's place in a row's record, which starts with the weight."""
        return self._inputs.setdefault(value, len(self._inputs) + 1)

    def sequence_of(self, keys: tuple[Expr, ...]) -> int:
        return self._orders.setdefault(keys, len(self._orders))

    def load(self, table: MetricTable) -> RowTable:
        if not self._is_read:
            return NO_ROWS
        inputs = np.empty((table.n_rows, len(self._inputs)))
        for place, value in enumerate(self._inputs):
            inputs[:, place] = table.values(value) if value.varies == ROW else 0  # a pass fills it in
        ranks = np.array([table.ranks(keys) for keys in self._orders], np.uint32)
        return RowTable(inputs=inputs, ranks=ranks.reshape(-1, table.n_rows))
