"""The few rows on which a metric is tried, to learn what it is and to check its compiled form."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

SAMPLE_SIZE = 48
MAX_COLUMNS_SAMPLED = 12


def sample_rows(n_rows: int, columns: Iterable[np.ndarray]) -> np.ndarray:
    """Rows from all over the table, and those where a column is at its extremes, which may be rare."""
    rows = set(_spread_rows(n_rows))
    for column, _ in zip(columns, range(MAX_COLUMNS_SAMPLED), strict=False):
        rows.update((int(column.argmax()), int(column.argmin())))
    return np.array(sorted(rows) * (3 if len(rows) < 3 else 1))


@lru_cache(maxsize=32)
def _spread_rows(n_rows: int) -> Iterable[int]:
    if n_rows <= SAMPLE_SIZE:
        return range(n_rows)
    return (random_table()[0, :SAMPLE_SIZE] * n_rows).astype(int).tolist()


@lru_cache(maxsize=1)
def random_table() -> np.ndarray:
    """Fixed numbers from 0 to 1, with a column for each row that `sample_rows` may give."""
    return np.random.default_rng(0).random((64, SAMPLE_SIZE + 2 * MAX_COLUMNS_SAMPLED))
