"""Compile every entry point before its first use: `python -m treesmith.runtime.build [FOLDER]`.

With a folder, as in a wheel's build, it gets the code for all the released processors. Otherwise the user's
cache gets what this machine lacks.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib import import_module
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path

from treesmith.runtime import machine_code, processors
from treesmith.runtime.entry_points import EntryPoint
from treesmith.runtime.processors import Processor
from treesmith.runtime.signatures import Variant
from treesmith.runtime.sources import PACKAGE
from treesmith.runtime.threads import thread_count

MAX_PROCESSES = 4  # each has to import Numba, and to translate the kernels that entry points share


@cache
def entry_points() -> dict[str, EntryPoint]:
    found: dict[str, EntryPoint] = {}
    package = Path(str(PACKAGE))
    for path in sorted(package.rglob("*.py")):
        if b"\n@entry_point" in path.read_bytes():
            module = import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
            found |= {value.name: value for value in vars(module).values() if isinstance(value, EntryPoint)}
    return found


def build(folder: Path | None = None) -> None:
    targets = processors.released() if folder else (processors.chosen(),)
    jobs = [(name, variant) for name, entry in entry_points().items() for variant in entry.variants()]
    with ProcessPoolExecutor(min(thread_count(-1), MAX_PROCESSES), get_context("spawn")) as pool:
        list(pool.map(_build_one, jobs, repeat(targets), repeat(folder)))


def _build_one(job: tuple[str, Variant], targets: tuple[Processor, ...], folder: Path | None) -> None:
    entry, variant = entry_points()[job[0]], job[1]
    for processor in targets:
        name = machine_code.file_name(entry, variant, processor)
        code = machine_code.find(name)
        if folder or not code:
            code = code or machine_code.compile_code(entry, variant, processor)
            machine_code.save(folder or machine_code.cache_folder(), name, code)


if __name__ == "__main__":
    build(*map(Path, sys.argv[1:]))
