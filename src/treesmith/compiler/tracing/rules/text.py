"""Comparisons of text and of dates, for which a traced array holds codes."""

from datetime import date
from functools import reduce
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, ROW, Expr, Untraceable
from treesmith.compiler.ir.operations import COMPARISONS
from treesmith.compiler.tracing.broadcasting import elementwise
from treesmith.compiler.tracing.dtypes import type_of
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import Traced, as_array
from treesmith.data.named_columns import MISSING_TEXT, TEXT

_ORDERINGS = COMPARISONS - {"equal", "not_equal"}


def compare_text(name: str, tracer: Tracer, *operands: Any) -> Any:
    traced = [x for x in operands if isinstance(x, Traced)]
    if name in _ORDERINGS and traced and all(isinstance(_example_of(tracer, x), date) for x in traced):
        return _compare_dates(name, tracer, operands)
    if name not in ("equal", "not_equal") or any(type_of(x) is not TEXT for x in operands):
        raise Untraceable(f"it takes `{name}` of text or dates")
    is_of_text = all(isinstance(_example_of(tracer, x), str | None) for x in traced)
    if not is_of_text and any(isinstance(x, str) for x in operands):
        raise Untraceable("it compares dates or bins with text")

    def compare(a: Expr, b: Expr) -> Expr:
        is_same = tracer.graph.apply("equal", a, b)
        if a.varies and b.varies and CLASS not in (a.varies, b.varies):  # a missing value equals nothing
            is_same &= tracer.graph.apply("not_equal", a, MISSING_TEXT)
        return is_same if name == "equal" else ~is_same

    return elementwise(tracer, compare, *operands)


def _example_of(tracer: Tracer, value: Traced) -> Any:
    """One of the values that the codes stand for, which shows their kind; or None."""
    cell = as_array(tracer, value).cells.flat[0]
    if type_of(value) is not TEXT or cell.varies not in (0, ROW):
        return None
    code = tracer.table.limits(cell)[1]
    return None if code == MISSING_TEXT else tracer.texts[int(code)]


def _compare_dates(name: str, tracer: Tracer, operands: tuple) -> Any:
    """The table's dates have codes in their own order. Any other date gets a number between two of those."""
    graph = tracer.graph
    codes = np.flatnonzero([isinstance(text, date) for text in tracer.texts])
    dates = np.array([tracer.texts[code] for code in codes], "datetime64[us]")
    constants = [x for x in operands if not isinstance(x, Traced)]
    are_dates = all(
        isinstance(x, str | date | np.datetime64) and not getattr(x, "tzinfo", None) for x in constants
    )
    if not are_dates or (dates[1:] <= dates[:-1]).any():
        raise Untraceable(f"this use of `{name}` on dates is not compiled")

    def code_of(value: Any) -> float:
        moment = np.datetime64(value, "us")
        place = int(np.searchsorted(dates, moment))
        if place == len(dates):
            return float(codes[-1] + 0.5)
        return float(codes[place] if dates[place] == moment else codes[place] - 0.5)

    def compare(*pair: Expr) -> Expr:
        are_known = (graph.apply("not_equal", code, MISSING_TEXT) for code in pair)
        return reduce(Expr.__and__, are_known, graph.apply(name, *pair))

    return elementwise(tracer, compare, *(x if isinstance(x, Traced) else code_of(x) for x in operands))
