"""The best cut of one column, or of one sum, on the rows of one node."""

from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.data.schema import Column, Schema
from treesmith.editing.nodes import Node, ObliqueSplit
from treesmith.fitting.problem import Problem
from treesmith.runtime.threads import ThreadPool
from treesmith.search.greedy import Grower
from treesmith.splitting.settings import GrowthSettings
from treesmith.tree.tree import ALL_VALUES, CATEGORY, OBLIQUE, Tree


class Cuts:
    """Each cut comes as a stump: a tree of one split, with the figures of these rows."""

    def __init__(self, problem: Problem, settings: GrowthSettings) -> None:
        self.problem, self.settings = problem, settings
        self.compiled = problem.compile(with_answer=bool(settings.monotone.any()))

    def of_feature(self, feature: int, missing: str | None = None) -> tuple[Tree | None, float]:
        """The best cut, if there is one, and the share of its delta that counts when columns compete."""
        column, values = self.problem.schema.columns[feature], self.problem.X[:, feature]
        is_ordered = column.kind != "category" or column.is_ordered
        if missing and is_ordered:
            values = _with_missing_at_one_end(values, missing)
        stump, trust = self._search(values, column, int(self.settings.monotone[feature]))
        if stump is None:
            return None, trust
        stump = replace(stump, feature=np.array([feature, -1, -1], np.int32))
        if missing and stump.missing_left[0] != (missing == "left"):
            if not is_ordered and np.isnan(values).any():
                return _mirrored(stump, column), trust
            stump = replace(stump, missing_left=np.array([missing == "left", False, False]))
        return stump, trust

    def learn(self, split: Any, tree: Tree, index: int) -> Tree:
        """The cut of a written split that has none, and whose placeholder is at this index."""
        if isinstance(split, ObliqueSplit):
            stump, subject = self._of_sum(*tree.terms_of(index)), "the sum"
        else:
            feature = int(tree.feature[index])
            stump, subject = self.of_feature(feature, split.missing)[0], repr(split.feature)
            may_turn = split.missing is None and not self.problem.schema.columns[feature].is_ordered
            if stump is not None and stump.kind[0] == CATEGORY and may_turn:
                stump = self._facing(stump, split.children, tree.scores[tree.left[index] :][:2])
        if stump is None:
            raise ValueError(
                f"No cut of {subject} parts the {len(self.problem.X)} rows that reach it within the limits, "
                "such as min_samples_leaf, and with a finite delta."
            )
        return stump

    def _of_sum(self, features: np.ndarray, weights: np.ndarray) -> Tree | None:
        sums = np.zeros(len(self.problem.X))
        for feature, weight in zip(features, weights, strict=True):  # in the order of prediction
            sums += weight * self.problem.X[:, feature].astype(np.float64)
        stump = self._search(_with_missing_at_one_end(sums, "right"), Column(), 0)[0]
        return stump and replace(
            _with_terms(stump, OBLIQUE, features, weights, False), feature=np.full(3, -1, np.int32)
        )

    def _search(self, values: np.ndarray, column: Column, direction: int) -> tuple[Tree | None, float]:
        problem = self.problem
        settings = replace(self.settings, max_features=1, monotone=np.array([direction]), oblique_features=0)
        schema = Schema((column,), problem.schema.classes)
        with ThreadPool(1) as threads:
            grower = Grower(
                np.ascontiguousarray(values)[:, None], problem.y, schema, self.compiled, settings, threads
            )
            stump, trust = grower.best_split(problem.weights, threads)
        return stump if stump.n_nodes > 1 else None, trust

    def _facing(self, stump: Tree, children: tuple[Node, ...], written: np.ndarray) -> Tree:
        """Either set of categories could go left, so let the answers that were written below decide."""
        has_answer = np.array([any(it.answer is not None for it in child.walk()) for child in children])
        if written.shape[1] != stump.scores.shape[1]:
            return stump
        straight, crossed = (
            np.nansum(((written - stump.scores[sides]) ** 2)[has_answer]) for sides in ([1, 2], [2, 1])
        )
        return (
            _mirrored(stump, self.problem.schema.columns[stump.feature[0]]) if crossed < straight else stump
        )


def _with_missing_at_one_end(values: np.ndarray, side: str) -> np.ndarray:
    """Give missing values a number beyond the others, so that every cut has them on this side."""
    is_missing = np.isnan(values)
    if is_missing.all() or not is_missing.any():
        return values
    values = values.astype(np.float64)
    end = np.nanmin(values) if side == "left" else np.nanmax(values)
    beyond = end + (-1 if side == "left" else 1) * np.ceil(max(abs(end), 1.0))
    return np.where(is_missing, np.clip(beyond, -ALL_VALUES, ALL_VALUES), values)


def _mirrored(stump: Tree, column: Column) -> Tree:
    """A category split with its sides swapped. Its children's figures are not."""
    codes = np.setdiff1d(np.arange(len(column.categories)), stump.terms)
    return _with_terms(stump, CATEGORY, codes, np.zeros(len(codes)), not stump.missing_left[0])


def _with_terms(stump: Tree, kind: int, terms: np.ndarray, weights: np.ndarray, missing_left: bool) -> Tree:
    return replace(
        stump,
        kind=np.array([kind, *stump.kind[1:]], np.uint8),
        missing_left=np.array([missing_left, False, False]),
        term_start=np.array([0, *[len(terms)] * 3], np.int64),
        terms=terms.astype(np.int32),
        term_weights=weights,
    )
