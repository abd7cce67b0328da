"""A wheel brings its kernels' machine code, for this processor and for others."""

import os
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOUR = (ROOT / "tests" / "tour.py").read_text()
WITHOUT_NUMBA = "import sys; sys.modules['numba'] = None\n"


def run(program, *, emulator=(), **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    command = [*emulator, sys.executable, "-c", program]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_a_wheel_runs_every_feature_without_compiling_here_and_on_a_processor_with_only_avx2(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    site, cache = tmp_path / "site", tmp_path / "cache"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    installed = {"PYTHONPATH": site, "TREESMITH_CACHE_DIR": cache}
    expected = run(TOUR).stdout
    here = run(WITHOUT_NUMBA + TOUR, **installed)
    assert (here.stdout, here.stderr) == (expected, "")

    if platform.machine() != "x86_64" or not (shutil.which("valgrind") or os.environ.get("CI")):
        pytest.skip("Valgrind is needed, as its emulated processor has AVX2 and lacks AVX-512")
    elsewhere = run(WITHOUT_NUMBA + TOUR, emulator=["valgrind", "--tool=none"], **installed)
    assert elsewhere.stdout == expected
    assert not cache.exists()
