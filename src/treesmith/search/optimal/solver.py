"""Search one node from Python, in rounds of trials that threads share.

A round's trials depend only on the rounds before it, so the number of threads changes no result.
"""

from typing import NamedTuple

import numpy as np

from treesmith.runtime.threads import ThreadPool
from treesmith.search.optimal.branching import compiled_steps, solve_node, solve_trials
from treesmith.search.optimal.chains import Chains
from treesmith.search.optimal.costs import NO_TREE, Costs
from treesmith.search.optimal.frontier import AFTER, BEFORE, BOUND, choose_trials, open_node, record_trials
from treesmith.search.optimal.state import (
    CUTS_PER_PASS,
    Capacity,
    Node,
    Worker,
    new_node,
    new_nodes_below,
    new_task,
    new_worker,
)
from treesmith.search.optimal.stumps import find_narrow_stumps, find_wide_stumps
from treesmith.splitting.settings import NO_LIMIT

MAX_ROUND = 256  # trials. Rounds start small, as each finds a better tree for the next to beat
MIN_SHARED_ENTRIES = 20_000  # a shorter pass takes less time than waking a thread


class Solution(NamedTuple):
    """What a search found, in the unit of its costs."""

    plan: np.ndarray | None  # of the best tree, if that costs less than the cap
    cost: int  # of that tree; otherwise the cap
    bound: int  # no tree that the chains allow costs less


class Solver:
    """The search for the best tree of one node's rows."""

    solves_in_kernels = True  # if not, a subclass has its own `_solve_trials`

    def __init__(
        self, chains: Chains, costs: Costs, depth: int, threads: ThreadPool, stop: np.ndarray | None = None
    ) -> None:
        """Setting `stop[0]` from another thread ends the search."""
        self.chains = chains
        self.depth = depth
        self.threads = threads if depth > 2 or len(chains.entries) > MIN_SHARED_ENTRIES else threads.alone()
        self.stop = np.zeros(1, np.int64) if stop is None else stop
        self.find_stumps = find_wide_stumps if costs.gains.dtype == np.int64 else find_narrow_stumps
        steps = compiled_steps(self.find_stumps if self.solves_in_kernels else None, depth > 2)
        self.task = new_task(steps, chains.kinds, costs, self.stop)
        self.capacity = Capacity.of(chains)
        self.node = new_node(max(depth, 2), chains, self.capacity, MAX_ROUND)
        self.is_finished = False
        self.share_done = 0.0  # a guess, for a progress bar
        self._memory: dict[int, tuple[Worker, list[Node]]] = {}

    def solve(self, cap: int, max_trials: int = NO_LIMIT) -> Solution:
        """The best tree that costs less than the cap, unless the search is stopped or runs out of trials."""
        node, status = self.node, self.node.status[0]
        worker, size = self.thread_memory(0)[0], 1 if self.depth == 1 else CUTS_PER_PASS
        open_node(worker, node, min(cap, NO_TREE))
        at_once = CUTS_PER_PASS if self.depth == 2 and self.solves_in_kernels else 1
        bound, n_cuts = 0, max(int(node.first_cut[-1]), 1)
        while not self.is_finished and max_trials > 0:
            choose_trials(worker, node, min(size, max_trials), at_once)
            trials = node.trials[: status["n_trials"]]
            trials[:] = trials[np.argsort(trials["cut"])]  # so that a pass has the cuts of few chains
            self._solve_trials(len(trials))
            record_trials(worker, node)
            if self.stop[0]:  # the floors of this round mean nothing
                break
            queue = node.queue[: status["n_queued"]]
            self.is_finished = self.depth == 1 or not len(queue)
            bound = NO_TREE if self.is_finished else int(queue[0, BOUND])
            waiting = np.maximum(queue[:, AFTER] - queue[:, BEFORE], 1)[queue[:, BOUND] < status["cap"]].sum()
            self.share_done = max(self.share_done, 1 - float(waiting / n_cuts) ** 0.5)
            max_trials -= len(trials)
            size = min(2 * size, MAX_ROUND if self.depth == 2 else MAX_ROUND // 4)
        cost = min(int(status["best"]), cap)
        return Solution(node.plan if cost < min(cap, NO_TREE) else None, cost, min(bound, cost))

    def _solve_trials(self, n_trials: int) -> None:
        def solve_pass(first: int, thread: int) -> None:
            worker, _ = self.thread_memory(thread)
            solve_trials(worker, self.node, first, min(first + CUTS_PER_PASS, n_trials))

        def solve_sides(index: int, thread: int) -> None:
            worker, below = self.thread_memory(thread)
            solve_node(worker, self.node, index, below[-1].address)

        if self.depth > 2:
            self.threads.map(solve_sides, range(n_trials))
        else:
            self.threads.map(solve_pass, range(0, n_trials, CUTS_PER_PASS))

    def thread_memory(self, thread: int) -> tuple[Worker, list[Node]]:
        if thread not in self._memory:
            below = new_nodes_below(self.depth, self.chains, self.capacity)
            self._memory[thread] = new_worker(self.task, self.capacity), below
        return self._memory[thread]
