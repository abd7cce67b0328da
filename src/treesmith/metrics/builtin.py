"""The built-in metrics as plain data: a name and arguments, which a file can hold."""

import inspect
from importlib import import_module
from typing import Any

_EXPORTS = vars(import_module("treesmith.metrics"))
BUILTIN_METRICS: dict[str, type] = {name: _EXPORTS[name] for name in _EXPORTS["__all__"]}


def is_builtin(metric: object) -> bool:
    """For a class or an instance. The name does not tell, as a user's class may be called Gini too."""
    kind = metric if isinstance(metric, type) else type(metric)
    return BUILTIN_METRICS.get(kind.__name__) is kind


def builtin_as_data(metric: object) -> dict[str, Any] | None:
    """None for a user's own metric, whose code no file holds."""
    if not is_builtin(metric):
        return None
    if isinstance(metric, type):
        return {"name": metric.__name__, "arguments": {}}
    # An argument that was left to its class's default is not written, so older readers know all the others.
    names = inspect.signature(type(metric)).parameters
    arguments = {name: getattr(metric, name) for name in names if name in vars(metric)}
    return {"name": type(metric).__name__, "arguments": arguments}


def builtin_from_data(stored: dict[str, Any]) -> object:
    if stored["name"] not in BUILTIN_METRICS:
        raise ValueError(f"the name must be one of {list(BUILTIN_METRICS)}; got {stored['name']!r}.")
    return BUILTIN_METRICS[stored["name"]](**stored.get("arguments", {}))
