"""Threads that share a list of jobs. Kernels release the GIL, so plain threads use every core."""

import _thread
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Self, TypeVar

import joblib

JobT = TypeVar("JobT")
ResultT = TypeVar("ResultT")


class Stopped(Exception):
    """Ends a job early because another has failed or the user pressed Ctrl-C."""


def thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does."""
    if n_jobs is None:
        return joblib.effective_n_jobs(None)
    if n_jobs == 0:
        raise ValueError("n_jobs is 0; use a positive number of threads, or -1 for one per core.")
    return n_jobs if n_jobs > 0 else max(_core_count() + 1 + n_jobs, 1)


def fork_safe_lock() -> AbstractContextManager:
    """A lock that a fork waits for, so that a child never inherits half-finished work."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


@cache
def _core_count() -> int:
    # joblib lowers Numba's setting in its worker processes, so a parallel grid search is not oversubscribed.
    return min(joblib.cpu_count(), int(os.environ.get("NUMBA_NUM_THREADS") or joblib.cpu_count()))


def run_with_helpers(work: Callable[[JobT], None], job: JobT, n_helpers: int) -> None:
    """Call `work(job)` here and on new threads, where the calls share out the job and any one can finish it.

    This suits jobs of under a millisecond: nobody waits for a helper to start, and a late one does nothing.
    """
    if not n_helpers:
        work(job)
        return
    errors: list[BaseException] = []

    def join_in(turn: threading.Lock) -> None:
        if turn.acquire(blocking=False):
            try:
                work(job)
            except BaseException as error:
                errors.append(error)
            finally:
                turn.release()

    turns = [threading.Lock() for _ in range(n_helpers)]
    try:
        for turn in turns:
            _thread.start_new_thread(join_in, (turn,))  # a `Thread` would wait until it runs
        work(job)
    finally:
        for turn in turns:
            turn.acquire()
    if errors:
        raise errors[0]


class ThreadPool:
    """The calling thread and its helpers. They last for one `with` block, so a fork never lacks them."""

    def __init__(self, size: int = 1, stop: threading.Event | None = None) -> None:
        self.size = size
        self._stop = stop or threading.Event()
        self._pool = ThreadPoolExecutor(size - 1) if size > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if error[0] is not None:  # Ctrl-C may come while the helpers are being started
            self._stop.set()
        if self._pool is not None:
            self._pool.shutdown()

    def alone(self) -> "ThreadPool":
        """A pool of one for use inside a job, which stops when this pool does."""
        return ThreadPool(1, self._stop)

    def check(self) -> None:
        """Raise `Stopped` if the pool has been told to stop. A long job calls this now and then."""
        if self._stop.is_set():
            raise Stopped

    def map(
        self,
        work: Callable[[JobT, int], ResultT],
        jobs: Iterable[JobT],
        first: Callable[[], object] | None = None,
    ) -> list[ResultT]:
        """Call `work(job, worker)` for each job. `worker` numbers the thread, for picking its own buffers.

        The calling thread runs `first` before it joins the others.
        """
        numbered = list(enumerate(jobs))
        results: list[Any] = [None] * len(numbered)
        waiting = iter(numbered)
        errors: list[BaseException] = []

        def take_jobs(worker: int) -> None:
            try:
                if first and not worker:
                    first()
                for place, job in waiting:
                    self.check()
                    results[place] = work(job, worker)
            except BaseException as error:
                errors.append(error)  # before the others hear of it, so the first error is the cause
                self._stop.set()

        helpers = range(1, min(self.size, len(numbered)))
        running = [self._pool.submit(take_jobs, worker) for worker in helpers] if self._pool else []
        take_jobs(0)
        try:
            if running:
                wait(running)
        except KeyboardInterrupt:
            self._stop.set()
            raise
        if errors:
            raise next((error for error in errors if not isinstance(error, Stopped)), errors[0])
        return results
