import threading

import pytest

from treesmith.runtime.threads import run_with_helpers


@pytest.mark.parametrize("n_helpers", [0, 1, 4])
def test_a_shared_job_is_finished_when_the_call_returns(n_helpers):
    done = []
    run_with_helpers(done.extend, iter(range(10_000)), n_helpers)
    assert sorted(done) == list(range(10_000))


def test_the_caller_waits_for_a_helper_that_has_begun_and_gets_its_error():
    caller = threading.get_ident()

    def work(has_begun):
        if threading.get_ident() == caller:
            assert has_begun.wait(60)
        else:
            has_begun.set()
            raise MemoryError

    with pytest.raises(MemoryError):
        run_with_helpers(work, threading.Event(), 1)
