"""The effect of each arm of an experiment on held-out rows, and how well a model orders the rows by it."""

from typing import NamedTuple

import numpy as np

from treesmith.metrics.uplift import centred_ranks
from treesmith.scoring.estimates import Columns, mean_interval
from treesmith.scoring.judged import JudgedRows
from treesmith.tree.wording import printable
from treesmith.views.node_text import score_labels


class Arm(NamedTuple):
    """A treatment, with an unbiased estimate of its effect on each row."""

    name: str
    label: str
    row_effects: np.ndarray
    score: int  # the column of the model's scores that stands for it
    baseline: int | None = None  # the column to subtract, where the scores are payoffs


def arms_of(judged: JudgedRows) -> list[Arm]:
    """Empty unless the metric reads an experiment."""
    rows, model = judged.rows, judged.model
    if not judged.is_scored:
        return []
    if rows.metric.y_is_amount and rows.schema.answers is not None:  # each payoff is an arm's outcome
        answers = rows.schema.answers.tolist()
        control, n_known = rows.metric.passive_answer(answers) or 0, model.trees[0].scores.shape[1]
        return [
            Arm(
                str(name),
                printable(f"net effect of {name}"),
                rows.data[:, k] - rows.data[:, control],
                k,
                control,
            )
            for k, name in enumerate(answers[:n_known])
            if k != control and control < n_known
        ]
    if (
        model.schema.classes is not None
        or (effects := rows.metric.row_effects(rows.data, rows.weights)) is None
    ):
        return []
    names = list(rows.metric.labels if len(rows.metric.labels) == effects.shape[1] else score_labels(model))
    if effects.shape[1] != model.trees[0].scores.shape[1]:
        raise TypeError(
            f"{rows.metric.name}.compute_row_effects must return a column for each of the model's "
            f"{model.trees[0].scores.shape[1]} scores, but returned {effects.shape[1]}."
        )
    return [
        Arm(name, "effect" if len(names) == 1 else printable(f"effect of {name}"), effects[:, k], k)
        for k, name in enumerate(names)
    ]


def effect_tables(judged: JudgedRows, arms: list[Arm]) -> tuple[Columns, Columns]:
    """A row for each arm, and the points of their Qini curves. Rows of one predicted effect are one step."""
    rows, scores = judged.rows, judged.model.predictor.scores(judged.rows.X, judged.n_threads)
    weights = np.ones(len(rows.X)) if rows.weights is None else rows.weights
    weights, lines, curves = weights / weights.sum(), [], []
    for arm in arms:
        predicted = scores[:, arm.score] - (0 if arm.baseline is None else scores[:, arm.baseline])
        effect = weights @ arm.row_effects
        areas = (arm.row_effects - effect) * centred_ranks(predicted, weights)
        intervals = [mean_interval(values, rows) or (np.nan, np.nan) for values in (arm.row_effects, areas)]
        lines.append([weights @ predicted, effect, *intervals[0], weights @ areas, *intervals[1]])
        step = np.unique(-predicted, return_inverse=True)[1]
        curves.append(
            [np.append(0, np.bincount(step, w).cumsum()) for w in (weights, weights * arm.row_effects)]
        )
    names = np.array([arm.name for arm in arms], object)
    headings = ("predicted", "effect", "effect_low", "effect_high", "qini", "qini_low", "qini_high")
    treated, gain = map(np.concatenate, zip(*curves, strict=True))
    return (
        {"arm": names, **dict(zip(headings, np.transpose(lines), strict=True))},
        {"arm": names.repeat([len(curve[0]) for curve in curves]), "treated": treated, "gain": gain},
    )
