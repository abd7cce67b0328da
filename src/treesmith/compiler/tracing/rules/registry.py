"""The table of rules. Each takes the tracer, then the arguments of the function that it stands for."""

from collections.abc import Callable
from typing import Any

Rule = Callable[..., Any]

RULES: dict[str, Rule] = {}
ALWAYS: set[str] = set()  # rules that apply even where no argument is a traced value


def rule(*names: str, always: bool = False) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        ALWAYS.update(names if always else ())
        return function

    return register
