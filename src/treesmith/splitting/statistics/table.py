"""Lay a compiled metric's Program out for the kernels."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from treesmith.compiler.codegen.cuts import wide_code
from treesmith.compiler.program import EMPTY_PROGRAM, N_SUMMARIES, Program
from treesmith.splitting.state import CACHED_ROWS, Metric

MAX_PATTERNS = 256


def new_metric(program: Program | None, y: np.ndarray, is_regression: bool, is_symmetric: bool) -> Metric:
    program = program or EMPTY_PROGRAM
    n_columns, ranges = len(program.columns), _whole_ranges(program)
    readers = [program.delta, program.audit, program.answer or program.delta]
    patterns, pattern_values, pattern_labels = _patterns(program, ranges if len(y) > CACHED_ROWS else None)
    return Metric(
        values=_in_pairs(program.columns, len(y)),
        factors=program.factors,
        variables=program.variables,
        labels=program.labels,
        y=np.ascontiguousarray(y, np.float64),
        patterns=patterns,
        pattern_values=pattern_values,
        pattern_labels=pattern_labels,
        n_columns=n_columns,
        n_labels=program.n_labels,
        label_column=program.label_column,
        n_slots=n_columns + N_SUMMARIES + program.n_labels,
        delta=program.delta.address,
        audit=program.audit.address,
        guide=program.guide.address,
        answer=readers[2].address,
        delta_columns=max(formula.n_columns for formula in readers),
        delta_labels=readers[0].label_use | readers[1].label_use | readers[2].label_use,
        guide_columns=program.guide.n_columns,
        guide_labels=program.guide.label_use,
        constants=program.constants,
        x_log_x=_x_log_x(),
        is_symmetric=is_symmetric,
        is_regression=is_regression,
        is_wide=False,
        largest_whole=max(max(high, -low, 1.0) for low, high in ranges) if ranges else np.inf,
    )


def widened(metric: Metric) -> Metric:
    """The same metric with each sum in two parts. The low parts start at 0, and are filled at each node."""
    columns = [(metric.values.imag if k % 2 else metric.values.real)[k // 2] for k in range(metric.n_columns)]
    factors = np.repeat(metric.factors, 2, axis=0)
    factors[1::2] = -1
    changes = {"values": np.array(columns, np.complex128), "factors": factors, "is_wide": True}
    changes |= {"n_slots": 2 * metric.n_slots - N_SUMMARIES, "largest_whole": np.inf}
    for name in ("n_columns", "label_column", "delta_columns", "guide_columns"):
        changes[name] = 2 * getattr(metric, name)
    for name in ("delta", "audit", "guide", "answer"):
        changes[name] = wide_code(getattr(metric, name))
    return Metric(**vars(metric) | changes)


def are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind in "biu" or bool((np.rint(values) == values).all())


def _in_pairs(columns: Sequence[np.ndarray], length: int) -> np.ndarray:
    pairs = np.zeros(((len(columns) + 1) // 2, length), np.complex128)
    for k, column in enumerate(columns):
        (pairs.imag if k % 2 else pairs.real)[k // 2] = column
    return pairs


def _whole_ranges(program: Program) -> list[tuple[float, float]] | None:
    """Each column's least and greatest value, if every row adds only whole numbers."""
    distinct = [column[:1] if column.strides == (0,) else column for column in program.columns]
    if len(program.variables) or not all(map(are_whole, distinct)):
        return None
    return [(float(column.min()), float(column.max())) for column in distinct]


def _patterns(program: Program, ranges: list[tuple[float, float]] | None) -> tuple[np.ndarray, ...]:
    """Where rows can differ in only a few ways, as in a class: each row's way, and what each way adds."""
    sizes = [int(high - low) + 1 for low, high in ranges or ()] + [max(program.n_labels, 1)]
    if not ranges or math.prod(sizes) > MAX_PATTERNS:
        return np.empty(0, np.uint8), _in_pairs([], 0), np.empty(0, np.int32)
    lows, patterns = [low for low, _ in ranges], np.zeros(len(program.columns[0]), np.uint8)
    for column, low, size in zip([*program.columns, program.labels], [*lows, 0], sizes, strict=True):
        if size > 1:
            patterns *= np.uint8(size % MAX_PATTERNS)  # where that wraps, the patterns are all still 0
            patterns += (column - low if low else column).astype(np.uint8)
    *digits, labels = np.unravel_index(np.arange(math.prod(sizes)), sizes)
    values = [digit + low for digit, low in zip(digits, lows, strict=True)]
    return patterns, _in_pairs(values, len(labels)), labels.astype(np.int32)


@cache
def _x_log_x() -> np.ndarray:
    x = np.arange(2.0**17)
    return x * np.log(np.maximum(x, 1))
