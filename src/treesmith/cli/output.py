"""Write results to a file, whole or not at all, or to standard output."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from treesmith.runtime.files import replacing
from treesmith.tree.wording import printable


def check_output(output: str | None, *inputs: str) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is one of the inputs."""
    if output is None:
        return
    path = Path(output).expanduser()
    if path.is_file() and any(os.path.exists(name) and path.samefile(name) for name in inputs):
        raise ValueError(f"{output} is also an input; give the output another name.")
    if path.is_dir() or not path.resolve().parent.is_dir():
        with replacing(path):  # this raises an error that says what is wrong
            pass


@contextmanager
def binary_output(output: str | None) -> Iterator[BinaryIO]:
    if output is None:
        sys.stdout.flush()
        yield sys.stdout.buffer
        return
    try:
        with replacing(output) as temporary, temporary.open("wb") as file:
            yield file
    except OSError as error:
        error.filename = error.filename or output  # a failed write does not name its file
        raise


def print_table(lines: Sequence[Sequence[object]]) -> None:
    """Print aligned columns, indented."""
    cells = [[printable(cell) for cell in line] for line in lines]
    widths = [min(40, max(map(len, column))) for column in zip(*cells, strict=True)]
    for line in cells:
        print("  " + "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
