"""The one interface for splitting nodes, which growth, refinement and editing all use."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from treesmith.runtime.threads import ThreadPool
from treesmith.splitting.columns.subtraction import n_known_histograms
from treesmith.splitting.columns.thresholds import split_between
from treesmith.splitting.criterion import Criterion
from treesmith.splitting.node_search import begin_search, end_search, may_split, search_features
from treesmith.splitting.partition import mark_sides, sample_columns, split_columns, split_rows
from treesmith.splitting.python_metric import PythonBackend
from treesmith.splitting.records import CLOSED, ENTRY_SHIFT, FOUND, GIVEN, READY
from treesmith.splitting.settings import TreeJob
from treesmith.splitting.state import Scratch, TreeState
from treesmith.splitting.workspace import TreeArrays, Workspace
from treesmith.tree.splits import AxisCut, CategorySet, SplitRule

MIN_SHARED_VALUES = 120_000  # fewer rows times features do not repay waking other threads
QUANTILE_EFFORT, PASS_EFFORT = 8, 32  # the work of searching one value, where that of a sum is 1


class FeatureSplit(NamedTuple):
    """The best split of one feature at a node. If it has no missing values there, they go right."""

    split: AxisCut | CategorySet
    goes_right: np.ndarray  # for each of the node's rows
    gain: float
    shrinkage: float  # the factor on the gain when features compete
    has_missing: bool


class SplitBackend(Protocol):
    """Scores the cuts of a node, and *marks* one: it fills the node's record and its rows' `goes_right`."""

    def mark_best(self, node: int) -> None:
        """Mark the best cut of the drawn features and make the node READY, if a cut is worth taking."""

    def mark_best_of(self, node: int, feature: int) -> tuple[float, float] | None:
        """Mark the feature's best cut whatever it gains, if any is allowed; return its gain and shrinkage."""


class Splitter:
    """Searches and splits the nodes of one growing tree. Node 0 holds all the rows of positive weight."""

    def __init__(
        self,
        criterion: Criterion,
        job: TreeJob,
        root_size: float = 1.0,
        may_use_up_table: bool = False,
        same_tree_as: "Splitter | None" = None,
    ) -> None:
        """`root_size` is the unit of the settings' `min_gain`.

        The last tree of a table may use it up, which spares a copy. `same_tree_as` gives another splitter's
        tree a second criterion, so that either can search any node.
        """
        self.table = criterion.table
        self.job = job
        self.given: dict[int, SplitRule] = same_tree_as.given if same_tree_as else {}
        self.is_wide: bool = same_tree_as.is_wide if same_tree_as else criterion.needs_wide_sums(job.weights)
        self.is_compiled = criterion.python_metric is None
        self.workspace = partial(criterion.workspace, self.is_wide, criterion.n_pass_rows(job.weights))
        passes = criterion.program and criterion.program.passes
        # How many times the work of a sum it takes to search one row of one feature, on average.
        self.effort = self.table.density
        if passes:
            self.effort = QUANTILE_EFFORT if passes.tries_every_cut else PASS_EFFORT
        memory = self.workspace()
        in_place = may_use_up_table and (job.weights is None or bool(job.weights.all()))
        self._tree: TreeArrays = same_tree_as._tree if same_tree_as else memory.new_tree(job, in_place)
        self.state = memory.new_state(self._tree, job, root_size)
        self.nodes = self.state.nodes
        if not (in_place or same_tree_as) and len(self.state.entries):
            self._copy_entries()
        self._backend: SplitBackend = CompiledBackend(self.state, job.threads, self.workspace, self.effort)
        if criterion.python_metric is not None:
            self._backend = PythonBackend(self.state, self.table, criterion.python_metric, job, memory)

    def find_best(self, node: int) -> bool:
        """Search a node. Returns whether a split is worth taking; `apply` then takes it."""
        record = self.nodes[node]
        record["status"] = CLOSED
        self._backend.mark_best(node)
        return record["status"] == READY

    def best_per_feature(self, node: int, features: Iterable[int]) -> list[FeatureSplit]:
        """The best split of each of these features that allows one, even if it gains nothing or loses."""
        splits = []
        for feature in features if may_split(self.state, self.nodes[node]) else ():
            if scores := self._backend.mark_best_of(node, feature):
                goes_right, values = self.goes_right(node) != 0, self.table.X[self.rows(node), feature]
                split = split_between(feature, self.table.schema.columns[feature], values, goes_right)
                splits.append(FeatureSplit(split, goes_right, *scores, bool(np.isnan(values).any())))
        self.nodes[node]["status"] = CLOSED
        return splits

    def apply(self, node: int, split: SplitRule | None = None, goes_right: np.ndarray | None = None) -> int:
        """Split a node by this split, or by the one that `find_best` found, and return its left child.

        The right child is the next node. Passing `goes_right` spares routing the rows through the split.
        """
        state, record = self.state, self.nodes[node]
        if split is not None:
            if goes_right is None:
                goes_right = ~split.goes_left(self.table.X[self.rows(node)])
            self.goes_right(node)[:] = goes_right
            self.given[node] = split
            record["kind"] = GIVEN
        elif record["status"] != READY:
            raise ValueError(f"No split has been found for node {node}.")
        split_rows(state, self.workspace().scratch, node)
        if record["depth"] + 1 < state.limits.max_depth and len(state.entries):
            self._share_presorted(self.size(node), partial(split_columns, state, node))
        return int(record["left"])

    def rows(self, node: int) -> np.ndarray:
        return self.state.rows[self.nodes[node]["start"] : self.nodes[node]["stop"]]

    def goes_right(self, node: int) -> np.ndarray:
        """1 for each of the node's rows that the split just found sends right."""
        return self.state.goes_right[self.nodes[node]["start"] : self.nodes[node]["stop"]]

    def size(self, node: int) -> int:
        return int(self.nodes[node]["stop"] - self.nodes[node]["start"])

    def _copy_entries(self) -> None:
        state, n_rows = self.state, len(self.state.rows)
        moved_to = np.full(state.columns.n_rows, n_rows << ENTRY_SHIFT, np.uint32)
        moved_to[state.rows] = np.arange(n_rows, dtype=np.uint32) << ENTRY_SHIFT
        self._share_presorted(n_rows, partial(sample_columns, state, moved_to))

    def _share_presorted(self, n_rows: int, work: Callable[[Scratch, int, int], None]) -> None:
        is_presorted = self.state.entries_of >= 0
        n_values = n_rows * int(np.count_nonzero(is_presorted))
        _share_features(self.job.threads, self.workspace, n_values, len(is_presorted), work)


