"""Values as Python source. A user's name, category or label enters an exported module only through here."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def literal(value: Any) -> str:
    """A number, a boolean or text. Anything else, such as a class that is a date, becomes its text.

    The built-in types write it, since a subclass's own `repr` could be any code. The module imports `inf`
    and `nan`.
    """
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    for plain_type in (bool, int, float, str):
        if isinstance(value, plain_type):
            return plain_type.__repr__(value)
    return literal(str(value))


def listed(values: Iterable[object]) -> str:
    return ", ".join(map(literal, values))


def tuple_of(values: Iterable[object]) -> str:
    items = list(values)
    return f"({listed(items)}{',' if len(items) == 1 else ''})"
