"""Run a search until it ends, its time is up, or the user presses Ctrl-C."""

import math
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Protocol

import numpy as np

from treesmith.runtime.progress import Progress
from treesmith.search.optimal.payoff_search import Found
from treesmith.search.optimal.solver import Solver

WATCH_SECONDS = 0.05


class Search(Protocol):
    """A search whose solver stops when the clock's `stop` is set."""

    @property
    def solver(self) -> Solver: ...

    def run(self) -> Found: ...


class Clock:
    """The time that the searches of one fit may take together."""

    def __init__(self, seconds: float | None, verbose: bool | int | str) -> None:
        self.seconds_left = math.inf if seconds is None else float(seconds)
        self.verbose = verbose
        self.stop = np.array([self.seconds_left <= 0], np.int64)
        self.was_interrupted = False

    def run(self, search: Search) -> Found:
        """The search has a thread of its own, as Python notices Ctrl-C only between its kernels."""
        began, is_watched = time.monotonic(), threading.Event()

        def when_watched() -> Found:
            is_watched.wait()  # from then on, Ctrl-C cannot lose the result
            return search.run()

        with ThreadPoolExecutor(1) as pool:
            is_done = False
            try:
                running = pool.submit(when_watched)
                is_done = self._watch(running, search.solver, is_watched)
            finally:
                self.stop[0] |= not is_done
                is_watched.set()
        self.seconds_left -= time.monotonic() - began
        return running.result()

    def _watch(self, running: Future[Found], solver: Solver, is_watched: threading.Event) -> bool:
        """Show the progress, and return whether the search ended by itself."""
        began, shown = time.monotonic(), 0.0
        with Progress("Searching for the best tree", self.verbose) as progress:
            try:
                is_watched.set()
                while not running.done() and (spent := time.monotonic() - began) < self.seconds_left:
                    done = max(solver.share_done, spent / self.seconds_left)
                    progress.advance(done - shown)
                    shown = done
                    wait([running], min(WATCH_SECONDS, self.seconds_left - spent))
            except KeyboardInterrupt:
                self.was_interrupted = True
        return running.done() and not self.was_interrupted
