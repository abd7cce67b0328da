"""Turn a compiler's `Program` into the form that the kernels read."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from treesmith.compiler.arrangement import NO_ROWS
from treesmith.compiler.program import NO_FORMULA, Formula, Passes, Program, Quantiles
from treesmith.splitting.records import CACHED_ROWS
from treesmith.splitting.state import PackedPasses, PackedProgram

MAX_PATTERNS = 256


def pack_program(
    program: Program, y: np.ndarray, is_regression: bool, is_symmetric: bool, is_wide: bool
) -> PackedProgram:
    """If `is_wide`, each sum has two parts. The low parts start at 0, and are filled at each node."""
    formulas = {
        "delta": program.delta,
        "error_bound": program.error_bound,
        "prediction": program.prediction or program.delta,
    }
    readers = list(formulas.values())
    formulas["tie_break"] = program.tie_break
    if is_wide:
        layout = program.layout.widened()
        values = np.array(program.columns, np.complex128)
        factors = np.repeat(program.factors, 2, axis=0)
        factors[1::2] = -1
        ranges = []
    else:
        layout = program.layout
        values = _in_pairs(program.columns, len(y))
        factors = program.factors
        ranges = _whole_ranges(program)
    delta_columns = layout.n_parts * max(formula.n_columns for formula in readers)
    is_whole = len(ranges) == layout.n_columns and not len(program.variables)
    patterns, pattern_values, pattern_classes = _patterns(
        program, ranges if is_whole and len(y) > CACHED_ROWS and not program.passes else None
    )
    return PackedProgram(
        layout=layout,
        values=values,
        factors=factors,
        variables=program.variables,
        classes=program.class_codes,
        y=np.ascontiguousarray(y, np.float64),
        patterns=patterns,
        pattern_values=pattern_values,
        pattern_classes=pattern_classes,
        delta_columns=delta_columns,
        delta_class_use=readers[0].class_use | readers[1].class_use | readers[2].class_use,
        tie_break_columns=layout.n_parts * program.tie_break.n_columns,
        tie_break_class_use=program.tie_break.class_use,
        constants=program.constants,
        passes=_pack_passes(program.passes, is_wide) if program.passes else _NO_PASSES,
        x_log_x=_x_log_x(),
        is_symmetric=is_symmetric,
        is_regression=is_regression,
        is_wide=is_wide,
        largest_whole=_largest(ranges, layout.n_columns) if is_whole else np.inf,
        largest_of_delta=_largest(ranges, min(delta_columns + delta_columns % 2, layout.n_columns)),
        **{name: _address(formula, is_wide) for name, formula in formulas.items()},
    )


def _address(formula: Formula | None, is_wide: bool) -> int:
    return 0 if formula is None else formula.wide_address() if is_wide else formula.address


def _pack_passes(passes: Passes, is_wide: bool) -> PackedPasses:
    quantiles = passes.quantiles or _NO_QUANTILES
    fields = passes._asdict() | quantiles._asdict()
    columns = fields.pop("columns")
    if is_wide:
        fields["band_slots"] = np.repeat(2 * columns, 2, axis=1)
        fields["band_slots"][:, 1::2] += 1
    else:
        fields["band_slots"] = np.pad(columns, [(0, 0), (0, columns.shape[1] % 2)])
    return PackedPasses(
        **fields | {name: _address(fields[name], is_wide) for name in ("of_node", "of_cuts", "places")}
    )


_NO_QUANTILES = Quantiles(
    np.empty((0, 3), np.int32), np.empty((0, 2), np.int32), np.empty((0, 4), np.int32), NO_FORMULA
)
_NO_PASSES = _pack_passes(Passes(NO_ROWS, False, NO_FORMULA, None, 0, 0, None), is_wide=False)


def slot_values(pairs: np.ndarray, slot: int) -> np.ndarray:
    """A view of one slot's values in a `PairTable`."""
    return (pairs.imag if slot % 2 else pairs.real)[slot // 2]


def are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind in "biu" or bool((np.rint(values) == values).all())


def _in_pairs(columns: Sequence[np.ndarray], length: int) -> np.ndarray:
    pairs = np.zeros(((len(columns) + 1) // 2, length), np.complex128)
    for slot, column in enumerate(columns):
        slot_values(pairs, slot)[:] = column
    return pairs


def _whole_ranges(program: Program) -> list[tuple[float, float]]:
    """The least and greatest value of each column, up to the first to which some row may add a fraction."""
    ranges = []
    for column, factors in zip(program.columns, program.factors.tolist(), strict=True):
        distinct = column[:1] if column.strides == (0,) else column
        if max(factors, default=-1) >= 0 or not are_whole(distinct):
            break
        ranges.append((float(distinct.min()), float(distinct.max())))
    return ranges


def _largest(ranges: list[tuple[float, float]], n_columns: int) -> float:
    """The largest magnitude in the first so many columns; infinity unless they are all whole."""
    if not 0 < n_columns <= len(ranges):
        return np.inf
    return max(max(high, -low, 1.0) for low, high in ranges[:n_columns])


def _patterns(program: Program, ranges: list[tuple[float, float]] | None) -> tuple[np.ndarray, ...]:
    """Number the combinations of the columns' values and the class, if they are few, as for Gini.

    Returns each row's pattern, and each pattern's values and class.
    """
    sizes = [int(high - low) + 1 for low, high in ranges or ()] + [max(program.layout.n_classes, 1)]
    if not ranges or math.prod(sizes) > MAX_PATTERNS:
        return np.empty(0, np.uint8), _in_pairs([], 0), np.empty(0, np.int32)
    lows = [low for low, _ in ranges]
    patterns = np.zeros(len(program.columns[0]), np.uint8)
    for column, low, size in zip([*program.columns, program.class_codes], [*lows, 0], sizes, strict=True):
        if size > 1:
            patterns *= np.uint8(size % MAX_PATTERNS)  # where that wraps, the patterns are all still 0
            patterns += (column - low if low else column).astype(np.uint8)
    *digits, classes = np.unravel_index(np.arange(math.prod(sizes)), sizes)
    values = [digit + low for digit, low in zip(digits, lows, strict=True)]
    return patterns, _in_pairs(values, len(classes)), classes.astype(np.int32)


@cache
def _x_log_x() -> np.ndarray:
    x = np.arange(2.0**17)
    return x * np.log(np.maximum(x, 1))
