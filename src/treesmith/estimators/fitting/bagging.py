"""Which rows each tree of a forest sees, and how well the trees do on the others."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from treesmith.estimators.fitting.training import Training, balanced_weights
from treesmith.threads import Team
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import Tree


@dataclass(frozen=True, eq=False)
class Bagging:
    training: Training
    n_draws: int | None  # None: every tree sees every row
    rebalance: bool

    @classmethod
    def of(cls, forest: Any, training: Training) -> "Bagging":
        rebalance = getattr(forest, "class_weight", None) == "balanced_subsample"
        return cls(training, draw_count(forest, len(training.X)), rebalance)

    def weights(self, seed: int) -> np.ndarray | None:
        """A bootstrap sample is a weight for each row: how often it was drawn."""
        weights, n_rows = self.training.weights, len(self.training.X)
        if self.n_draws is not None:
            counts = np.bincount(draw_rows(seed, n_rows, self.n_draws), minlength=n_rows)
            weights = counts.astype(np.float64) if weights is None else counts * weights
        if self.rebalance:
            weights = balanced_weights(self.training.y, weights) * (1.0 if weights is None else weights)
        return weights


def draw_count(forest: Any, n_rows: int) -> int | None:
    """How many rows each tree draws; None if it takes them all."""
    wanted = forest.max_samples
    if not forest.bootstrap:
        if wanted is not None or forest.oob_score:
            raise ValueError("max_samples and oob_score need bootstrap=True.")
        return None
    return int(
        max(round(wanted * n_rows), 1) if isinstance(wanted, float | np.floating) else wanted or n_rows
    )


def draw_rows(seed: int, n_rows: int, n_draws: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(n_rows, size=n_draws)


def out_of_bag(
    trees: list[Tree], seeds: list[int], bagging: Bagging, training: Training, scoring: Any, team: Team
) -> dict[str, Any]:
    """The forest's `oob_*_` attributes: each row is predicted by the trees that did not draw it."""
    n_rows, classes = len(training.X), training.schema.classes
    present = slice(None) if training.weights is None else training.weights > 0
    shares, scores = (
        np.zeros((n_rows, trees[0].shares.shape[1])),
        np.zeros((n_rows, trees[0].scores.shape[1])),
    )
    n_votes = np.zeros((n_rows, 1))
    for tree, seed in zip(trees, seeds, strict=True):
        weights = np.zeros(n_rows)
        weights[present] = bagging.weights(seed)
        rows = np.flatnonzero(weights == 0)
        leaves = Predictor([tree]).leaves(training.X, team.size)[rows, 0]
        shares[rows] += tree.shares[leaves]
        scores[rows] += tree.scores[leaves]
        n_votes[rows] += 1
    if not n_votes.all():
        warnings.warn(
            f"{np.count_nonzero(n_votes == 0)} rows were drawn by every tree, so the out-of-bag score leaves "
            "them out; use more trees.",
            stacklevel=4,
        )
    with np.errstate(invalid="ignore"):
        shares, scores = shares / n_votes, scores / n_votes
    judged = np.zeros(n_rows, bool)
    judged[present] = n_votes[present, 0] > 0
    if classes is None:
        truth, answers, default = training.y, scores[:, 0] if scores.shape[1] == 1 else scores, r2_score
        figures: dict[str, Any] = {"oob_prediction_": answers}
    else:
        truth, answers, default = classes[training.y], classes[scores.argmax(axis=1)], accuracy_score
        figures = {"oob_decision_function_": shares}
    if judged.any() and not callable(scoring) and hasattr(training.metric, "compute_score"):
        return figures | {"oob_score_": training.take(np.flatnonzero(judged)).score(scores[judged])}
    scoring = scoring if callable(scoring) else default
    return figures | {"oob_score_": scoring(truth[judged], answers[judged]) if judged.any() else np.nan}
