"""The forms of prediction's vector code that other processors run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from treesmith.runtime import processors


@pytest.mark.parametrize(
    "processor", [processors.X86_LEVELS[-1], processors.PLAIN_X86], ids=lambda it: it.name
)
def test_narrower_vectors_give_the_same_leaves(processor):
    if not processors.X86_LEVELS[-1].features <= processors.host().features:
        pytest.skip("this processor runs the portable form in every other test")
    tests = Path(__file__).with_name("test_predict.py")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        tests,
        "-k",
        "ranked and (thresholds or kind or oblique)",
    ]
    environment = os.environ | {"TREESMITH_PROCESSOR": processor.name}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
