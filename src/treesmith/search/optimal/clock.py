"""Run a search until it ends, its time is up, or the user presses Ctrl-C."""

import math
import time
from concurrent.futures import ThreadPoolExecutor, wait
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
        began, shown = time.monotonic(), 0.0
        with ThreadPoolExecutor(1) as pool, Progress("Searching for the best tree", self.verbose) as progress:
            try:
                running = pool.submit(search.run)
                while not running.done() and (spent := time.monotonic() - began) < self.seconds_left:
                    done = max(search.solver.share_done, spent / self.seconds_left)
                    progress.advance(done - shown)
                    shown = done
                    wait([running], min(WATCH_SECONDS, self.seconds_left - spent))
            except KeyboardInterrupt:
                self.was_interrupted = True
            finally:
                self.stop[0] |= self.was_interrupted or not running.done()
        self.seconds_left -= time.monotonic() - began
        return running.result()
