"""The best tree of any depth for a table of payoffs."""

import math
from typing import NamedTuple

import numpy as np

from treesmith.search.optimal.chains import MANY_LEVELS, Chains, level_orders, table_chains
from treesmith.search.optimal.costs import Costs, SizeLimits, row_losses, whole_costs
from treesmith.search.optimal.lanes import N_LANES
from treesmith.search.optimal.plans import Branch, PlanReader, goes_left, leaf_rows
from treesmith.search.optimal.solver import Solver
from treesmith.search.optimal.state import FREE_GAIN
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.splitting.settings import TreeJob

MAX_STAKE_PER_COST = 1024
MAX_LEVEL_ORDERS = 4  # of a column of many levels: one for each of the answers that gain most
MAX_BOUNDED_LEVELS = 256  # with more, the bound that gives each level a split of its own says nothing


class Found(NamedTuple):
    """The best tree that a search found."""

    branch: Branch | None
    gap: float  # the most that another tree may gain beyond it, as a total and net of the splits' price
    is_coarse: bool = False  # it avoids losses so large that they blurred the others, so search again from it


class PayoffSearch:
    """Improves a tree until it is the best one, or until another thread sets `stop[0]`."""

    def __init__(
        self,
        table: RankedTable,
        job: TreeJob,
        payoffs: np.ndarray,
        price: float,
        start: Branch | None,
        stop: np.ndarray,
    ) -> None:
        """`payoffs` are by answer and row. Every weight is positive, and each split costs the price."""
        self.table = table
        self.job = job
        self.start = start
        self.rows = np.arange(len(table.X))
        losses, leaves = row_losses(payoffs, job.weights), leaf_rows(start, table.X, self.rows)
        # Tiny losses are raised by a power of two, as no float could scale them to whole numbers.
        self.exponent = min(math.frexp(losses.max())[1], 0)
        if self.exponent:
            losses = np.ldexp(losses, -self.exponent)
            price = math.ldexp(min(price, math.ldexp(len(self.rows), self.exponent)), -self.exponent)
        known_cost = sum(losses.take(rows, axis=1).sum(axis=1).min() + price for rows in leaves)
        weight = len(table.X) if job.weights is None else job.weights.sum()
        self.costs = whole_costs(losses, price, job.weights, SizeLimits.of(job.settings, weight), known_cost)
        chains = table_chains(table, job.threads)
        if any(chain.kind == MANY_LEVELS for chain in chains) and job.settings.max_depth > 1:
            n_orders = min(len(losses) - (len(losses) == 2), MAX_LEVEL_ORDERS)
            cheapest = np.argsort(losses.sum(axis=1), kind="stable")[:n_orders]
            chains += level_orders(table, chains, losses[cheapest] - losses.mean(axis=0))
        self.chains = Chains.of(chains)
        self.solver = Solver(self.chains, self.costs, job.settings.max_depth, job.threads, stop)

    def run(self) -> Found:
        """Subtrees are solved first, the lowest before the others, as the whole tree may take too long."""
        branch, depth = self.start, self.job.settings.max_depth
        for height in range(3, depth):
            branch = self._with_best_subtrees(branch, self.rows, self.chains, depth - height, height)
        plan, cost, bound = self.solver.solve(self._cost(branch, self.rows))
        if plan is not None:
            branch = PlanReader(self.table, self.rows, self.chains, self.costs).read(plan)
        if MANY_LEVELS in self.chains.kinds and (depth > 1 or self.solver.task.has_leaf_limits):
            bound = min(bound, self._bound_for_all_sets())
        is_proved = cost - bound <= 2**depth * self.costs.rounding
        is_coarse = self.costs.rounding > 1 and int(self.costs.gains.max()) > MAX_STAKE_PER_COST * cost > 0
        gap = 0.0 if is_proved else math.ldexp((cost - bound) / self.costs.scale, self.exponent)
        return Found(branch, gap, is_coarse)

    def _with_best_subtrees(
        self, branch: Branch | None, rows: np.ndarray, chains: Chains, level: int, height: int
    ) -> Branch | None:
        """Solve the subtrees at this level below the branch, and any leaves above it, to this height."""
        if self.solver.stop[0]:
            return branch
        if level and branch is not None:
            is_left = goes_left(branch.split, self.table.X, rows)
            left, right = (
                self._with_best_subtrees(child, rows[side], chains.take(side), level - 1, height)
                for child, side in ((branch.left, is_left), (branch.right, ~is_left))
            )
            return Branch(branch.split, left, right)
        costs: Costs = self.costs.take(rows)
        solver = Solver(chains, costs, height, self.job.threads, self.solver.stop)
        plan = solver.solve(self._cost(branch, rows)).plan
        return branch if plan is None else PlanReader(self.table, rows, chains, costs).read(plan)

    def _cost(self, branch: Branch | None, rows: np.ndarray) -> int:
        leaves = leaf_rows(branch, self.table.X, rows)
        return sum(self.costs.leaf_cost(rows[leaf]) for leaf in leaves) + self.costs.price * (len(leaves) - 1)

    def _bound_for_all_sets(self) -> int:
        """A bound that also holds for the sets of many categories that were not tried.

        The floor has tried every set at the last level. At the root of two levels, no set beats giving each
        category its own best split.
        """
        solver = self.solver
        if solver.depth > 2 or solver.stop[0]:
            return 0
        worker, status = solver.thread_memory(0)[0], solver.node.status[0]
        bound = int(status["floor"])
        for chain in np.flatnonzero(self.chains.kinds == MANY_LEVELS).tolist() if solver.depth == 2 else ():
            rows, groups = self.chains.groups(chain)
            if groups[-1] >= MAX_BOUNDED_LEVELS:
                return 0
            gain = 0
            for turn in range(groups[-1] // N_LANES + 1):
                worker.lanes_of[rows] = (groups // N_LANES == turn) << groups % N_LANES
                solver.find_stumps(worker, solver.node)
                gain += int(worker.results.reshape(-1, N_LANES)[FREE_GAIN].sum())
            bound = min(bound, int(status["stake"]) - gain * self.costs.unit + self.costs.price)
        return 0 if solver.stop[0] else bound
