"""Find an entry point's machine code, or compile it, and load it.

The code is an object file, behind a checksum. A wheel brings such files; the others go in the user's cache.
"""

import gc
import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm
import platformdirs

from treesmith.runtime import processors
from treesmith.runtime.files import replacing
from treesmith.runtime.processors import Processor
from treesmith.runtime.signatures import TypedKernel, Variant
from treesmith.runtime.sources import PACKAGE
from treesmith.runtime.threads import fork_safe_lock

BUILT = PACKAGE / "built"
CHECKS_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK", "0") != "0"
CHECKSUM_SIZE = hashlib.sha256().digest_size

lock = fork_safe_lock()  # held while code is compiled or loaded
_engines: list[llvm.ExecutionEngine] = []  # they own the memory of the loaded code
_log = logging.getLogger("treesmith")


def cache_folder() -> Path:
    return Path(os.environ.get("TREESMITH_CACHE_DIR") or platformdirs.user_cache_dir("treesmith", False))


def load(entry: TypedKernel, variant: Variant) -> int:
    """The address of the code, which stays for as long as the process runs."""
    processor = processors.chosen()
    with lock:
        name = file_name(entry, variant, processor)
        if (code := find(name)) is None:
            _say_once(processor)
            code = compile_code(entry, variant, processor)
            with suppress(OSError):  # the disk is full or read-only, so the next process compiles too
                save(cache_folder(), name, code)
        engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly("", llvm.create_context()), processor.machine(0)
        )
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _engines.append(engine)
        return engine.get_function_address("enter")


def file_name(entry: TypedKernel, variant: Variant, processor: Processor) -> str:
    """It differs wherever the code would: by the source, the processor, the dtypes and the bounds checks."""
    digest = hashlib.sha256(entry.source_digest + repr((variant, CHECKS_BOUNDS)).encode()).hexdigest()
    return f"{processor.folder}/{entry.name.removeprefix('treesmith.')}-{digest[:20]}.bin"


def find(name: str) -> bytes | None:
    """A damaged file would crash or give wrong answers, so it counts as absent. So does a renamed one."""
    for folder in BUILT, cache_folder():
        with suppress(OSError):
            content = (folder / name).read_bytes()
            if content[:CHECKSUM_SIZE] == _checksum(name, content[CHECKSUM_SIZE:]):
                return content[CHECKSUM_SIZE:]
    return None


def compile_code(entry: TypedKernel, variant: Variant, processor: Processor) -> bytes:
    with lock, collector_paused():
        from treesmith.runtime.backend.objects import object_code  # Numba is slow to import

        return object_code(entry, variant, processor, CHECKS_BOUNDS)


def save(folder: Path, name: str, code: bytes) -> None:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        temporary.write_bytes(_checksum(name, code) + code)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Instructions are many small objects, which would set off full collections of the user's heap."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


@cache
def _say_once(processor: Processor) -> None:
    _log.warning(
        "treesmith: compiling kernels for this machine (%s), which takes some seconds. They are kept in %s.",
        processor.name,
        cache_folder(),
    )
