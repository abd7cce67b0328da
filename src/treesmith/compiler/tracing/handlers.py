"""Keeps the user's `except`, `finally` and `with` from hiding a failure to trace."""

import sys
import types
from typing import TYPE_CHECKING, Any

from treesmith.compiler.ir.graph import Untraceable

if TYPE_CHECKING:
    from treesmith.compiler.tracing.tracer import Tracer

# A stand-in never raises these by accident, so they are raised on real values too.
_GENUINE = (LookupError, ZeroDivisionError, ImportError, StopIteration, GeneratorExit)


class ErrorWatch:
    """Sees each exception that reaches the user's code, before any handler does, through `sys.settrace`.

    That slows every call, so it starts only once a function with a handler has been met.
    """

    def __init__(self, tracer: "Tracer") -> None:
        self._tracer = tracer
        self._is_needed = False

    def __enter__(self) -> None:
        self._previous = sys.gettrace()
        if self._is_needed:
            self.start()

    def __exit__(self, *_: object) -> None:
        if self._is_needed:
            sys.settrace(self._previous)

    def start(self) -> None:
        self._is_needed = True
        sys.settrace(self._on_call)

    def _on_call(self, frame: types.FrameType, event: str, detail: Any) -> Any:
        if type(frame.f_globals) is dict:  # the copies of the user's functions have globals of our own class
            return None
        frame.f_trace_lines = False
        return self._on_event

    def _on_event(self, frame: types.FrameType, event: str, detail: Any) -> Any:
        if event == "exception":
            _, error, traceback = detail
            error.__traceback__ = traceback
            if isinstance(error, Untraceable):
                self._tracer.remember(error)
            elif not isinstance(error, _GENUINE) and not self._tracer.is_deliberate(error):
                self._tracer.refusal(f"tracing met {type(error).__name__}: {error}").__cause__ = error
        return self._on_event
