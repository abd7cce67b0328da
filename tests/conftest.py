"""What every test needs."""

import gc
import signal
from importlib.metadata import version

import pytest
from packaging.version import Version

# A shell starts a background job with Ctrl-C ignored, and the tests that press it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        package, oldest, reason = mark.args
        if Version(version(package)) < Version(oldest):
            pytest.skip(f"before {package} {oldest}: {reason}")


@pytest.fixture
def no_collections():
    """Python drops an interrupt that falls into a finaliser, or into the callback that Dask adds."""
    gc.disable()
    yield
    gc.enable()
