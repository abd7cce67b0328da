"""Run a command, and turn whatever goes wrong into one line."""

import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib import import_module

from treesmith.cli.arguments import build_parser
from treesmith.cli.messages import MetricRaised, tell


def main(arguments: Sequence[str] | None = None) -> int:
    """Return the exit status. A command's module, and so NumPy, loads only once the arguments are good."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    options = build_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            import_module(f"treesmith.cli.commands.{options.command}").run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except MetricRaised as error:
        traceback.print_exception(error.original)
        tell(f"error: {error}")
        return 1
    except (Exception, KeyboardInterrupt) as error:
        if _is_interrupt(error):
            tell("interrupted")
            return 130
        if os.environ.get("TREESMITH_TRACEBACK"):
            raise
        tell(f"error: {_cause(error)}")
        return 1
    return 0


def _is_interrupt(error: BaseException) -> bool:
    """DuckDB turns Ctrl-C during a query into an error of its own."""
    return isinstance(error, KeyboardInterrupt) or (type(error), error.args) == (
        RuntimeError,
        ("Query interrupted",),
    )


def _cause(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    tell(f"warning: {message}")
