"""The best cut of each column, or of one sum, on the rows of one node."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treesmith.compiler.program import ALARM
from treesmith.data.schema import Column, Schema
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


class Stump(NamedTuple):
    """A tree of one split, with the statistics of the node's rows."""

    tree: Tree
    goes_right: np.ndarray
    shrinkage: float = 1.0  # the factor on its delta when columns compete


class Cuts:
    """Searches the rows of one node, which all have a positive weight."""

    def __init__(self, problem: Problem, settings: GrowthSettings) -> None:
        self.problem = problem
        self.settings = replace(settings, max_depth=1, min_gain=0.0, oblique_features=0)
        self.compiled = problem.compile(with_prediction=bool(settings.monotone.any()))

    def of_each_feature(self) -> list[Stump]:
        """The best cut of each feature that has one."""
        found = self._search(self.problem.X, self.problem.schema.columns, self.settings.monotone)
        return [Stump(self.stump(cut.split, cut.goes_right), cut.goes_right, cut.shrinkage) for cut in found]

    def stump(self, split: SplitRule, goes_right: np.ndarray, may_move_missing: bool = True) -> Tree:
        """If no row lacks the feature and it `may_move_missing`, missing values take the heavier side."""
        n_rows, n_left = len(goes_right), np.count_nonzero(~goes_right)
        rows = np.argsort(goes_right, kind="stable")
        starts, stops = np.array([[0, 0, n_left], [n_rows, n_left, n_rows]])
        is_free = np.full(3, may_move_missing and not np.isnan(self.problem.X[:, split.features]).any())
        stump = structure_from_splits([1, -1, -1], [split, None, None])
        return tree_with_statistics(stump, self.compiled, rows, starts, stops, self.problem.weights, is_free)

    def learn(self, written: Node, tree: Tree, index: int) -> Tree:
        """The stump for a written split that does not say where to cut, and stands at this index."""
        placeholder, X = split_at(tree, index), self.problem.X
        if isinstance(placeholder, ObliqueCut):
            sums = oblique_sum(X, placeholder.features, placeholder.weights)
            cut, goes_right = self._cut_of(sums, Column(), 0, "right", "the sum")
            assert isinstance(cut, AxisCut)
            return self.stump(replace(placeholder, threshold=cut.threshold), goes_right)
        assert isinstance(written, Split | CategorySplit)
        feature, missing = placeholder.feature, written.missing
        column, direction = self.problem.schema.columns[feature], self.settings.monotone[feature]
        cut, goes_right = self._cut_of(X[:, feature], column, direction, missing, repr(written.feature))
        cut = replace(cut, feature=feature)
        if missing and not np.isnan(X[:, feature]).any():
            cut = replace(cut, missing_left=missing == "left")
        stump = self.stump(cut, goes_right, may_move_missing=not missing)
        learned = split_at(stump, 0)
        if isinstance(learned, CategorySet) and not column.is_ordered:  # either set could be the left one
            if missing:
                is_crossed = learned.missing_left != (missing == "left")
            else:
                is_crossed = _is_crossed(stump, written.children, tree.scores[tree.left[index] :][:2])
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
        if (
            pins_missing
        ):  # only the order matters to a cut, so search the ranks, with the missing first or last
            keys = np.where(is_missing, -np.inf if missing == "left" else np.inf, values)
            searched, searched_column = np.unique(keys, return_inverse=True)[1].astype(np.float64), Column()
        found = self._search(
            np.ascontiguousarray(searched)[:, None], [searched_column], np.array([direction])
        )
        if not found:
            raise ValueError(
                f"No cut of {subject} parts the {len(values)} rows that reach it within the limits, "
                "such as min_samples_leaf, and with a finite delta."
            )
        goes_right = found[0].goes_right
        return split_between(0, column, values, goes_right, is_finite=pins_missing), goes_right

    def _search(self, X: np.ndarray, columns: Sequence[Column], monotone: np.ndarray) -> list[FeatureSplit]:
        problem, compiled = self.problem, self.compiled
        settings = replace(self.settings, max_features=len(columns), monotone=monotone)
        job = TreeJob(settings, problem.weights, 0, ThreadPool())
        schema = Schema(tuple(columns), problem.schema.classes)
        table = RankedTable(X, problem.y, schema, settings, compiled.program, job.threads)
        splitter = Splitter(Criterion(table, compiled, compiled.is_symmetric), job)
        results = splitter.best_per_feature(0, range(len(columns)))
        # A cut that sets off the alarm has reached a branch of the metric that must first be checked.
        for found in results:
            if found.gain >= ALARM and compiled.program and compiled.has_users_code:
                sides = np.flatnonzero(~found.goes_right), np.flatnonzero(found.goes_right)
                if revised := compiled.revised([sides], problem.weights, True):
                    self.compiled = revised
                    return self._search(X, columns, monotone)
        return results


def _is_crossed(stump: Tree, children: tuple[Node, ...], written: np.ndarray) -> bool:
    """Whether the predictions that were written below a split suit its sides better when swapped."""
    if written.shape[1] != stump.scores.shape[1]:
        return False
    has_answer = np.array([any(node.answer is not None for node in child.walk()) for child in children])
    straight, crossed = (
        np.nansum(((written - stump.scores[sides]) ** 2)[has_answer]) for sides in ([1, 2], [2, 1])
    )
    return crossed < straight
