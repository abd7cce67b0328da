"""Loops in the user's code."""

import types
from typing import Any


def with_traceable_loops(code: types.CodeType, namespace: dict[str, Any]) -> types.CodeType:
    return code
