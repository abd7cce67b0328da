"""Code is loaded only if it is whole, and for this source and this processor. Otherwise it is compiled."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import treesmith

SUMS = """
import numpy as np
from treesmith.tree.shape import sum_down, sum_up
left = np.array([1, -1, -1], np.int32)
print(*sum_up(left, np.ones(3)), *sum_down(left, np.ones(3)))
"""
RIGHT = "3.0 1.0 1.0 0.0 1.0 1.0\n"

WITHOUT = """
import llvmlite.binding as llvm
features = llvm.get_host_cpu_features()
features.update(dict.fromkeys({!r}.split(), False))
llvm.get_host_cpu_features = lambda: features
"""

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 instructions")


@pytest.fixture
def run(tmp_path):
    """Runs a program with a cache of its own."""

    def run(program=SUMS, **environment):
        environment = os.environ | {"TREESMITH_CACHE_DIR": tmp_path / "cache"} | environment
        environment = {name: str(value) for name, value in environment.items()}
        return subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, text=True
        )

    return run


def compiles(done, expected=RIGHT):
    """Whether the program said, in one line, that it had to compile. Its answer must be right either way."""
    assert done.stdout == expected, done.stderr
    assert done.stderr == "" or ("compiling" in done.stderr and done.stderr.count("\n") == 1)
    return bool(done.stderr)


def test_only_the_first_process_compiles_and_no_other_imports_numba(run):
    assert compiles(run())
    assert not compiles(run("import sys; sys.modules['numba'] = None" + SUMS, NUMBA_DISABLE_JIT=1))


def test_a_damaged_or_misplaced_file_is_compiled_and_written_again(run, tmp_path):
    run()
    first, second = sorted(tmp_path.rglob("*.bin"))
    whole = first.read_bytes()
    for damaged in whole[:100], whole[:200] + bytes([whole[200] ^ 1]) + whole[201:], second.read_bytes():
        first.write_bytes(damaged)
        assert compiles(run())
        assert first.read_bytes() != damaged
    assert not compiles(run())


def test_an_edit_to_a_module_that_a_kernel_imports_from_is_noticed(run, tmp_path):
    package = tmp_path / "treesmith"
    shutil.copytree(Path(treesmith.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))

    def edit(name, old, new):
        (package / name).write_text((package / name).read_text().replace(old, new, 1))

    edit("tree/shape.py", "result[node] += result", "result[node] += EXTRA + result")
    edit("tree/shape.py", "\nfrom treesmith", "\nfrom treesmith.tree.extra import EXTRA\nfrom treesmith")
    (package / "tree/extra.py").write_text("EXTRA = 0\n")
    assert compiles(run(PYTHONPATH=tmp_path))
    edit("views/text.py", "\n", "\n# No kernel depends on this file.\n")
    assert not compiles(run(PYTHONPATH=tmp_path))
    edit("tree/extra.py", "0", "5")
    assert compiles(run(PYTHONPATH=tmp_path), RIGHT.replace("3.0", "8.0"))


@on_x86
def test_a_processor_that_lacks_one_instruction_gets_code_of_its_own(run, tmp_path):
    run(WITHOUT.format("avx512vl") + SUMS)
    assert compiles(run(WITHOUT.format("bmi2") + SUMS))
    assert len(list((tmp_path / "cache").iterdir())) == 2


@on_x86
def test_the_user_cannot_choose_a_processor_that_would_crash(run):
    done = run(WITHOUT.format("avx2") + SUMS, TREESMITH_PROCESSOR="x86-64-v3")
    assert "this machine can run only x86-64." in done.stderr


def test_with_nowhere_to_keep_the_code_each_process_compiles(run, tmp_path):
    (tmp_path / "cache").touch()  # permissions do not stop root, but a file in the way does
    assert compiles(run())


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_a_full_disk_leaves_no_part_of_a_file(run, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert compiles(run(limit + SUMS, PYTHONDONTWRITEBYTECODE=1))
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_a_numba_that_may_not_compile_is_named_as_the_cause(run):
    assert "Unset NUMBA_DISABLE_JIT" in run(NUMBA_DISABLE_JIT=1).stderr.splitlines()[-1]
