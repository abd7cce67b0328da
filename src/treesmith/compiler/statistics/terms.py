"""Writes a per-row expression as a sum of terms, each a statistic of the group times a fixed column."""

from collections.abc import Callable

from treesmith.compiler.ir.graph import (
    CLASS,
    PER_ROW,
    ROW,
    Expr,
    NeedsUnrolling,
    Untraceable,
    is_mixed,
    reachable,
)
from treesmith.compiler.ir.operations import COMPARISONS
from treesmith.compiler.statistics.columns import MetricTable, SumColumn, centre_of

MAX_CASES = 8  # a row value with so few levels may meet a statistic in any operation, one level at a time
MAX_COMPARED_LEVELS = 64
MAX_PRODUCT_TERMS = 2000
_FACTORED = ("multiply", "divide", "add", "subtract", "negative", "absolute", "sqrt", "power")
_LINEAR_IN = {"negative": (0,), "divide": (0,), "multiply": (0, 1), "where": (1, 2)}  # these arguments

# Where an expression stands. A sum that is multiplied by another row value, as in a variance, would cancel
# unless its parts are centred.
ALONE, IN_PRODUCT, CENTRED = 0, 1, 2

# {(column, test): coefficient}. A column with a test, `source == label`, counts only for its row's class.
ColumnTerms = dict[tuple[SumColumn, Expr | None], Expr]


