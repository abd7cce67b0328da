"""Write a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Give a temporary path of the same name, whose file takes the place of `path` if the block succeeds.

    A symbolic link is followed, and an existing file keeps its permissions. A device or a pipe cannot be
    replaced, so the finished file is copied into it.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    target = path.resolve()
    is_stream = path.exists() and (not path.is_file() or _is_open_descriptor(path))
    if not is_stream:
        _check_writable(path, target)
    # A private folder, not a private file: the file inside gets the permissions of any new file.
    with TemporaryDirectory(prefix=".treesmith-", dir=None if is_stream else target.parent) as folder:
        temporary = Path(folder, path.name)
        yield temporary
        if is_stream:
            with temporary.open("rb") as source, path.open("ab") as stream:
                shutil.copyfileobj(source, stream)
            return
        with temporary.open("r+b") as finished:
            os.fsync(finished.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)


def _is_open_descriptor(path: Path) -> bool:
    """Whether the path names one of the process's own outputs, which the shell may have sent to a file."""
    return path.absolute().parent.as_posix() in ("/dev", "/dev/fd", "/proc/self/fd")


def _check_writable(path: Path, target: Path) -> None:
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: the folder {target.parent} is read-only.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"Cannot write {path}: it is read-only.")
