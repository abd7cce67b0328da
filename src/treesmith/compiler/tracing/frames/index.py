"""The index of a traced Series or DataFrame, and `loc` and `iloc`."""

from collections.abc import Callable, Hashable
from typing import Any

from treesmith.compiler.ir.graph import Expr
from treesmith.compiler.tracing.frames.labels import Labels, few_cells, labels_in, vector_of
from treesmith.compiler.tracing.loops.masked import MaskedList, plain_key
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import Array, Wrapping, cells_of, presence


class Index(Wrapping):
    """Labels, each of which is there where its mask holds."""

    def __init__(self, tracer: Tracer, entries: dict[Hashable, Expr]) -> None:
        self.tracer = tracer
        self._entries = entries

    @classmethod
    def of(cls, labels: Labels, values: Array) -> "Index":
        return cls(values.tracer, dict(zip(labels.items, presence(values), strict=True)))

    def entries(self) -> dict[Hashable, Expr]:
        return self._entries

    def unwrapped(self) -> Array:
        return vector_of(self.tracer, list(self._entries), list(self._entries.values()))

    def iterated(self) -> MaskedList:
        return MaskedList(self.tracer, list(self._entries), list(self._entries.values()))

    def __contains__(self, label: Any) -> bool:
        return self.tracer.decide(self._entries.get(plain_key(label), self.tracer.graph.false))

    def __getitem__(self, key: Any) -> Any:
        if few_cells(list(self._entries.values())) is None and isinstance(key, int | slice):
            return list(self._entries)[key]
        return self.unwrapped()[key]

    def _combined(self, other: Any, combine: Callable[[Expr, Expr], Expr]) -> "Index":
        ours, theirs = self._entries, dict(zip(*labels_in(self.tracer, other), strict=True))
        false = self.tracer.graph.false
        labels = sorted(ours | theirs)  # type: ignore[type-var]
        return Index(self.tracer, {x: combine(ours.get(x, false), theirs.get(x, false)) for x in labels})

    def union(self, other: Any) -> "Index":
        return self._combined(other, lambda a, b: a | b)

    def intersection(self, other: Any) -> "Index":
        return self._combined(other, lambda a, b: a & b)

    def difference(self, other: Any) -> "Index":
        return self._combined(other, lambda a, b: a & ~b)

    @property
    def values(self) -> Array:
        return self.unwrapped()

    def to_numpy(self) -> Array:
        return self.unwrapped()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.unwrapped(), name)


class RowIndex(Wrapping):
    """The labels of some of the metric's rows, which serve to count those rows or to pick them again."""

    def __init__(self, values: Array) -> None:
        self.tracer = values.tracer
        self._values = values

    def flags_among(self, rows: Array) -> Array:
        return Array(self.tracer, cells_of(presence(self._values)), rows.axes)

    def intercept(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        if name == "python.len":
            return self.tracer.call(name, self._values)
        return super().intercept(name, args, options)

    def __getitem__(self, mask: Any) -> "RowIndex":
        return RowIndex(self._values[mask])

    def unwrapped(self) -> Array:
        raise self.tracer.refusal("it uses the labels of the rows")


def index_of(labels: Labels | None, values: Array) -> Index | RowIndex:
    if labels is None and values.axes[0] is not None:
        return RowIndex(values)
    return Index.of(labels or Labels(tuple(range(len(values.cells)))), values)


class Indexer:
    """What `loc` and `iloc` give."""

    def __init__(self, get: Callable[[Any], Any], put: Callable[[Any, Any], None]) -> None:
        self._get = get
        self._put = put

    def __getitem__(self, key: Any) -> Any:
        return self._get(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._put(key, value)
