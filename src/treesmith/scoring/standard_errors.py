"""The standard error of a model's scores for each row."""

import numpy as np
from scipy.special import erfcx

from treesmith.data.sparse import Matrix
from treesmith.fitting.record import PAIRED
from treesmith.tree.model import Model

ROWS_PER_BLOCK = 20_000


def standard_errors(model: Model, X: Matrix, n_threads: int) -> np.ndarray:
    if model.trees[0].errors is None:
        raise ValueError(
            f"There are no standard errors, as the metric {model.metric_name} lacks compute_standard_error."
        )
    share = model.settings.get(PAIRED) if len(model.trees) >= 4 else None
    result = np.empty((len(X), model.trees[0].scores.shape[1]))
    for start in range(0, len(X), ROWS_PER_BLOCK):
        block = slice(start, start + ROWS_PER_BLOCK)
        leaves = model.predictor.leaves(X[block], n_threads).T
        if share:
            scores = np.array([tree.scores[at] for tree, at in zip(model.trees, leaves, strict=True)])
            result[block] = _of_pairs(scores, share)
        else:  # exact for one tree; for an average, an upper bound
            errors = (tree.errors[at] for tree, at in zip(model.trees, leaves, strict=True))  # type: ignore[index]
            result[block] = sum(errors) / len(model.trees)
    return result


def _of_pairs(scores: np.ndarray, sample_share: float) -> np.ndarray:
    """The bootstrap of little bags (Sexton and Laake, 2009), with bags of two trees.

    Two trees of one sample agree by as much as the sample moves the forest, so their covariance over the
    samples is the forest's variance. Few trees measure that roughly, and may even find it negative, so this
    takes its mean given that it is positive. The trees' own randomness is then added.
    """
    n_pairs = len(scores) // 2
    first, second = scores[0 : 2 * n_pairs : 2], scores[1::2]
    between = ((first + second) / 2).var(axis=0, ddof=1)
    within = (((first - second) / 2) ** 2).mean(axis=0)
    covariance, doubt = between - within, np.hypot(between, within) * np.sqrt(2 / n_pairs)
    z = np.divide(covariance, doubt, out=np.zeros_like(doubt), where=doubt > 0)
    positive = covariance + doubt * np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
    return np.sqrt(sample_share * positive + between / n_pairs)
