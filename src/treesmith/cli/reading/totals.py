"""Recognise a row of totals by its numbers, whatever it is called."""

from collections.abc import Sequence

import numpy as np

from treesmith.cli.reading.arrow import holds_numbers
from treesmith.cli.reading.cells import Cells

MIN_TERMS = 10  # a sum of fewer may be chance, unless the row's other numbers are sums too
MIN_DIGITS = 5  # so many significant digits do not agree by chance
MAX_TOTAL_ERROR = 1e-3  # a total of rounded amounts may be this far from their sum, as a share of it


def refuse_totals(columns: Sequence[Cells]) -> None:
    """Refuse a last or first row that adds up the others. The columns must already be typed."""
    numbers = [
        (cells, cells.values.to_numpy(zero_copy_only=False).astype(float, copy=False))
        for cells in columns
        if holds_numbers(cells.values)
    ]
    for row, others in ((-1, slice(-1)), (0, slice(1, None))):
        filled = [(cells, values) for cells, values in numbers if np.isfinite(values[row])]
        counts = [_count_terms(values[row], values[others]) for _, values in filled]
        if counts and (min(counts) > 2 or max(counts) >= MIN_TERMS):
            cells, values = filled[int(np.argmax(counts))]
            raise cells.error(
                row % len(values),
                "is the sum of the other rows, so the row looks like a total; remove it or, if it is data, "
                "move it in among them.",
            )


def _count_terms(total: float, values: np.ndarray) -> int:
    """How many nonzero values add up to the total; 0 if they do not, or if that could well be chance."""
    error = abs(np.nansum(values) - total)
    if not error < MAX_TOTAL_ERROR * abs(total):
        return 0
    sizes = abs(values[abs(values) > 0])
    n_digits = max(len(f"{size:.12g}".replace(".", "").strip("0")) for size in (abs(total), sizes.max()))
    is_exact = n_digits >= MIN_DIGITS and error < 1e-9 * abs(total) and abs(total) not in sizes
    return len(sizes) if is_exact or abs(total) > 2 * sizes.max() else 0
