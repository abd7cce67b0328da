"""Turns a sum over a group's rows into a formula over the sums of fixed columns."""

from functools import reduce

from treesmith.compiler.ir.graph import (
    ANY_SIGN,
    CUT,
    LABEL,
    NODE,
    NOT_NEGATIVE,
    POSITIVE,
    SIDE,
    Graph,
    NeedsUnrolling,
    Node,
    Untraceable,
)
from treesmith.compiler.statistics.columns import Block, Column, Table
from treesmith.compiler.statistics.terms import ALONE, Separator

LEFT, RIGHT, WHOLE = "left", "right", "node"


class Summer:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.graph: Graph = table.graph
        self.split = self.graph.leaf("split", None, SIDE, NOT_NEGATIVE, is_bool=True)
        self.unit = Column(self.graph.true, self.graph.one)
        self.masks_of_counts: dict[Node, Node] = {}
        self._sums: dict[tuple[Node, Node], Node] = {}
        self.origins: dict[Node, tuple[Node, Node]] = {}

    def count(self, mask: Node) -> Node:
        count = self.sum(self.graph.one, mask)
        self.masks_of_counts.setdefault(count, mask)
        return count

    def sum(self, value: Node, mask: Node) -> Node:
        """The sum of `value` over the node's rows where `mask` holds."""
        if (value, mask) not in self._sums:
            graph = self.graph
            term = graph.where(mask, graph.number(value), graph.zero)
            if term.varies & SIDE:
                left, right = (
                    self._side_sum(graph.substitute([term], {self.split: flag}, SIDE)[0], side)
                    for side, flag in ((LEFT, graph.false), (RIGHT, graph.true))
                )
                total = left + right
            else:
                total = self._side_sum(term, WHOLE)
            self._sums[value, mask] = total
            self.origins[total] = value, mask
        return self._sums[value, mask]

    def column_sum(self, side: str, column: Column) -> Node:
        """The leaf for a column whose mask is in its canonical form."""
        if column.mask is self.graph.false:
            return self.graph.zero
        sign = POSITIVE if column == self.unit else self._sign(column)
        return self.graph.leaf("sum", (side, column), NODE if side == WHOLE else NODE | CUT, sign)

    def count_leaf(self, side: str, block: Block) -> Node:
        varies = LABEL | NODE if side == WHOLE else LABEL | NODE | CUT
        return self.graph.leaf("count", (side, block), varies, self._sign(block.column))

    def centre(self, variable: Node) -> Node:
        return self.graph.leaf("centre", variable, NODE)

    def recentred_sum(self, side: str, column: Column, variable: Node) -> Node:
        """The sum of `column * variable`, from a column that is small wherever the node lies."""
        offset = self.centre(variable) * self.column_sum(side, column)
        return self.graph.apply(
            "settle", offset + self.column_sum(side, column._replace(factors=(variable,)))
        )

    def _side_sum(self, term: Node, side: str) -> Node:
        graph = self.graph
        by_mask: dict[Node, Node] = {}
        unsafe: dict[Node, None] = {}  # in order, so that each trace gives the same formula
        cancels = False
        for (column, test), coefficient in Separator(self).terms(term, ALONE).items():
            column = self._canonical(column)
            leaf = self._term_sum(side, column) if test is None else self._block_sum(side, column, test)
            if leaf is not graph.zero and coefficient is not graph.zero:
                by_mask[column.mask] = by_mask.get(column.mask, graph.zero) + coefficient * leaf
                cancels = cancels or bool(column.factors)
                if coefficient.varies and column.mask is not graph.true:
                    unsafe[column.mask] = None
        for mask in unsafe:  # the mean of no rows is NaN, but a sum over no rows is 0 whatever it holds
            by_mask[mask] = graph.where(self.column_sum(side, Column(mask, graph.one)), by_mask[mask], 0)
        total = reduce(Node.__add__, by_mask.values(), graph.zero)
        return graph.apply("settle", total) if cancels else total

    def _term_sum(self, side: str, column: Column) -> Node:
        value = column.value
        if value is not self.graph.one and not column.factors and self.table.is_far_from_zero(value):
            return self.recentred_sum(side, Column(column.mask, self.graph.one), value)
        return self.column_sum(side, column)

    def _block_sum(self, side: str, column: Column, test: Node) -> Node:
        source, labels = sorted(test.args, key=lambda arg: arg.op == "labels")
        levels = self.table.distinct(source, len(labels.detail))
        ascend = list(labels.detail) == sorted(set(labels.detail))
        if column.factors or levels is None or not ascend or not set(levels) <= set(labels.detail):
            raise NeedsUnrolling
        return self.count_leaf(side, Block(source, labels.detail, column))

    def _sign(self, column: Column) -> int:
        is_one = column.value is self.graph.one
        return (
            NOT_NEGATIVE
            if not column.factors and (is_one or self.table.is_never_negative(column.value))
            else ANY_SIGN
        )

    def _canonical(self, column: Column) -> Column:
        graph, table = self.graph, self.table
        mask, value, factors = column
        if value is not graph.one:
            value = self._finite(value, mask)
            if table.is_flag(value):
                mask, value = mask & graph.apply("equal", value, 1), graph.one
        return Column(table.mask(mask), value, tuple(self._finite(factor, mask) for factor in factors))

    def _finite(self, value: Node, mask: Node) -> Node:
        if not self.table.is_finite(value):
            value = self.graph.where(mask, value, 0)
            if not self.table.is_finite(value):
                raise Untraceable("it sums a value that is infinite or NaN on some rows")
        return value
