"""Separates a per-row expression into figures of the group times fixed columns."""

from typing import TYPE_CHECKING

from treesmith.compiler.ir.graph import LABEL, PER_ROW, ROW, NeedsUnrolling, Node, Untraceable, reachable
from treesmith.compiler.statistics.columns import Column

if TYPE_CHECKING:
    from treesmith.compiler.statistics.sums import Summer

MAX_CASES = 8  # a row value with so few levels may meet a group's figure in any operation, level by level
MAX_COMPARED_LEVELS = 64
MAX_TERMS = 2000

# A sum that is multiplied by another row value, as in a variance, would cancel unless its parts are centred.
ALONE, IN_PRODUCT, CENTRED = 0, 1, 2

# A row's value is the sum of coefficient * column. A column may count for one label only: that of its row,
# by the test `source == label` that comes with it.
Terms = dict[tuple[Column, Node | None], Node]


class Separator:
    def __init__(self, summer: "Summer") -> None:
        self.summer, self.table, self.graph, self.unit = summer, summer.table, summer.graph, summer.unit

    def terms(self, node: Node, place: int) -> Terms:

        graph = self.graph
        if not node.varies & PER_ROW:
            return {} if node is graph.zero else {(self.unit, None): graph.number(node)}
        if node.is_bool:
            return self._flag_terms(node)
        if node.op == "number":
            return self._flag_terms(node.args[0])
        if node.op == "where" and (node.varies != ROW or node.args[2] is graph.zero):
            return self._choice_terms(node, place)
        if node.varies == ROW:
            return self._row_terms(node, place)
        a, b = node.args[0], node.args[-1]
        if node.op in ("add", "subtract"):
            deviation = self._deviation_terms(a, b) if node.op == "subtract" else None
            sign = graph.one if node.op == "add" else graph.constant(-1)
            is_centring = any(x.op == "negative" and x.args[0].op == "centre" for x in (a, b))
            place = CENTRED if place or is_centring else ALONE
            return deviation or _added(self.terms(a, place), _scaled(self.terms(b, place), sign))
        if node.op == "negative":
            return _scaled(self.terms(a, place), graph.constant(-1))
        if node.op == "multiply":
            place = place or (IN_PRODUCT if a.varies & PER_ROW and b.varies & PER_ROW else ALONE)
            return self._product(self.terms(a, place), self.terms(b, place))
        if node.op == "divide" and not b.varies & PER_ROW:
            return {key: coefficient / b for key, coefficient in self.terms(a, place).items()}
        return self._factored_terms(node, place) or self._terms_by_cases(node, place)

    def _factored_terms(self, node: Node, place: int) -> Terms | None:
        """A logarithm, power or divisor of a row value times a figure splits in two, as log(y / mean)."""
        graph = self.graph
        parts = _factors(node.args[-1 if node.op == "divide" else 0])
        if parts is None:
            return None
        row, figure = parts
        if node.op == "divide":
            inverse = {key: c / figure for key, c in self._row_terms(1 / row, ALONE).items()}
            return self._product(self.terms(node.args[0], place), inverse)
        if node.op in ("log", "log2", "log10"):
            return _added(*(self.terms(graph.apply(node.op, part), ALONE) for part in parts))
        if node.op in ("absolute", "sqrt") or (node.op == "power" and not node.args[1].varies):
            row, figure = (graph.apply(node.op, part, *node.args[1:]) for part in parts)
            return _scaled(self.terms(row, ALONE), figure)
        return None

    def _row_terms(self, node: Node, place: int) -> Terms:
        graph = self.graph
        if place == CENTRED and self.table.is_finite(node) and not self.table.is_flag(node):
            return {
                (self.unit._replace(factors=(node,)), None): graph.one,
                (self.unit, None): self.summer.centre(node),
            }
        a, b = node.args if node.op == "multiply" else (graph.one, node)
        if a.op == "number" or b.op == "number":  # a flag is a mask, which other columns may share
            flag, value = (a, b) if a.op == "number" else (b, a)
            if self.table.is_finite(value):
                return self._product(self.terms(flag, ALONE), self.terms(value, ALONE))
        return {(Column(graph.true, node), None): graph.one}

    def _deviation_terms(self, value: Node, mean: Node) -> Terms | None:
        """`value - mean`, if that is a mean of this very value: then the centre cancels exactly."""
        if (
            value.varies != ROW
            or mean.op != "divide"
            or not all(arg in self.summer.origins for arg in mean.args)
        ):
            return None
        (summed, mask), (weight, weight_mask) = (self.summer.origins[arg] for arg in mean.args)
        if mask is not weight_mask or summed is not value * weight:
            return None
        terms = self._row_terms(value, CENTRED)
        if (self.unit, None) not in terms:
            return None
        offset = self.summer.sum((value + -self.summer.centre(value)) * weight, mask) / mean.args[1]
        return {**terms, (self.unit, None): -offset}

    def _flag_terms(self, flag: Node) -> Terms:
        graph = self.graph
        if not flag.varies & PER_ROW:
            return self.terms(graph.number(flag), ALONE)
        if flag.varies == ROW:
            return {(Column(flag, graph.one), None): graph.one}
        if flag.op == "logical_and":
            return self._product(*map(self._flag_terms, flag.args))
        if flag.op == "equal" and {"labels" if x.op == "labels" else x.varies for x in flag.args} == {
            "labels",
            ROW,
        }:
            return {(self.unit, flag): graph.one}
        return self._terms_by_cases(flag, ALONE)

    def _choice_terms(self, node: Node, place: int) -> Terms:
        graph = self.graph
        condition, if_true, if_false = node.args
        if not condition.varies & PER_ROW:
            a, b = self.terms(if_true, place), self.terms(if_false, place)
            return {key: graph.where(condition, a.get(key, 0), b.get(key, 0)) for key in a | b}
        terms: Terms = {}
        for flag, value in ((condition, if_true), (~condition, if_false)):
            if value is not graph.zero:
                terms = _added(terms, self._product(self._flag_terms(flag), self.terms(value, place)))
        return terms

    def _terms_by_cases(self, node: Node, place: int) -> Terms:
        """Separate row values from a group's figures by listing the few values that one of them takes."""
        graph = self.graph
        if node.varies & LABEL:
            raise NeedsUnrolling
        mixed = reachable([node], lambda step: step.varies & ROW and step.varies != ROW)
        parts = [arg for step in mixed for arg in step.args if arg.varies and arg not in mixed]
        most = MAX_COMPARED_LEVELS if node.op in ("equal", "not_equal") else MAX_CASES
        for part in parts:
            number = graph.number(part)
            levels = part.varies == ROW and self.table.is_whole(number) and self.table.distinct(number, most)
            if levels:
                terms: Terms = {}
                for level in levels:
                    known = graph.constant(bool(level) if part.is_bool else level)
                    case = self.terms(graph.substitute([node], {part: known})[0], place)
                    terms = _added(
                        terms, self._product(self._flag_terms(graph.apply("equal", number, level)), case)
                    )
                return terms
        for part in parts:
            test = None if part.varies == ROW else deciding_test(part)
            if test is not None:
                a, b = (graph.substitute([node], {test: flag})[0] for flag in (graph.true, graph.false))
                return self.terms(graph.where(test, graph.number(a), graph.number(b)), place)
        raise Untraceable(f"it takes `{node.op}` of each row together with a figure of the row's group")

    def _product(self, first: Terms, second: Terms) -> Terms:
        if len(first) * len(second) > MAX_TERMS:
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


def _factors(node: Node) -> tuple[Node, Node] | None:
    """`node` as a row value times a figure of the group, if it is such a product."""
    graph = node.graph
    if node.varies == ROW or not node.varies & PER_ROW:
        return (node, graph.one) if node.varies == ROW else (graph.one, node)
    if node.op in ("multiply", "divide") and (a := _factors(node.args[0])) and (b := _factors(node.args[1])):
        return graph.apply(node.op, a[0], b[0]), graph.apply(node.op, a[1], b[1])
    return None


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
