"""The rows of a traced DataFrame, as `itertuples`, `iterrows` and `apply` go through them."""

from collections.abc import Hashable
from typing import Any

from treesmith.compiler.ir.graph import Untraceable
from treesmith.compiler.tracing.frames.series import as_series
from treesmith.compiler.tracing.loops.runner import Zipped
from treesmith.compiler.tracing.values import Array


class _Record:
    """One of the rows, whose values are read by name."""

    def __init__(self, values: dict[Hashable, Any], is_by_name_only: bool) -> None:
        self._values = values
        self._is_by_name_only = is_by_name_only

    def __getitem__(self, name: Hashable) -> Any:
        return self._values[name]

    def __getattr__(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        tracer = next(iter(self._values.values())).tracer
        return getattr(as_series(tracer, self._values), name)

    def __iter__(self) -> Any:
        if self._is_by_name_only:
            raise Untraceable("it uses the labels of the rows")
        return iter(self._values.values())


class Records(Zipped):
    """A DataFrame's rows, for a loop."""

    def __init__(
        self, arrays: dict[Hashable, Array], is_numbered: bool, is_by_name_only: bool = False
    ) -> None:
        super().__init__(tuple(arrays.values()))
        self._names = list(arrays)
        self._is_numbered = is_numbered
        self._is_by_name_only = is_by_name_only

    def part(self, i: int) -> Any:
        record = _Record(dict(zip(self._names, super().part(i), strict=True)), self._is_by_name_only)
        return (object(), record) if self._is_numbered else record