class TermFactoriser:
    """`sum_of(value, mask)` sums over rows, and `origins` gives the value and the mask of each such sum."""

    def __init__(
        self, table: MetricTable, sum_of: Callable[[Expr, Expr], Expr], origins: dict[Expr, tuple[Expr, Expr]]
    ) -> None:
        self.table = table
        self.graph = table.graph
        self.unit = table.unit
        self._sum_of = sum_of
        self._origins = origins

    def terms(self, expr: Expr, place: int) -> ColumnTerms:
        graph = self.graph
        if not expr.varies & PER_ROW:
            return {} if expr is graph.zero else {(self.unit, None): graph.number(expr)}
        if expr.is_bool:
            return self._flag_terms(expr)
        if expr.op == "number":
            return self._flag_terms(expr.args[0])
        if expr.op == "where" and (expr.varies != ROW or expr.args[2] is graph.zero):
            return self._choice_terms(expr, place)
        if expr.varies == ROW:
            return self._row_terms(expr, place)
        a, b = expr.args[0], expr.args[-1]
        if expr.op in ("add", "subtract"):
            deviation = self._deviation_terms(a, b) if expr.op == "subtract" else None
            sign = graph.one if expr.op == "add" else graph.constant(-1)
            is_centring = any(x.op == "negative" and x.args[0].op == "centre" for x in (a, b))
            place = CENTRED if place or is_centring else ALONE
            return deviation or _added(self.terms(a, place), _scaled(self.terms(b, place), sign))
        if expr.op == "negative":
            return _scaled(self.terms(a, place), graph.constant(-1))
        if expr.op == "multiply":
            place = place or (IN_PRODUCT if a.varies & PER_ROW and b.varies & PER_ROW else ALONE)
            return self._product(self.terms(a, place), self.terms(b, place))
        if expr.op == "divide" and not b.varies & PER_ROW:
            return {key: coefficient / b for key, coefficient in self.terms(a, place).items()}
        return self._factored_terms(expr, place) or self._terms_by_cases(expr, place)

    def _factored_terms(self, expr: Expr, place: int) -> ColumnTerms | None:
        """A logarithm, power or divisor of a row value times a statistic splits in two, as log(y / mean)."""
        graph = self.graph
        if expr.op != "divide" and (parts := factors_of(expr)):
            return _scaled(self.terms(parts[0], ALONE), parts[1])
        parts = factors_of(expr.args[-1 if expr.op == "divide" else 0])
        if parts is None:
            return None
        row, statistic = parts
        if expr.op == "divide":
            inverse = {key: c / statistic for key, c in self._row_terms(1 / row, ALONE).items()}
            return self._product(self.terms(expr.args[0], place), inverse)
        if expr.op in ("log", "log2", "log10"):
            return _added(*(self.terms(graph.apply(expr.op, part), ALONE) for part in parts))
        return None

    def _row_terms(self, expr: Expr, place: int) -> ColumnTerms:
        graph = self.graph
        if place == CENTRED and self.table.is_finite(expr) and not self.table.is_flag(expr):
            deviation = self.unit._replace(factors=(expr,))
            return {(deviation, None): graph.one, (self.unit, None): centre_of(expr)}
        if place == CENTRED and (filled := self.table.without_gaps(expr)) is not None:
            # The second term is 0 on the rows that have a value, so it drops out of a sum over only those.
            gaps = SumColumn(graph.true, graph.where(expr.is_number(), 0, expr))
            return {**self._row_terms(filled, CENTRED), (gaps, None): graph.one}
        a, b = expr.args if expr.op == "multiply" else (graph.one, expr)
        if a.op == "number" or b.op == "number":  # a flag is a mask, which other columns may share
            flag, value = (a, b) if a.op == "number" else (b, a)
            if self.table.is_finite(value):
                return self._product(self.terms(flag, ALONE), self.terms(value, ALONE))
        return {(SumColumn(graph.true, expr), None): graph.one}

    def _deviation_terms(self, value: Expr, mean: Expr) -> ColumnTerms | None:
        """`value - mean`, if that is a mean of this very value: then the centre cancels exactly."""
        if value.varies != ROW or mean.op != "divide" or not all(arg in self._origins for arg in mean.args):
            return None
        (summed, mask), (weight, weight_mask) = (self._origins[arg] for arg in mean.args)
        if mask is not weight_mask or summed is not value * weight:
            return None
        terms = self._row_terms(value, CENTRED)
        if (self.unit, None) not in terms:
            return None
        offset = self._sum_of((value + -terms[self.unit, None]) * weight, mask) / mean.args[1]
        return {**terms, (self.unit, None): -offset}

    def _flag_terms(self, flag: Expr) -> ColumnTerms:
        graph = self.graph
        if not flag.varies & PER_ROW:
            return self.terms(graph.number(flag), ALONE)
        if flag.varies == ROW:
            return {(SumColumn(flag, graph.one), None): graph.one}
        if flag.op == "logical_and":
            return self._product(*map(self._flag_terms, flag.args))
        if flag.op in COMPARISONS and flag.args[1] is graph.zero and (parts := factors_of(flag.args[0])):
            row, statistic = parts  # only the sign of the row's factor matters
            if self.table.limits(row)[0] > 0:
                return self._flag_terms(graph.apply(flag.op, statistic, 0))
        kinds = {"labels" if arg.op == "labels" else arg.varies for arg in flag.args}
        if flag.op == "equal" and kinds == {"labels", ROW}:
            return {(self.unit, flag): graph.one}
        return self._terms_by_cases(flag, ALONE)

    def _choice_terms(self, expr: Expr, place: int) -> ColumnTerms:
        graph = self.graph
        condition, if_true, if_false = expr.args
        if not condition.varies & PER_ROW:
            a, b = self.terms(if_true, place), self.terms(if_false, place)
            return {key: graph.where(condition, a.get(key, 0), b.get(key, 0)) for key in a | b}
        terms: ColumnTerms = {}
        for flag, value in ((condition, if_true), (~condition, if_false)):
            if value is not graph.zero:
                terms = _added(terms, self._product(self._flag_terms(flag), self.terms(value, place)))
        return terms

    def _terms_by_cases(self, expr: Expr, place: int) -> ColumnTerms:
        """Separate row values from a group's statistics by listing the few values that one of them takes."""
        graph = self.graph
        if expr.varies & CLASS:
            raise NeedsUnrolling
        mixed = reachable([expr], lambda step: step.varies & ROW and step.varies != ROW)
        parts = [arg for step in mixed for arg in step.args if arg.varies and arg not in mixed]
        most = MAX_COMPARED_LEVELS if expr.op in ("equal", "not_equal") else MAX_CASES
        for part in parts:
            number = graph.number(part)
            levels = part.varies == ROW and self.table.is_whole(number) and self.table.distinct(number, most)
            if levels:
                terms: ColumnTerms = {}
                for level in levels:
                    known = graph.constant(bool(level) if part.is_bool else level)
                    case = self.terms(graph.substitute([expr], {part: known})[0], place)
                    is_level = self._flag_terms(graph.apply("equal", number, level))
                    terms = _added(terms, self._product(is_level, case))
                return terms
        for part in parts:
            test = None if part.varies == ROW else deciding_test(part)
            if test is not None:
                a, b = (graph.substitute([expr], {test: flag})[0] for flag in (graph.true, graph.false))
                return self.terms(graph.where(test, graph.number(a), graph.number(b)), place)
        raise Untraceable(f"it takes `{expr.op}` of each row together with a statistic of the row's group")

    def _product(self, first: ColumnTerms, second: ColumnTerms) -> ColumnTerms:
        if len(first) * len(second) > MAX_PRODUCT_TERMS:
            raise Untraceable("it multiplies out to too many sums")
        product: ColumnTerms = {}
        for (a, a_test), a_coefficient in first.items():
            for (b, b_test), b_coefficient in second.items():
                if a_test and b_test and a_test is not b_test:
                    raise NeedsUnrolling
                factors = tuple(sorted(a.factors + b.factors, key=lambda factor: factor.index))
                key = SumColumn(a.mask & b.mask, a.value * b.value, factors), a_test or b_test
                coefficient = a_coefficient * b_coefficient
                product[key] = product[key] + coefficient if key in product else coefficient
        return product


