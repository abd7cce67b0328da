"""A digest of all the source that a kernel's machine code may depend on."""

import hashlib
import re
import sys
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

PACKAGE = files("treesmith")
BACKEND = "treesmith.runtime.backend.objects"

# The package imports its own modules only in this form, at the top of a file.
_IMPORT = re.compile(rb"^from (treesmith[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def source_digest(module: str) -> bytes:
    """Covers the module, the code that compiles it, and all that those import from treesmith in turn."""
    digests: dict[str, bytes] = {}
    waiting = [module, BACKEND]
    while waiting:
        if (name := waiting.pop()) not in digests:
            digests[name], imported = _read(name)
            waiting += imported
    return hashlib.sha256(b"".join(digests[name] for name in sorted(digests))).digest()


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """The digest of one module's source, and the modules that it imports."""
    source = _source_file(module).read_bytes()
    imported = []
    for home, names in _IMPORT.findall(source):
        imported.append(home.decode())
        if _is_package(imported[-1]):
            inside = (f"{home.decode()}.{name.decode()}" for name in re.findall(rb"\w+", names))
            imported += (name for name in inside if _source_file(name).is_file())
    return hashlib.sha256(source).digest(), imported


@cache
def _is_package(module: str) -> bool:
    return _source_file(module).name == "__init__.py"


@cache
def _source_file(module: str) -> Traversable:
    package, *parts = module.split(".")
    if package != "treesmith":
        return Path(str(sys.modules[module].__file__))
    as_package = PACKAGE.joinpath(*parts, "__init__.py")
    return as_package if as_package.is_file() else PACKAGE.joinpath("/".join(parts) + ".py")
