"""The best tree of two levels for any compiled metric that adds up over leaves.

The splitter finds the best split of each side of a trial cut. An impurity's total never falls as rows are
added, which rules out most cuts; for any other metric, all are tried.
"""

import math
from itertools import compress
from typing import NamedTuple, NoReturn

import numpy as np

from treesmith.compiler.compiled import Additivity, CompiledMetric
from treesmith.compiler.program import ALARM
from treesmith.search.finalize import finalize_tree
from treesmith.search.greedy import Grower, revised_metric
from treesmith.search.optimal.chains import MANY_LEVELS, Chains, level_orders, table_chains
from treesmith.search.optimal.costs import NO_TREE, TOTAL_BITS, Costs, SizeLimits
from treesmith.search.optimal.payoff_search import Found
from treesmith.search.optimal.plans import Branch, branch_of, near_side, split_of
from treesmith.search.optimal.solver import Solver
from treesmith.search.optimal.state import NO_CUT
from treesmith.splitting.settings import TreeJob
from treesmith.splitting.splitter import Splitter
from treesmith.tree.splits import AxisCut
from treesmith.tree.tree import Tree

GAIN_ROUNDING = 1e-12  # relative: a tree must gain this much more than a smaller one
MAX_TOTAL = 1e280  # beyond this or its inverse, totals cannot be scaled to whole numbers


class _Outcome(NamedTuple):
    """The best tree below one cut."""

    gain: float  # net of the price of its splits
    n_splits: int
    cut: tuple[int, int] | None  # its chain and place; None for the tree that the search began with


