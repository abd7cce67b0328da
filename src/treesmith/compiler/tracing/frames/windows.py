"""pandas' `rolling`, `expanding` and `ewm`, of a traced Series."""

from functools import partial, reduce
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import Untraceable
from treesmith.compiler.tracing.axes import is_of_rows
from treesmith.compiler.tracing.frames.labelled import Labelled, filled
from treesmith.compiler.tracing.frames.statistics import known
from treesmith.compiler.tracing.values import Array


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


class ExponentialWindows:
    """Each row's window holds all the rows so far, whose weights fall by a share of `alpha` at each step."""

    def __init__(
        self,
        rows: Labelled,
        com: float | None = None,
        span: float | None = None,
        halflife: float | None = None,
        alpha: float | None = None,
        *,
        adjust: bool = True,
    ) -> None:
        if span is not None:
            alpha = 2 / (span + 1)
        elif halflife is not None:
            alpha = 1 - 0.5 ** (1 / halflife)
        self._alpha = 1 / (1 + (com or 0)) if alpha is None else alpha
        self._rows = rows
        self._adjust = adjust

    def mean(self) -> Any:
        return self._rows.mapped(self._mean)

    def _mean(self, values: Array) -> Array:
        weights = values.tracer.call("notna", values) * 1.0
        if not is_of_rows(values.axes[0]) or not (self._adjust or known(values) is values):
            raise Untraceable("this use of `ewm` is not compiled")
        if not self._adjust:  # the first row also stands for all the time before it
            weights[0] = 1 / self._alpha
        return self._decaying_total(filled(values, 0.0) * weights) / self._decaying_total(weights)

    def _decaying_total(self, values: Array) -> Any:
        folds, [axis], decay = values.tracer.sums.folds, values.axes, 1 - self._alpha
        assert axis is not None
        update = folds.state * decay + values.cells[0]
        [fold] = folds.recurrence(axis.order, [folds.state], [folds.graph.zero], [update], axis.masks[0])
        return values.with_cells(lambda cell: fold.carried() * decay + cell)