class CompiledBackend(NamedTuple):
    """Scores cuts with the criterion's machine code. Threads share the features of a large node."""

    state: TreeState
    threads: ThreadPool
    workspace: Callable[[], Workspace]
    effort: float

    def mark_best(self, node: int) -> None:
        state, memory, record = self.state, self.workspace(), self.state.nodes[node]
        if begin_search(state, memory.search, memory.scratch, node):
            n_rows = int(record["stop"] - record["start"])
            n_features = int(memory.search.context[0]["n_drawn"])
            n_values = int(n_rows * (n_features - n_known_histograms(state, node)) * self.effort)
            work = partial(search_features, state, memory.search)
            _share_features(self.threads, self.workspace, n_values, n_features, work)
            end_search(state, memory.search, memory.scratch)

    def mark_best_of(self, node: int, feature: int) -> tuple[float, float] | None:
        state, scratch, search = self.state, self.workspace().scratch, self.workspace().one_feature_search
        search.features[0] = feature
        may_gain = begin_search(state, search, scratch, node)
        search_features(state, search, scratch, 0, 1)
        cut = search.cuts[0]
        if cut["found"] != FOUND:
            return None
        gain = float(cut["score"]) * float(cut["scale"])
        mark_sides(state, search, scratch, search.features[0], cut)
        if may_gain:  # if the cut gains exactly nothing, this marks the one that the tie-break prefers
            end_search(state, search, scratch)
        return gain, float(state.nodes[node]["shrinkage"])


def _share_features(
    threads: ThreadPool,
    workspace: Callable[[], Workspace],
    n_values: int,
    n_features: int,
    work: Callable[[Scratch, int, int], None],
) -> None:
    """Call `work(scratch, first, stop)` on ranges of features; the more work there is, the more ranges."""
    if not (n_shares := n_values // MIN_SHARED_VALUES):
        work(workspace().scratch, 0, n_features)
        return
    n_ranges = threads.size * (1 + min(n_shares // 4, 15))
    step = -(-n_features // n_ranges)
    threads.map(
        lambda first, _: work(workspace().scratch, first, min(first + step, n_features)),
        range(0, n_features, step),
    )
