"""Lists and dicts that a loop fills, in which each entry is there only where its mask holds."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import Expr
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis
from treesmith.compiler.tracing.branches import Fork, join
from treesmith.compiler.tracing.broadcasting import aligned
from treesmith.compiler.tracing.dtypes import common_type, with_type
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import NUMBERS, Array, Scalar, Wrapping, as_array

_READS_WHILE_FILLING = "its loop over the rows reads a list or a dict that it is filling"


def plain_key(key: Any) -> Any:
    """A key or an index with real values in place of traced ones, for which the code branches."""
    if isinstance(key, tuple):
        return tuple(map(plain_key, key))
    return key.tracer.real(key).item() if isinstance(key, Scalar) else key


class MaskedList(Wrapping):
    """A list in which each item is there only where its mask holds."""

    container = list

    def __init__(self, tracer: Tracer, items: Sequence[Any], masks: Sequence[Expr] | None = None) -> None:
        self.tracer = tracer
        self.items = list(items)
        self.masks = [tracer.graph.true] * len(items) if masks is None else list(masks)
        self.n_given = len(items)  # the rest were appended
        self.is_filling = False  # a loop over the rows holds it, so its length is not known

    @property
    def axes(self) -> tuple[TracedAxis]:
        if self.is_filling:
            raise self.tracer.refusal(_READS_WHILE_FILLING)
        return (TracedAxis(FEW_CELLS, tuple(self.masks)),)

    @property
    def is_dense(self) -> bool:
        return all(mask is self.tracer.graph.true for mask in self.masks)

    def part(self, i: int) -> Any:
        return self.items[i]

    def iterated(self) -> "MaskedList":
        return self

    def unwrapped(self) -> Array:
        (axis,) = self.axes
        if not self.items:
            return as_array(self.tracer, [])
        parts, axes = aligned(self.tracer, self.items)
        cells, kind = np.stack(parts), common_type(*self.items)
        cells = cells if kind.kind == "b" else np.frompyfunc(self.tracer.graph.number, 1, 1)(cells)
        return with_type(
            Array(self.tracer, cells, (None if self.is_dense else axis, *axes), None, list), kind
        )

    def intercept(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        if name == "python.len" and self.items:
            return self.tracer.call(name, Array(self.tracer, np.array(self.masks, object), self.axes))
        is_ragged = any(isinstance(x, Wrapping) or (isinstance(x, Array) and any(x.axes)) for x in self.items)
        if is_ragged or not self.items:
            return self.tracer.call(name, *(self.settled() if x is self else x for x in args), **options)
        return super().intercept(name, args, options)

    def settled(self) -> list[Any]:
        """The items that are there, for which the code branches."""
        masks = self.axes[0].masks
        return [item for item, mask in zip(self.items, masks, strict=True) if self.tracer.decide(mask)]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.settled())

    def __contains__(self, item: Any) -> bool:
        return item in self.settled()

    def __add__(self, other: Any) -> Any:
        return self.settled() + other

    def __radd__(self, other: Any) -> Any:
        return other + self.settled()

    def __getitem__(self, key: Any) -> Any:
        key = plain_key(key)
        is_given = isinstance(key, int) and 0 <= key < self.n_given
        return (self.items if is_given and self.is_dense else self.settled())[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.is_dense:
            self._settle()
        self.items[plain_key(key)] = value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(list, name):
            raise AttributeError(name)

        def method(*args: Any, **options: Any) -> Any:
            self._settle()
            result = getattr(self.items, name)(*args, **options)
            self.masks = [self.tracer.graph.true] * len(self.items)
            return result

        return method

    def _settle(self) -> None:
        self.items = self.settled()
        self.masks = [self.tracer.graph.true] * len(self.items)

    def append(self, item: Any) -> None:
        self.items.append(item)
        self.masks.append(self.tracer.graph.true)

    def with_items(self, items: Sequence[Any], masks: Sequence[Expr]) -> "MaskedList":
        result = MaskedList(self.tracer, items, masks)
        result.n_given, result.is_filling = min(self.n_given, len(items)), self.is_filling
        return result

    def joined(self, other: "MaskedList", test: Expr) -> "MaskedList":
        """Items in the same place are joined for as long as they can be. The rest follow one another."""
        items, masks = [], []
        for a, a_mask, b, b_mask in zip(self.items, self.masks, other.items, other.masks, strict=False):
            if isinstance(item := join(self.tracer, test, a, b), Fork):
                break
            items.append(item)
            masks.append(self.tracer.graph.where(test, a_mask, b_mask))
        n = len(items)
        masks += [mask & test for mask in self.masks[n:]] + [mask & ~test for mask in other.masks[n:]]
        return self.with_items(items + self.items[n:] + other.items[n:], masks)


class MaskedDict(Wrapping):
    """A dict, a defaultdict or a Counter. Its keys are real values, and each entry is a value and a mask."""

    container = dict

    def __init__(self, tracer: Tracer, entries: dict[Hashable, tuple[Any, Expr]], like: Any = None) -> None:
        self.tracer = tracer
        self.entries = entries
        self.default_factory: Callable[[], Any] | None = getattr(like, "default_factory", None)
        self.is_counter: bool = getattr(like, "is_counter", type(like).__name__ == "Counter")
        self.is_filling: bool = getattr(like, "is_filling", False)
        self.old_keys: set[Hashable] = set()  # those that it had before a loop over the rows

    @classmethod
    def of(cls, tracer: Tracer, items: Any) -> "MaskedDict":
        if isinstance(items, MaskedDict):
            return cls(tracer, dict(items.entries), items)
        return cls(tracer, {plain_key(key): (x, tracer.graph.true) for key, x in items.items()}, items)

    def _listed(self, items: list[Any]) -> MaskedList:
        if self.is_filling:
            raise self.tracer.refusal(_READS_WHILE_FILLING)
        return MaskedList(self.tracer, items, [mask for _, mask in self.entries.values()])

    def keys(self) -> MaskedList:
        keys = self._listed(list(self.entries))
        keys.container = set  # type: ignore[assignment]
        return keys

    iterated = keys

    def values(self) -> MaskedList:
        return self._listed([value for value, _ in self.entries.values()])

    def items(self) -> MaskedList:
        return self._listed([(key, value) for key, (value, _) in self.entries.items()])

    def unwrapped(self) -> Array:
        return self.keys().unwrapped()

    def intercept(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        return self.tracer.call(name, *(self.keys() if x is self else x for x in args), **options)

    def _entry(self, key: Any) -> tuple[Any, Expr]:
        return self.entries.get(plain_key(key), (None, self.tracer.graph.false))

    def __contains__(self, key: Any) -> bool:
        return self.tracer.decide(self._entry(key)[1])

    def get(self, key: Any, default: Any = None) -> Any:
        value, mask = self._entry(key)
        is_choice = mask.varies and isinstance(value, NUMBERS) and isinstance(default, NUMBERS)
        if is_choice and not isinstance(joined := join(self.tracer, mask, value, default), Fork):
            return joined
        return value if self.tracer.decide(mask) else default

    def setdefault(self, key: Any, default: Any = None) -> Any:
        self[key] = self.get(key, default)
        return self._entry(key)[0]

    def __getitem__(self, key: Any) -> Any:
        if self.is_counter:
            return self.get(key, 0)
        if self.default_factory is not None:
            return self.setdefault(key, self.default_factory())
        value, mask = self._entry(key)
        if mask is self.tracer.graph.false:
            self.tracer.require([mask], KeyError(key))
        self.tracer.raise_where([~mask], KeyError(plain_key(key)))
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        is_container = self.is_filling and isinstance(value, list | dict)
        self.entries[plain_key(key)] = (
            fresh(self.tracer, value) if is_container else value,
            self.tracer.graph.true,
        )

    def total(self) -> Any:
        return self.tracer.call("python.sum", self.values())

    def copy(self) -> "MaskedDict":
        return MaskedDict.of(self.tracer, self)

    def joined(self, other: "MaskedDict", test: Expr) -> "MaskedDict | None":
        graph, entries = self.tracer.graph, {}
        for key in self.entries | other.entries:
            (a, a_mask), (b, b_mask) = self._entry(key), other._entry(key)
            value = (
                b if a_mask is graph.false else a if b_mask is graph.false else join(self.tracer, test, a, b)
            )
            if isinstance(value, Fork):
                return None
            entries[key] = value, graph.where(test, a_mask, b_mask)
        return MaskedDict(self.tracer, entries, self)


def fresh(tracer: Tracer, value: Any) -> Any:
    """A copy that one pass of a loop may change, and that can be joined with another pass's."""
    if type(value) is list:
        return MaskedList(tracer, [fresh(tracer, item) for item in value])
    if isinstance(value, MaskedList):
        return value.with_items([fresh(tracer, item) for item in value.items], value.masks)
    if isinstance(value, Mapping | MaskedDict):
        entries = MaskedDict.of(tracer, value).entries.items()
        return MaskedDict(tracer, {key: (fresh(tracer, x), mask) for key, (x, mask) in entries}, value)
    return value.copy() if type(value) is Array and not value.container else value


def finished(value: Any) -> Any:
    """After a loop: Python's own list or dict, where no entry depends on the rows."""
    if isinstance(value, MaskedList) and not value.is_filling:
        items = list(map(finished, value.items))
        return items if value.is_dense else value.with_items(items, value.masks)
    if isinstance(value, MaskedDict) and not value.is_filling:
        entries = {key: (finished(item), mask) for key, (item, mask) in value.entries.items()}
        is_plain = not value.is_counter and value.default_factory is None
        if is_plain and not any(mask.varies for _, mask in entries.values()):
            return {key: item for key, (item, mask) in entries.items() if mask.detail}
        return MaskedDict(value.tracer, entries, value)
    return value
