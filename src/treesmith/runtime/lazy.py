"""Attributes that are worked out, and modules that are imported, when they are first read."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):  # noqa: TID251
    """Without the lock that Python 3.11 shares among all of a class's objects.

    A child that is forked while another thread holds that lock would wait for it for ever.
    """

    def __init__(self, func: Callable[[Any], T]) -> None:
        super().__init__(func)
        self.lock = nullcontext()


class LazyModule:
    """Stands for a module. Unlike importlib's lazy loader, it leaves nothing in `sys.modules` until then."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # tools that look through a module's globals ask for these
            raise AttributeError(attribute)
        return getattr(import_module(self._name), attribute)