def deciding_test(expr: Expr) -> Expr | None:
    """A condition on which `expr` depends, if it only ever chooses among constants."""
    steps = reachable([expr], lambda step: step.varies and not step.is_bool)
    if any(not step.args or step.detail for step in steps):
        return None
    return expr if expr.is_bool else next((x for step in steps[::-1] for x in step.args if x.is_bool), None)


def factors_of(expr: Expr) -> tuple[Expr, Expr] | None:
    """`expr` as a row value times a statistic of the group, if it is such a product."""
    graph = expr.graph
    if expr.varies == ROW or not expr.varies & PER_ROW:
        return (expr, graph.one) if expr.varies == ROW else (graph.one, expr)
    if expr.op == "exp" and (addends := _offset_parts(expr.args[0])):
        return graph.apply("exp", addends[0]), graph.apply("exp", addends[1])
    if expr.op not in _FACTORED or not (a := factors_of(expr.args[0])):
        return None
    if expr.op == "negative":
        return a[0], -a[1]
    if expr.op in ("absolute", "sqrt") or (expr.op == "power" and not expr.args[1].varies):
        return graph.apply(expr.op, a[0], *expr.args[1:]), graph.apply(expr.op, a[1], *expr.args[1:])
    if expr.op == "power" or not (b := factors_of(expr.args[1])):
        return None
    if expr.op in ("multiply", "divide"):
        return graph.apply(expr.op, a[0], b[0]), graph.apply(expr.op, a[1], b[1])
    return (a[0], graph.apply(expr.op, a[1], b[1])) if a[0] is b[0] else None  # as in n - n * p


def has_squares(expr: Expr) -> bool:
    """Whether it multiplies two values such as `y - mean`, which gives sums that cancel."""
    products = (step for step in reachable([expr], is_mixed) if step.op == "multiply")
    return any(all(map(is_mixed, step.args)) for step in products)


def addends_of(expr: Expr) -> list[Expr]:
    """Parts that add up to a value that mixes rows and statistics. A mask or a factor goes with each."""
    graph, args = expr.graph, expr.args
    mixed = [i for i, arg in enumerate(args) if is_mixed(arg)]
    if not is_mixed(expr):
        return [expr]
    if expr.op in ("add", "subtract"):
        return [args[0], args[1] if expr.op == "add" else -args[1]]
    if expr.op == "where" and graph.zero not in args[1:]:
        return [graph.where(args[0], args[1], 0), graph.where(args[0], 0, args[2])]
    if len(mixed) != 1 or (i := mixed[0]) not in _LINEAR_IN.get(expr.op, ()):
        return [expr]
    return [graph.apply(expr.op, *args[:i], part, *args[i + 1 :]) for part in addends_of(args[i])]


def _offset_parts(expr: Expr) -> tuple[Expr, Expr] | None:
    """`expr` as a logarithm of a row value plus a statistic, as in a model with an offset."""
    if expr.op != "add":
        return None
    row, statistic = sorted(expr.args, key=lambda arg: arg.varies != ROW)
    return (
        (row, statistic) if row.varies == ROW and row.op == "log" and not statistic.varies & PER_ROW else None
    )


def _scaled(terms: ColumnTerms, factor: Expr) -> ColumnTerms:
    return {key: coefficient * factor for key, coefficient in terms.items()}


def _added(first: ColumnTerms, second: ColumnTerms) -> ColumnTerms:
    total = dict(first)
    for key, coefficient in second.items():
        if key not in total:
            total[key] = coefficient
        elif total[key].op == "centre" and coefficient is -total[key]:
            del total[key]
        else:
            total[key] += coefficient
    return total
