"""The best cut of each column, or of one sum, on the rows of one node."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treesmith.compiler.compiled import METRIC, PREDICTION, CompiledMetric
from treesmith.compiler.program import ALARM
from treesmith.data.schema import Column, Schema
from treesmith.data.targets import mixed_target
from treesmith.editing.nodes import CategorySplit, Node, Split
from treesmith.fitting.problem import Problem
from treesmith.runtime.threads import ThreadPool
from treesmith.search.node_statistics import tree_with_statistics
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.splitting.columns.thresholds import split_between
from treesmith.splitting.criterion import Criterion
from treesmith.splitting.settings import GrowthSettings, TreeJob
from treesmith.splitting.splitter import FeatureSplit, Splitter
from treesmith.tree.builder import structure_from_splits
from treesmith.tree.splits import AxisCut, CategorySet, ObliqueCut, SplitRule, oblique_sum, split_at
from treesmith.tree.tree import Tree

STUMP = (1, -1, -1)  # the left children in a tree of one split


class Stump(NamedTuple):
    """A tree of one split, with the statistics of the node's rows."""

    tree: Tree
    goes_right: np.ndarray
    has_missing: bool  # whether a row of the node lacks one of the split's features
    shrinkage: float  # the factor on its delta when columns compete

    @property
    def rule(self) -> SplitRule:
        return split_at(self.tree, 0)


