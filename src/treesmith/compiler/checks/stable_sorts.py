"""Arrays that sort stably, for checking a metric that leaves the order of ties to NumPy.

NumPy's default `argsort` and its `partition` may put ties in any order, which differs between processors. A
formula keeps them as they were, which is one of those orders, so Python is held to the same one.
"""

from functools import cache
from typing import Any

import numpy as np

TIES_IN_ORDER = "NumPy leaves the order of ties in its sorting open. Here they stay in the rows' order."
TIES_ADVICE = '; if that is because NumPy puts ties in any order, sort with `kind="stable"`'


class _SortsStably(np.ndarray):
    """What is computed from such an array is one too, short of `np.asarray` and `np.array`."""

    def argsort(self, axis: Any = -1, *_: Any, **__: Any) -> Any:
        return super().argsort(axis, kind="stable")

    def argpartition(self, kth: Any, axis: Any = -1, *_: Any, **__: Any) -> Any:
        super().argpartition(kth, axis)  # to raise what it raises
        return self.argsort(axis)

    def partition(self, kth: Any, axis: Any = -1, *_: Any, **__: Any) -> None:
        super().partition(kth, axis)
        self.sort(axis)

    def __getitem__(self, key: Any) -> Any:
        return sorting_stably(super().__getitem__(key))

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.ndim == 0 else sorting_stably(super().__array_wrap__(array, context))

    def __array_function__(self, *arguments: Any) -> Any:
        return sorting_stably(super().__array_function__(*arguments))


def sorting_stably(value: Any) -> Any:
    """A view of an array, of whatever class, that sorts stably. Any other value is returned as it is."""
    kind: Any = type(value)
    is_done = issubclass(kind, _SortsStably) or not issubclass(kind, np.ndarray)
    return value if is_done else value.view(_stable_class(kind))


@cache
def _stable_class(kind: type) -> type:
    return type(kind.__name__, (_SortsStably, kind), {})
