"""What a traced Series and a traced DataFrame share: labels, operators, and work on each element."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import Untraceable
from treesmith.compiler.tracing.axes import is_of_rows
from treesmith.compiler.tracing.dtypes import type_of
from treesmith.compiler.tracing.frames.labels import Labels, few_cells, labels_in, relabelled
from treesmith.compiler.tracing.frames.statistics import known
from treesmith.compiler.tracing.positions import shifted
from treesmith.compiler.tracing.rules.elements import CELL_RULES
from treesmith.compiler.tracing.values import Array, Traced, Wrapping, cells_of, expr_of, presence
from treesmith.data.named_columns import TEXT

# The NumPy functions that call a pandas object's method of the same name, with these arguments.
_DELEGATED: dict[str, dict[str, int]] = {
    **{
        name: {} for name in ("sum", "mean", "prod", "min", "max", "any", "all", "cumsum", "cumprod", "round")
    },
    **{name: {"ddof": 0} for name in ("var", "std")},
}
_NAMED_OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "subtract": "subtract",
    "mul": "multiply",
    "multiply": "multiply",
    "div": "divide",
    "divide": "divide",
    "truediv": "divide",
    "pow": "power",
    "mod": "remainder",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}


def filled(values: Array, fill: Any) -> Array:
    return values.tracer.call("where", values.tracer.call("notna", values), values, fill)


class Labelled(Wrapping):
    """A subclass says how to apply a function of arrays to each of its columns."""

    __pandas_priority__ = 5000  # so that a real Series leaves an operator between the two to this class
    labels: Labels | None  # None for the metric's rows, or for the labels 0, 1, 2...

    def mapped(self, function: Callable[..., Any], *others: Any, fill: Any = None, axis: Any = None) -> Any:
        """The function of each column and of the others, once they are lined up with it by their labels."""
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Any:
        raise NotImplementedError

    def intercept(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        name = {"amin": "min", "amax": "max", "around": "round"}.get(name, name)
        if name in _DELEGATED and args[0] is self:
            return getattr(self, name)(*args[1:], **_DELEGATED[name] | options)
        if (name in CELL_RULES or name == "clip") and not options:
            first = max((x for x in args if isinstance(x, Labelled)), key=lambda x: x.ndim)
            at = next(i for i, x in enumerate(args) if x is first)

            def apply(own: Array, *rest: Any) -> Any:
                return self.tracer.call(name, *rest[:at], own, *rest[at:])

            return first.mapped(apply, *args[:at], *args[at + 1 :])
        return super().intercept(name, args, options)

    def __getattr__(self, name: str) -> Any:
        if name in _NAMED_OPERATORS:

            def operate(other: Any, axis: Any = None, fill_value: Any = None) -> Any:
                rule = _NAMED_OPERATORS[name]
                return self.mapped(
                    lambda a, b: self.tracer.call(rule, a, b), other, fill=fill_value, axis=axis
                )

            return operate
        if name.startswith("_") or hasattr(type(self), name):
            raise AttributeError(name)
        raise self.tracer.refusal(f"pandas' `.{name}` is not compiled")

    def _each(self, name: str, *args: Any, **options: Any) -> Any:
        return self.mapped(lambda values: self.tracer.call(name, values, *args, **options))

    @property
    def values(self) -> Array:
        return self.unwrapped()

    @property
    def shape(self) -> tuple:
        return self.tracer.call("shape", self)

    @property
    def size(self) -> Any:
        return self.tracer.call("size", self)

    @property
    def empty(self) -> Any:
        return self.size == 0

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Array:
        return self.tracer.call("array", self, dtype)

    def copy(self, deep: bool = True) -> Any:
        return self._each("copy")

    def head(self, n: Any = 5) -> Any:
        return self.iloc[:n]

    def tail(self, n: Any = 5) -> Any:
        if isinstance(n, int) and n != 0:
            return self.iloc[-n:]
        return self.iloc[self.tracer.call("where", n == 0, self.shape[0], -n) :]  # [-0:] would be every row

    def groupby(self, by: Any = None, **options: Any) -> Any:
        return self.tracer.call("pandas.groupby", self, by, **options)

    def pipe(self, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        return function(self, *args, **options)

    def astype(self, dtype: Any) -> Any:
        return self._each("astype", dtype)

    def abs(self) -> Any:
        return self._each("absolute")

    def round(self, decimals: int = 0) -> Any:
        return self._each("round", decimals)

    def clip(self, lower: Any = None, upper: Any = None) -> Any:
        def clipped(values: Array, low: Any, high: Any) -> Array:
            """A limit that is missing clips nothing."""
            limits = (
                filled(limit, unlimited) if isinstance(limit, Array) and limit.integer is None else limit
                for limit, unlimited in ((low, -np.inf), (high, np.inf))
            )
            return self.tracer.call("clip", values, *limits)

        return self.mapped(clipped, lower, upper)

    def isin(self, values: Any) -> Any:
        is_in = self._each("isin", values)
        has_nan = not isinstance(values, Traced) and any(isinstance(x, float) and x != x for x in values)
        return is_in | self.isna() if has_nan else is_in  # unlike NumPy, pandas finds NaN

    def notna(self) -> Any:
        return self._each("notna")

    def isna(self) -> Any:
        return ~self.notna()

    isnull, notnull = isna, notna

    def fillna(self, value: Any) -> Any:
        return self.mapped(filled, value)

    def where(self, cond: Any, other: Any = np.nan) -> Any:
        condition = cond(self) if callable(cond) else cond
        return self.mapped(
            lambda own, flags, rest: self.tracer.call("where", flags, own, rest), condition, other
        )

    def mask(self, cond: Any, other: Any = np.nan) -> Any:
        return self.where(~(cond(self) if callable(cond) else cond), other)

    def replace(self, to_replace: Any, value: Any = None) -> Any:
        olds = to_replace if isinstance(to_replace, list | tuple | dict) else [to_replace]
        news = list(olds.values()) if isinstance(olds, dict) else value
        news = news if isinstance(news, list | tuple) else [news] * len(olds)

        def replaced(values: Array) -> Array:
            tests = [values == old if old == old else ~self.tracer.call("notna", values) for old in olds]
            return self.tracer.call("select", tests, news, values)

        return self.mapped(replaced)

    def _running(self, name: str, neutral: float) -> Any:
        """pandas passes over a missing value, and leaves it missing."""

        def running(values: Array) -> Array:
            call = self.tracer.call
            if known(values) is values:
                return call(name, values)
            return call("where", call("notna", values), call(name, filled(values, neutral)), np.nan)

        return self.mapped(running)

    def cumsum(self) -> Any:
        return self._running("cumsum", 0)

    def cumprod(self) -> Any:
        return self._running("cumprod", 1)

    def cummax(self) -> Any:
        return self._running("maximum.accumulate", -np.inf)

    def cummin(self) -> Any:
        return self._running("minimum.accumulate", np.inf)

    def diff(self, periods: int = 1) -> Any:
        return self - self.shift(periods)

    def shift(self, periods: int = 1, fill_value: Any = np.nan) -> Any:
        tracer, beyond = self.tracer, expr_of(self.tracer, fill_value)

        def moved(values: Array) -> Array:
            if not is_of_rows(axis := values.axes[0]) or type_of(values) == TEXT:
                raise Untraceable("this use of `shift` is not compiled")
            return Array(
                tracer, cells_of([shifted(tracer, values.cells[0], axis, -periods, beyond)]), (axis,)
            )

        return self.mapped(moved)

    def pct_change(self) -> Any:
        return self / self.shift() - 1

    def reindex(self, index: Any = None, *, fill_value: Any = np.nan) -> Any:
        labels, masks = labels_in(self.tracer, index)
        old = self.require_labels()
        return self.with_rows(
            lambda values: relabelled(values, old, labels, fill_value, masks), Labels(labels, old.names)
        )

    def sort_index(self, ascending: bool = True) -> Any:
        if self.labels is None:
            raise Untraceable("`sort_index` of the rows is not compiled")
        items = self.labels.items
        order = sorted(range(len(items)), key=items.__getitem__, reverse=not ascending)  # type: ignore[arg-type]

        def ordered(values: Array) -> Array:
            axis, old = few_cells([presence(values)[i] for i in order]), values.axes[0]
            if axis is not None and old is not None and old.blanks:
                axis.blanks = [old.blanks[i] for i in order]
            return Array(self.tracer, values.cells[order], (axis,), values.integer)

        return self.with_rows(ordered, Labels(tuple(items[i] for i in order), self.labels.names))

    def with_rows(self, function: Callable[[Array], Array], labels: Labels | None) -> Any:
        """The function of each column, under other labels."""
        result = self.mapped(function)
        result.labels = labels
        return result

    def require_labels(self) -> Labels:
        if self.labels is not None:
            return self.labels
        values = self.unwrapped()
        if values.axes[0] is not None:
            raise self.tracer.refusal("it looks rows up by their labels")
        return Labels(tuple(range(len(values.cells))))
