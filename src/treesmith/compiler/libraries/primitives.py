"""What stand-ins need beyond NumPy. This file is never traced.

Each function here is what real values get. `tracing/rules/primitives.py` has the rule for traced ones.
"""

from typing import Any, NoReturn, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from treesmith.compiler.ir.graph import Untraceable


def possible_labels(*arrays: np.ndarray) -> np.ndarray:
    """A real, sorted vector of the labels that these arrays may hold, whichever rows the group has."""
    return np.unique(np.concatenate(arrays)).astype(float)


def has_fixed_length(array: np.ndarray) -> bool:
    """False for an array with an entry for each of a group's rows."""
    return True


def zero_if_rounding(value: np.ndarray) -> np.ndarray:
    """The value, or exactly 0 where it is no more than the rounding of the steps that gave it."""
    return value


def times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A product of finite numbers. A factor that is always 0 then leaves no step in the formula."""
    return a * b


def raise_if(condition: Any, error: Exception) -> None:
    """Unlike an `if`, this does not make the tracer run the callers once more."""
    if condition:
        raise error


def known_where(condition: np.ndarray, value: np.ndarray, what: str) -> np.ndarray:
    """A value whose formula holds only on some groups. A metric that uses it on others runs as Python."""
    return value if condition else not_compiled(what)


def not_compiled(what: str) -> Any:
    """A part of a result that has no formula. A metric compiles if it does not use that part."""
    return _NotCompiled(what)


def result(items: dict[str, Any], **attributes: Any) -> Any:
    """What SciPy's tests return: a tuple of these items, which are attributes too, with more attributes."""
    return _Result(items, attributes)


class _NotCompiled(NDArrayOperatorsMixin):
    def __init__(self, what: str) -> None:
        self._what = what

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise Untraceable(f"{self._what} is not compiled")

    __array__ = __array_ufunc__ = __bool__ = __float__ = __getitem__ = __len__ = __round__ = _refuse


class _Result(tuple):
    def __new__(cls, items: dict[str, Any], attributes: dict[str, Any]) -> Self:
        self = super().__new__(cls, items.values())
        vars(self).update(items, **attributes)
        return self