class FormulaSearch(Solver):
    """Kernels choose the trials, and Python solves them. A cost is an impurity's total, rounded."""

    solves_in_kernels = False

    def __init__(
        self, grower: Grower, job: TreeJob, is_impurity: bool, price: float, start: Tree, stop: np.ndarray
    ) -> None:
        if not grower.compiled.is_compiled:  # growing the start showed the formula to be wrong
            _refuse(grower.compiled)
        self.grower = grower
        self.job = job.with_settings(requires_gain=True)
        self.start = start
        table, n_rows = grower.table, len(grower.table.X)
        self.impurity = self._total(start.metric[0], grower.root_size(job.weights)) if is_impurity else 0.0
        for total in (float(start.weight[0]), self.impurity or 1.0):
            if not 1 / MAX_TOTAL < total < MAX_TOTAL:
                raise ValueError(
                    f"search='optimal' cannot compare trees where the weights or the metric add up to "
                    f"{total:.0e}. Multiply them by a number that brings them nearer to 1."
                )
        self.rounding = GAIN_ROUNDING * max(self.impurity, abs(float(start.gain.sum())))
        self.price = price
        n_splits = start.n_leaves - 1
        self.best = _Outcome(float(start.gain.sum()) - self.price * n_splits, n_splits, None)
        # One row may change an impurity by any amount, so each has a stake above the cost of any tree.
        stake = 2 ** (TOTAL_BITS - n_rows.bit_length())
        self.scale = stake / 2 / self.impurity if self.impurity else 0.0
        whole_price = int(min(self.price * self.scale, stake))
        ones = np.ones((1, n_rows), np.int32)
        costs = Costs(ones, stake, self.scale, whole_price, 1, ones[0, :0], 0, SizeLimits())
        chains = table_chains(table, job.threads)
        chains += level_orders(table, chains, table.y[np.newaxis])
        super().__init__(Chains.of(chains), costs, job.settings.max_depth, job.threads, stop)

    @property
    def solver(self) -> Solver:
        return self

    def run(self) -> Found:
        bound = self.solve(self._cost(self.best)).bound
        is_narrowed = MANY_LEVELS in self.chains.kinds
        if not self.scale:
            gap = 0.0 if self.is_finished and not is_narrowed else math.inf
        else:
            gap = (self._cost(self.best) - (0 if is_narrowed else bound)) / self.scale
        branch = branch_of(self.start) if self.best.cut is None else self._branch(*self.best.cut)
        return Found(branch, gap if gap > 8 * self.rounding else 0.0)

    def _solve_trials(self, n_trials: int) -> None:
        outcomes = self.threads.map(lambda index, _: self._solve_trial(index), range(n_trials))
        for outcome in filter(None, outcomes):
            lead = outcome.gain - self.best.gain
            if lead > (-self.rounding if outcome.n_splits < self.best.n_splits else self.rounding):
                self.best = outcome

    def _solve_trial(self, index: int) -> _Outcome | None:
        trial = self.node.trials[index]
        trial["cost"] = NO_TREE
        if self.stop[0]:
            return None
        cut = int(trial["chain"]), int(self.node.places[trial["cut"]])
        splitter, sides, gains = self._search_sides(*cut, self.job)
        nodes = splitter.nodes[: sides[-1] + 1]
        left = np.array([-1] if len(sides) == 1 else [1, -1, -1])
        found = self.grower.compiled.node_statistics(
            splitter.state.rows, nodes["start"], nodes["stop"], left, self.job.weights
        )
        limits = splitter.state.limits
        is_allowed = len(sides) == 1 or (
            found.n_rows[0] >= limits.min_rows_to_split
            and found.n_rows.min() >= limits.min_leaf_rows
            and found.weight.min() >= limits.min_leaf_weight
        )
        gain = float(found.gain[0]) - self.price * (len(sides) - 1) + sum(gains)
        outcome = _Outcome(gain, len(sides) - 1 + int(np.count_nonzero(gains)), cut)
        if self.scale:
            if limits.min_rows_to_split > 2 or limits.min_leaf_weight:
                free = self.job.with_settings(min_leaf_rows=1, min_rows_to_split=2, min_leaf_share=0.0)
                gains = self._search_sides(*cut, free)[2]
            totals = [self._total(found.metric[side], found.size[side]) for side in sides]
            floors = [0, *(self._whole(total - gain) for total, gain in zip(totals, gains, strict=True))]
            trial["left"], trial["right"] = floors[-2:]
        if not (is_allowed and math.isfinite(gain)):
            return None
        trial["cost"] = self._cost(outcome)
        return outcome

    def _search_sides(self, chain: int, place: int, job: TreeJob) -> tuple[Splitter, list[int], list[float]]:
        """A splitter whose root has this cut, the nodes of its sides, and what splitting each gains net."""
        grower = self.grower
        splitter, sides = Splitter(grower.criterion, job._replace(threads=job.threads.alone())), [0]
        if chain != NO_CUT:
            splitter.nodes[0]["gain"] = 0.0
            placeholder = AxisCut(0, 0.0)  # the sides are given, and `_branch` works out the true split
            left = splitter.apply(0, placeholder, ~self._near_side(chain, place))
            sides = [left, left + 1]
        gains = [float(splitter.nodes[side]["gain"]) if splitter.find_best(side) else 0.0 for side in sides]
        if max(gains) < ALARM:
            net_gains = [gain - self.price if gain > self.price + self.rounding else 0.0 for gain in gains]
            return splitter, sides, net_gains
        # A cut reached a branch of the metric that no check has confirmed, so it is put to Python.
        splitter.apply(sides[int(np.argmax(gains))])
        revised = revised_metric(splitter, grower.compiled, is_thorough=False)
        if revised is None or revised.program is None:
            _refuse(revised or grower.compiled)
        self.grower = Grower(grower.table, revised)
        return self._search_sides(chain, place, job)

    def _branch(self, chain: int, place: int) -> Branch | None:
        splitter, sides, gains = self._search_sides(chain, place, self.job)
        for side in compress(sides, gains):
            splitter.apply(side)
        branch = branch_of(finalize_tree(splitter, self.grower.compiled))
        if branch is None or chain == NO_CUT:
            return branch
        is_near, feature = self._near_side(chain, place), int(self.chains.features[chain])
        split, is_left = split_of(self.grower.table, feature, np.arange(len(is_near)), is_near)
        return (
            Branch(split, branch.left, branch.right) if is_left else Branch(split, branch.right, branch.left)
        )

    def _near_side(self, chain: int, place: int) -> np.ndarray:
        return near_side(self.chains, chain, place, np.ones(self.chains.n_rows, bool))

    def _total(self, metric: float, size: float) -> float:
        return abs(float(metric if self.grower.compiled.additivity is Additivity.TOTAL else metric * size))

    def _whole(self, total: float) -> int:
        """Rounded down by more than the rounding of any gain, so that a tree that ties is still tried."""
        return int(max(total - self.rounding, 0.0) * self.scale)

    def _cost(self, outcome: _Outcome) -> int:
        return int(max(self.impurity - outcome.gain, 0.0) * self.scale) + 1 if self.scale else NO_TREE


def _refuse(metric: CompiledMetric) -> NoReturn:
    raise ValueError(f"search='optimal' needs a compiled metric. {metric.explain()}")
