"""Turns a sum over a group's rows into a formula over the sums of fixed columns."""

from functools import reduce

from treesmith.compiler.graph import (
    ANY_SIGN,
    CUT,
    LABEL,
    NODE,
    NOT_NEGATIVE,
    PER_ROW,
    POSITIVE,
    ROW,
    SIDE,
    Graph,
    NeedsUnrolling,
    Node,
    Untraceable,
    reachable,
)
from treesmith.compiler.table import Block, Column, Table

LEFT, RIGHT, WHOLE = "left", "right", "node"
MOST_CASES = 8  # a row value with so few levels may meet a group's figure in any operation, level by level
MOST_TERMS = 2000

# A row's value is the sum of coefficient * column. A column may count for one label only: that of its row,
# by the test `source == label` that comes with it.
Terms = dict[tuple[Column, Node | None], Node]


class Summer:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.graph: Graph = table.graph
        self.split = self.graph.leaf("split", None, SIDE, NOT_NEGATIVE, is_bool=True)
        self.unit = Column(self.graph.true, self.graph.one)
        self.masks_of_counts: dict[Node, Node] = {}
        self._sums: dict[tuple[Node, Node], Node] = {}
        self._origins: dict[Node, tuple[Node, Node]] = {}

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
            self._origins[total] = value, mask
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
        unsafe, cancels = set(), False
        for (column, test), coefficient in self._terms(term, centred=False).items():
            column = self._canonical(column)
            leaf = self._term_sum(side, column) if test is None else self._block_sum(side, column, test)
            if leaf is not graph.zero and coefficient is not graph.zero:
                by_mask[column.mask] = by_mask.get(column.mask, graph.zero) + coefficient * leaf
                cancels = cancels or bool(column.factors)
                if coefficient.varies and column.mask is not graph.true:
                    unsafe.add(column.mask)
        for mask in unsafe:  # the mean of no rows is NaN, but a sum over no rows is 0 whatever it holds
            by_mask[mask] = graph.where(self.column_sum(side, Column(mask, graph.one)), by_mask[mask], 0)
        total = reduce(Node.__add__, by_mask.values(), graph.zero)
        return graph.apply("settle", total) if cancels else total

    def _term_sum(self, side: str, column: Column) -> Node:
        if column.value is not self.graph.one and not column.factors:
            least, greatest = self.table.limits(column.value)
            if 0 < 64 * (greatest - least) < min(abs(least), abs(greatest)):  # far from zero
                return self.recentred_sum(side, Column(column.mask, self.graph.one), column.value)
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
            if not column.factors and (is_one or self.table.limits(column.value)[0] >= 0)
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

    def _terms(self, node: Node, centred: bool) -> Terms:
        """`node` as coefficients times columns. Row values that meet a group's figure in a sum are centred."""
        graph = self.graph
        if not node.varies & PER_ROW:
            return {} if node is graph.zero else {(self.unit, None): graph.number(node)}
        if node.is_bool:
            return self._flag_terms(node)
        if node.op == "number":
            return self._flag_terms(node.args[0])
        if node.op == "where" and (node.varies != ROW or node.args[2] is graph.zero):
            return self._choice_terms(node, centred)
        if node.varies == ROW:
            return self._row_terms(node, centred)
        a, b = node.args[0], node.args[-1]
        if node.op in ("add", "subtract"):
            deviation = self._deviation_terms(a, b) if node.op == "subtract" else None
            sign = graph.one if node.op == "add" else graph.constant(-1)
            return deviation or _added(self._terms(a, True), _scaled(self._terms(b, True), sign))
        if node.op == "negative":
            return _scaled(self._terms(a, centred), graph.constant(-1))
        if node.op == "multiply":
            return self._product(self._terms(a, centred), self._terms(b, centred))
        if node.op == "divide" and not b.varies & PER_ROW:
            return {key: coefficient / b for key, coefficient in self._terms(a, centred).items()}
        if node.op == "divide" and b.varies == ROW:
            return self._product(self._terms(a, centred), self._row_terms(1 / b, False))
        return self._terms_by_cases(node, centred)

    def _row_terms(self, node: Node, centred: bool) -> Terms:
        graph = self.graph
        if centred and self.table.is_finite(node) and not self.table.is_flag(node):
            return {
                (self.unit._replace(factors=(node,)), None): graph.one,
                (self.unit, None): self.centre(node),
            }
        if centred and not self.table.is_finite(node):  # a mask may yet leave those rows out
            return {(Column(graph.true, node), None): graph.one}
        a, b = node.args if node.op == "multiply" else (graph.one, node)
        if a.op == "number" or b.op == "number":  # a flag is a mask, which other columns may share
            flag, value = (a, b) if a.op == "number" else (b, a)
            if self.table.is_finite(value):
                return self._product(self._terms(flag, False), self._terms(value, False))
        return {(Column(graph.true, node), None): graph.one}

    def _deviation_terms(self, value: Node, mean: Node) -> Terms | None:
        """`value - mean`, if that is a mean of this very value: then the centre cancels exactly."""
        if value.varies != ROW or mean.op != "divide" or not all(arg in self._origins for arg in mean.args):
            return None
        (summed, mask), (weight, weight_mask) = (self._origins[arg] for arg in mean.args)
        if mask is not weight_mask or summed is not value * weight:
            return None
        terms = self._row_terms(value, True)
        if (self.unit, None) not in terms:
            return None
        offset = self.sum((value + -self.centre(value)) * weight, mask) / mean.args[1]
        return {**terms, (self.unit, None): -offset}

    def _flag_terms(self, flag: Node) -> Terms:
        graph = self.graph
        if not flag.varies & PER_ROW:
            return self._terms(graph.number(flag), False)
        if flag.varies == ROW:
            return {(Column(flag, graph.one), None): graph.one}
        if flag.op == "logical_and":
            return self._product(*map(self._flag_terms, flag.args))
        if flag.op == "equal" and {"labels" if x.op == "labels" else x.varies for x in flag.args} == {
            "labels",
            ROW,
        }:
            return {(self.unit, flag): graph.one}
        return self._terms_by_cases(flag, False)

    def _choice_terms(self, node: Node, centred: bool) -> Terms:
        graph = self.graph
        condition, if_true, if_false = node.args
        if not condition.varies & PER_ROW:
            a, b = self._terms(if_true, centred), self._terms(if_false, centred)
            return {key: graph.where(condition, a.get(key, 0), b.get(key, 0)) for key in a | b}
        terms: Terms = {}
        for flag, value in ((condition, if_true), (~condition, if_false)):
            if value is not graph.zero:
                terms = _added(terms, self._product(self._flag_terms(flag), self._terms(value, centred)))
        return terms

    def _terms_by_cases(self, node: Node, centred: bool) -> Terms:
        """Separate row values from a group's figures by going through the few values that one of them takes."""
        graph = self.graph
        if node.varies & LABEL:
            raise NeedsUnrolling
        mixed = reachable([node], lambda step: step.varies & ROW and step.varies != ROW)
        parts = [arg for step in mixed for arg in step.args if arg.varies and arg not in mixed]
        for part in parts:
            test = None if part.varies == ROW else deciding_test(part)
            if test is not None:
                a, b = (graph.substitute([node], {test: flag})[0] for flag in (graph.true, graph.false))
                return self._terms(graph.where(test, graph.number(a), graph.number(b)), centred)
        for part in parts:
            number = graph.number(part)
            levels = (
                part.varies == ROW and self.table.is_whole(number) and self.table.distinct(number, MOST_CASES)
            )
            if levels:
                terms: Terms = {}
                for level in levels:
                    known = graph.constant(bool(level) if part.is_bool else level)
                    case = self._terms(graph.substitute([node], {part: known})[0], centred)
                    terms = _added(
                        terms, self._product(self._flag_terms(graph.apply("equal", number, level)), case)
                    )
                return terms
        raise Untraceable(f"it takes `{node.op}` of each row together with a figure of the row's group")

    def _product(self, first: Terms, second: Terms) -> Terms:
        if len(first) * len(second) > MOST_TERMS:
            raise Untraceable("it multiplies out to too many sums")
        product: Terms = {}
        for (a, a_test), a_coefficient in first.items():
            for (b, b_test), b_coefficient in second.items():
                if a_test and b_test and a_test is not b_test:
                    raise NeedsUnrolling
                factors = tuple(sorted(a.factors + b.factors, key=lambda factor: factor.index))
                key = Column(a.mask & b.mask, a.value * b.value, factors), a_test or b_test
                coefficient = a_coefficient * b_coefficient
                product[key] = product[key] + coefficient if key in product else coefficient
        return product


def deciding_test(node: Node) -> Node | None:
    """A condition on which `node` depends, if it only ever chooses among constants."""
    steps = reachable([node], lambda step: step.varies and not step.is_bool)
    if any(not step.args or step.detail for step in steps):
        return None
    return node if node.is_bool else next((x for step in steps[::-1] for x in step.args if x.is_bool), None)


def _scaled(terms: Terms, factor: Node) -> Terms:
    return {key: coefficient * factor for key, coefficient in terms.items()}


def _added(first: Terms, second: Terms) -> Terms:
    total = dict(first)
    for key, coefficient in second.items():
        if key not in total:
            total[key] = coefficient
        elif total[key].op == "centre" and coefficient is -total[key]:
            del total[key]
        else:
            total[key] += coefficient
    return total
