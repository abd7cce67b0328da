"""The table of stand-ins, and the search for the one that belongs to a library's function."""

import inspect
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from treesmith.compiler.ir.graph import Untraceable

Function = TypeVar("Function", bound=Callable)


class StandIn(NamedTuple):
    """A function or a class that is traced in place of the one at `path`."""

    path: str
    function: Callable
    always: bool  # it applies even where no argument is traced, as a model's constructor must


STAND_INS: dict[str, list[StandIn]] = defaultdict(list)  # by the last name of the path
_OWNERS: set[str] = set()  # the paths of the modules and objects that hold them


def stand_in(*paths: str, always: bool = False) -> Callable[[Function], Function]:
    """Register a stand-in for the functions, classes or methods at these paths, as "scipy.stats.norm.sf"."""

    def register(function: Function) -> Function:
        for path in paths:
            owner, _, name = path.rpartition(".")
            STAND_INS[name].append(StandIn(path, function, always))
            _OWNERS.add(owner)
        return function

    return register


def supports(is_supported: bool, what: str) -> None:
    """Send the metric to Python, unless the stand-in handles this use, such as "average='samples'"."""
    if not is_supported:
        raise Untraceable(f"{what} is not compiled")


def imported(path: str) -> Any:
    """The object at a path, or None if its library has not been imported. This imports nothing."""
    if path in sys.modules or "." not in path:
        return sys.modules.get(path)
    owner, _, name = path.rpartition(".")
    holder = imported(owner)
    return vars(holder).get(name) if inspect.ismodule(holder) else getattr(holder, name, None)


def stand_in_for(value: object) -> StandIn | None:
    """It goes by the object itself, so the way in which the user imported that makes no difference."""
    name = getattr(value, "__name__", None)
    candidates = STAND_INS.get(name, []) if isinstance(name, str) else []
    return next((candidate for candidate in candidates if imported(candidate.path) == value), None)


def has_stand_in_methods(value: object) -> bool:
    return any(imported(owner) is value for owner in _OWNERS)


def known_options(stand_in: StandIn, real: Callable, args: tuple, options: dict[str, Any]) -> dict[str, Any]:
    """The keyword arguments for the stand-in. One that it lacks must have the real function's default."""
    signature = inspect.signature(stand_in.function)
    known = dict(options)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        for name in [name for name in options if name not in signature.parameters]:
            supports(_is_default(real, name, known.pop(name)), f"the argument `{name}`")
    try:
        signature.bind(*args, **known)
    except TypeError:
        supports(False, "this set of arguments")
    return known


def _is_default(function: Callable, name: str, value: Any) -> bool:
    try:
        default = inspect.signature(function).parameters[name].default
    except (KeyError, ValueError):
        return False
    return type(value) is type(default) and value == default
