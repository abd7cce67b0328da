"""How well a forest does on each row, by the trees that did not draw it."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics import r2_score

from treesmith.data.sparse import Matrix
from treesmith.data.targets import find_labels
from treesmith.fitting.ensemble.bagging import Bagging
from treesmith.fitting.problem import Problem
from treesmith.fitting.record import OutOfBag
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import uint64
from treesmith.runtime.structs import Floats, FloatTable, Longs
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import Tree


class BaggedTrees(NamedTuple):
    """Trees, and what it takes to draw their samples again."""

    trees: list[Tree]
    sample_seeds: list[int]
    bagging: Bagging


def tree_votes(
    trees: list[Tree],
    tables: Iterable[np.ndarray],
    votes: Iterable[np.ndarray],
    X: Matrix,
    n_threads: int,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each tree: the rows that it has a vote on, their leaves' entries in its table, and the votes."""
    for tree, table, vote in zip(trees, tables, votes, strict=True):
        rows = np.flatnonzero(vote > 0)
        yield rows, table[Predictor([tree]).leaves(X, n_threads)[rows, 0]], vote[rows, np.newaxis]


class VotedMean:
    """Each row's entries in some trees' tables, averaged by the trees' votes on the row."""

    def __init__(self, n_rows: int) -> None:
        self.n_votes = np.zeros(n_rows)
        self._sums = np.zeros((n_rows, 0))

    def add(self, leaves: np.ndarray, table: np.ndarray, votes: np.ndarray) -> None:
        if not self._sums.size:
            self._sums = np.zeros((len(leaves), table.shape[1]))
        _add_entries(leaves, np.ascontiguousarray(table), votes, self._sums)
        self.n_votes += votes

    def means(self) -> np.ndarray:
        """NaN for a row that has no vote."""
        with np.errstate(invalid="ignore"):
            return self._sums / self.n_votes[:, np.newaxis]


@entry_point
def _add_entries(leaves: Longs, table: FloatTable, votes: Floats, sums: FloatTable) -> None:
    for row in range(uint64(len(leaves))):
        if votes[row] > 0:
            for k in range(uint64(table.shape[1])):
                sums[row, k] += votes[row] * table[uint64(leaves[row]), k]


def mean_over_trees(
    trees: list[Tree],
    tables: Iterable[np.ndarray],
    votes: Iterable[np.ndarray],
    X: Matrix,
    n_threads: int,
) -> np.ndarray:
    """The `VotedMean` of these trees."""
    mean = VotedMean(len(X))
    for tree, table, vote in zip(trees, tables, votes, strict=True):
        mean.add(Predictor([tree]).leaves(X, n_threads)[:, 0], table, vote)
    return mean.means()


def out_of_bag(
    forest: BaggedTrees, problem: Problem, scoring: bool | Callable[..., float], n_threads: int
) -> OutOfBag:
    """`problem` has all the rows, also those of weight 0, which no tree draws."""
    present = slice(None) if problem.weights is None else problem.weights > 0

    def votes(sample_seed: int) -> np.ndarray:
        result = np.ones(len(problem.X))
        result[present] = forest.bagging.out_of_bag(sample_seed)
        return result

    tables = (np.hstack([tree.shares, tree.scores]) for tree in forest.trees)
    means = mean_over_trees(forest.trees, tables, map(votes, forest.sample_seeds), problem.X, n_threads)
    probabilities, scores = (part.copy() for part in np.hsplit(means, [forest.trees[0].shares.shape[1]]))
    has_votes = ~np.isnan(probabilities[:, 0])
    if not has_votes.all():
        warnings.warn(
            f"{np.count_nonzero(~has_votes)} rows were drawn by every tree, so the out-of-bag score leaves "
            "them out; use more trees.",
            stacklevel=6,
        )
    if problem.schema.classes is None:
        answers = predictions = scores[:, 0] if scores.shape[1] == 1 else scores
    else:
        answers, predictions = scores.argmax(axis=1), probabilities
        if problem.metric.scores_probabilities and not callable(scoring):
            answers = probabilities
    is_plain = problem.objective.is_plain
    problem = replace(problem, weights=problem.sample_weight)  # as `score` knows no class_weight
    judged = np.flatnonzero(has_votes & (True if problem.weights is None else problem.weights > 0))
    return OutOfBag(
        _score(problem.take(judged), answers[judged], scoring, is_plain) if len(judged) else np.nan,
        predictions,
    )


def _score(rows: Problem, answers: np.ndarray, scoring: bool | Callable[..., float], is_plain: bool) -> float:
    classes, labels = rows.schema.classes, rows.schema.answers
    if callable(scoring):
        is_weighted = rows.weights is not None and "sample_weight" in inspect.signature(scoring).parameters
        pair = (rows.y, answers) if classes is None or labels is None else (classes[rows.y], labels[answers])
        return scoring(*pair, **({"sample_weight": rows.weights} if is_weighted else {}))
    if not is_plain:
        return rows.score(answers)
    if classes is None or labels is None:
        return r2_score(rows.y, answers, sample_weight=rows.weights)
    return float(np.average(find_labels(labels, classes)[answers] == rows.y, weights=rows.weights))
