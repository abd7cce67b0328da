"""How well a forest does on each row, by the trees that did not draw it."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from treesmith.fitting.bagging import Bagging
from treesmith.fitting.problem import Training, takes_sample_weight
from treesmith.runtime.threads import ThreadPool
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import Tree


class BaggedTrees(NamedTuple):
    """Trees, and what it takes to draw their samples again."""

    trees: list[Tree]
    sample_seeds: list[int]
    bagging: Bagging


def out_of_bag(grown: BaggedTrees, training: Training, scoring: Any, threads: ThreadPool) -> dict[str, Any]:
    """The forest's `oob_*_` attributes. `training` has all the rows, those of weight 0 too."""
    shares, scores, has_votes = _predictions(grown, training, threads)
    if not has_votes.all():
        warnings.warn(
            f"{np.count_nonzero(~has_votes)} rows were drawn by every tree, so the out-of-bag score leaves "
            "them out; use more trees.",
            stacklevel=5,
        )
    if training.schema.classes is None:
        answers = scores[:, 0] if scores.shape[1] == 1 else scores
        figures: dict[str, Any] = {"oob_prediction_": answers}
    else:
        answers = scores.argmax(axis=1)
        figures = {"oob_decision_function_": shares}
    training = replace(training, weights=training.sample_weight)  # as `score` knows no class_weight
    judged = np.flatnonzero(has_votes & (True if training.weights is None else training.weights > 0))
    score = _score(training.take(judged), answers[judged], scoring) if len(judged) else np.nan
    return figures | {"oob_score_": score}


def _predictions(grown: BaggedTrees, training: Training, threads: ThreadPool) -> tuple[np.ndarray, ...]:
    """Each row's mean shares and mean scores, and whether any tree left it out."""
    n_rows = len(training.X)
    present = slice(None) if training.weights is None else training.weights > 0
    shares = np.zeros((n_rows, grown.trees[0].shares.shape[1]))
    scores = np.zeros((n_rows, grown.trees[0].scores.shape[1]))
    n_votes = np.zeros((n_rows, 1))
    for tree, seed in zip(grown.trees, grown.sample_seeds, strict=True):
        votes = np.ones((n_rows, 1))
        votes[present, 0] = grown.bagging.out_of_bag(seed)
        rows = np.flatnonzero(votes > 0)
        leaves, votes = Predictor([tree]).leaves(training.X, threads.size)[rows, 0], votes[rows]
        shares[rows] += votes * tree.shares[leaves]
        scores[rows] += votes * tree.scores[leaves]
        n_votes[rows] += votes
    with np.errstate(invalid="ignore"):
        return shares / n_votes, scores / n_votes, n_votes[:, 0] > 0


def _score(rows: Training, answers: np.ndarray, scoring: Any) -> float:
    classes = rows.schema.classes
    if callable(scoring):
        is_weighted = rows.weights is not None and takes_sample_weight(scoring)
        pair = (rows.y, answers) if classes is None else (classes[rows.y], classes[answers])
        return scoring(*pair, **({"sample_weight": rows.weights} if is_weighted else {}))
    if hasattr(rows.metric, "compute_score"):
        return rows.score(answers)
    return (r2_score if classes is None else accuracy_score)(rows.y, answers, sample_weight=rows.weights)
