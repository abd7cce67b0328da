"""Recognise a row of totals by its numbers, whatever it is called."""

from collections.abc import Sequence

import numpy as np

from treesmith.cli.reading.cells import TypedCells

MIN_TERMS = 10  # a sum of fewer may be chance, unless the row's other numbers are sums too
MIN_DIGITS = 5  # so many significant digits do not agree by chance
MAX_CHANCE_SHARE = 0.01  # among hundreds of columns, one such sum may still be chance
MAX_TOTAL_ERROR = 1e-3  # a total of rounded amounts may be this far from their sum, as a share of it


def refuse_totals(columns: Sequence[TypedCells]) -> None:
    """Refuse a last or first row that adds up the others."""
    numbers = [(cells, cells.values.astype(float, copy=False)) for cells in columns if cells.kind == "number"]
    for row, others in ((-1, slice(-1)), (0, slice(1, None))):
        filled = [(cells, values) for cells, values in numbers if np.isfinite(values[row])]
        counts = [_count_terms(values[row], values[others]) for _, values in filled]
        n_long_sums = sum(count >= MIN_TERMS for count in counts)
        if counts and (min(counts) > 2 or n_long_sums > MAX_CHANCE_SHARE * len(counts)):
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