class Cuts:
    """Searches the rows of one node. The metric is compiled, and the table ranked, once for all nodes."""

    def __init__(
        self, problem: Problem, compiled: CompiledMetric, settings: GrowthSettings, rows: np.ndarray
    ) -> None:
        """`rows` ascend, and all have a positive weight."""
        self.problem = problem
        self.compiled = compiled
        self.rows = rows.astype(np.int32)
        self.weights = problem.weights  # of the whole table, with 0 outside the node
        if len(rows) < len(problem.X):
            self.weights = np.zeros(len(problem.X))
            self.weights[rows] = 1.0 if problem.weights is None else problem.weights[rows]
        total = problem.total_weight if self.weights is None else self.weights.sum()
        share = settings.min_leaf_share * problem.total_weight / total
        self.settings = replace(settings, max_depth=1, min_gain=0.0, oblique_features=0, min_leaf_share=share)

    def values(self, feature: int) -> np.ndarray:
        column = self.problem.X[:, feature]
        return column.copy() if len(self.rows) == len(column) else column[self.rows]

    def allows(self, rows_left: np.ndarray, share_left: np.ndarray) -> np.ndarray:
        """For each cut, whether both sides are large enough for leaves."""
        has_rows = np.minimum(rows_left, len(self.rows) - rows_left) >= self.settings.min_leaf_rows
        return has_rows & (np.minimum(share_left, 1 - share_left) >= self.settings.min_leaf_share)

    def of_features(self, table: RankedTable, features: Sequence[int], threads: ThreadPool) -> list[Stump]:
        """The best cut of each of these features that has one. Each thread searches a share of them."""

        def search(share: Sequence[int], _: int) -> list[Stump]:
            found = map(self._improved, self._search(table, self.settings.monotone, share))
            return [
                self._stump(cut.split, cut.goes_right, cut.has_missing, True, cut.shrinkage) for cut in found
            ]

        shares = [features[first :: threads.size] for first in range(min(threads.size, len(features)))]
        return [stump for stumps in threads.map(search, shares) for stump in stumps]

    def of_split(self, split: SplitRule) -> Stump:
        return self.stump(split, ~split.goes_left(self.problem.X)[self.rows], may_move_missing=False)

    def stump(self, split: SplitRule, goes_right: np.ndarray, may_move_missing: bool = True) -> Stump:
        """If no row lacks the feature and it `may_move_missing`, missing values take the heavier side."""
        has_missing = any(np.isnan(self.values(feature)).any() for feature in split.features)
        return self._stump(split, goes_right, has_missing, may_move_missing, 1.0)

    def delta(self, goes_right: np.ndarray) -> float:
        return self.compiled.node_statistics(
            *self._spans(goes_right), np.array(STUMP), self.problem.weights
        ).delta[0]

    def _improved(self, found: FeatureSplit) -> FeatureSplit:
        """Where a subclass can offer a better cut of the feature than the splitter's."""
        return found

    def _stump(
        self,
        split: SplitRule,
        goes_right: np.ndarray,
        has_missing: bool,
        may_move_missing: bool,
        shrinkage: float,
    ) -> Stump:
        is_free = np.full(3, may_move_missing and not has_missing)
        structure, spans = structure_from_splits(STUMP, [split, None, None]), self._spans(goes_right)
        tree = tree_with_statistics(structure, self.compiled, *spans, self.problem.weights, is_free)
        return Stump(tree, goes_right, has_missing, shrinkage)

    def _spans(self, goes_right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows with the left side first, and where each of a stump's nodes starts and stops in them."""
        left, right = self.rows.compress(~goes_right), self.rows.compress(goes_right)
        starts, stops = np.array([[0, 0, len(left)], [len(self.rows), len(left), len(self.rows)]])
        return np.concatenate([left, right]), starts, stops

    def learn(self, written: Node, tree: Tree, index: int) -> Stump:
        """The stump for a written split that does not say where to cut, and stands at this index."""
        placeholder = split_at(tree, index)
        if isinstance(placeholder, ObliqueCut):
            sums = oblique_sum(self.problem.X, placeholder.features, placeholder.weights)[self.rows]
            cut, goes_right = self._cut_of(sums, Column(), 0, "right", "the sum")
            assert isinstance(cut, AxisCut)
            return self.stump(replace(placeholder, threshold=cut.threshold), goes_right)
        assert isinstance(written, Split | CategorySplit)
        feature, missing = placeholder.feature, written.missing
        column, direction = self.problem.schema.columns[feature], self.settings.monotone[feature]
        values = self.values(feature)
        cut, goes_right = self._cut_of(values, column, direction, missing, repr(written.feature))
        cut = replace(cut, feature=feature)
        if missing and not np.isnan(values).any():
            cut = replace(cut, missing_left=missing == "left")
        stump = self.stump(cut, goes_right, may_move_missing=not missing)
        learned = stump.rule
        if isinstance(learned, CategorySet) and not column.is_ordered:  # either set could be the left one
            if missing:
                is_crossed = learned.missing_left != (missing == "left")
            else:
                is_crossed = _is_crossed(stump.tree, written.children, tree.scores[tree.left[index] :][:2])
            if is_crossed:
                others = tuple(np.setdiff1d(np.arange(len(column.categories)), learned.codes).tolist())
                return self.stump(CategorySet(feature, others, not learned.missing_left), ~goes_right, False)
        return stump

    def _cut_of(
        self, values: np.ndarray, column: Column, direction: int, missing: str | None, subject: str
    ) -> tuple[AxisCut | CategorySet, np.ndarray]:
        """The best cut of these values. If they have an order, `missing` can fix where missing ones go."""
        is_missing = np.isnan(values)
        searched, searched_column = values, column
        pins_missing = bool(missing and is_missing.any() and (column.kind != "category" or column.is_ordered))
        if pins_missing:
            # Only the order matters to a cut, so search the ranks, with the missing values first or last.
            keys = np.where(is_missing, -np.inf if missing == "left" else np.inf, values)
            searched, searched_column = np.unique(keys, return_inverse=True)[1].astype(np.float64), Column()
        X, threads = np.full((len(self.problem.X), 1), np.nan), ThreadPool()
        X[self.rows, 0] = searched
        schema = Schema((searched_column,), self.problem.schema.classes)
        table = ranked_table(replace(self.problem, X=X, schema=schema), self.settings, threads)
        found = self._search(table, np.array([direction]), [0])
        if not found:
            raise ValueError(
                f"No cut of {subject} parts the {len(values)} rows that reach it within the limits, "
                "such as min_samples_leaf, and with a finite delta."
            )
        goes_right = found[0].goes_right
        return split_between(0, column, values, goes_right, is_finite=pins_missing), goes_right

    def _search(
        self, table: RankedTable, monotone: np.ndarray, features: Sequence[int]
    ) -> list[FeatureSplit]:
        compiled = self.compiled
        settings = replace(self.settings, max_features=len(monotone), monotone=monotone)
        criterion = Criterion(table, compiled, compiled.is_symmetric)
        # No split is applied, so the splitter leaves the table as it is and needs no copy.
        splitter = Splitter(
            criterion, TreeJob(settings, self.weights, 0, ThreadPool()), may_use_up_table=True
        )
        results = splitter.best_per_feature(0, features)
        # A cut that sets off the alarm has reached a branch of the metric that must first be checked.
        for found in results:
            if found.gain >= ALARM and compiled.program and compiled.has_users_code:
                sides = self.rows[~found.goes_right], self.rows[found.goes_right]
                if revised := compiled.revised([sides], self.problem.weights, True):
                    self.compiled = revised
                    return self._search(table, monotone, features)
        return results


def runs_compiled(compiled: CompiledMetric) -> bool:
    """Whether a node's statistics need no call of the metric's Python."""
    methods = (METRIC, PREDICTION) if compiled.metric.has_prediction else (METRIC,)
    return compiled.is_compiled and all(map(compiled.has_formula, methods))


def ranked_table(problem: Problem, settings: GrowthSettings, threads: ThreadPool) -> RankedTable:
    """The table, laid out for a search of all its columns."""
    settings = replace(settings, max_features=problem.X.shape[1], oblique_features=0)
    return RankedTable(problem.X, mixed_target(problem.y), problem.schema, settings, threads)


def _is_crossed(stump: Tree, children: tuple[Node, ...], written: np.ndarray) -> bool:
    """Whether the predictions that were written below a split suit its sides better when swapped."""
    if written.shape[1] != stump.scores.shape[1]:
        return False
    has_answer = np.array([any(node.answer is not None for node in child.walk()) for child in children])
    straight, crossed = (
        np.nansum(((written - stump.scores[sides]) ** 2)[has_answer]) for sides in ([1, 2], [2, 1])
    )
    return crossed < straight
