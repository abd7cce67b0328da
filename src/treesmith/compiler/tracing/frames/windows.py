"""pandas' `rolling` and `expanding`, of a traced Series."""

from functools import partial, reduce
from typing import Any

import numpy as np

from treesmith.compiler.tracing.frames.labelled import Labelled


class Windows:
    """Each row's window holds the last `size` rows or, without a size, all the rows so far."""

    def __init__(self, rows: Labelled, size: int | None, min_periods: int) -> None:
        self._rows: Any = rows
        self._size = size
        self._counts = self._reduced("add", rows.notna().astype(float), 0.0)
        self._is_enough = self._counts >= min_periods

    def _reduced(self, name: str, values: Any, neutral: float) -> Any:
        call, values = values.tracer.call, values.fillna(neutral)
        if self._size is None:
            return values.mapped(partial(call, name + ".accumulate"))
        return reduce(partial(call, name), (values.shift(lag, neutral) for lag in range(self._size)))

    def sum(self) -> Any:
        return self._reduced("add", self._rows, 0.0).where(self._is_enough)

    def mean(self) -> Any:
        return self.sum() / self._counts

    def max(self) -> Any:
        return self._reduced("maximum", self._rows, -np.inf).where(self._is_enough & (self._counts > 0))

    def min(self) -> Any:
        return self._reduced("minimum", self._rows, np.inf).where(self._is_enough & (self._counts > 0))
