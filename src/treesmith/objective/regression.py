"""What a regressor's predictions achieve on a metric that is the best of all predictions, as a loss is.

A row's anchor is the row itself, with its y moved until the metric would predict for it what the model did.
So a variance gives the squared error of the prediction, and a pinball loss that of the predicted quantile.
"""

import numpy as np

from treesmith.objective.groups import Compile, Groups, GroupTotals, as_table

COMPILED_COPIES, PYTHON_COPIES = 2.0**20, 256.0  # of an anchor
MAX_SECANT_STEPS = 6
PREDICTION_TOLERANCE = 1e-4  # relative to the spread of the predictions; a prior may shrink one a little
SUM_TOLERANCE = 0.01  # relative; the rows' losses at a group's own prediction must add up to its metric


@np.errstate(all="ignore")
def loss_sign(compile: Compile, data: np.ndarray, y: np.ndarray) -> tuple[int, bool]:
    """-1 if the metric is the least loss of any prediction on these rows, 1 if the most gain, else 0.

    Also whether the metric is a total, and no average.
    """
    whole = Groups(np.arange(len(y))[np.newaxis], np.full((1, len(y)), 64.0))
    totals = GroupTotals(compile(data, y), whole)
    [total], [own] = totals.with_predictions(whole)
    if len(own) != 1 or not np.isfinite(own[0] + total):
        return 0, totals.is_total
    reach = np.ptp(y) or 1.0
    lower = (
        own[0] - reach if y.min() < 0 or not own[0] else own[0] / 2
    )  # a rate or a scale must stay positive
    tried = np.repeat([own[0], lower, own[0] + reach], len(y))
    rows = np.tile(np.arange(len(y)), 3)
    if (values := row_tangents(compile, data[rows], y[rows], tried)) is None:
        return 0, totals.is_total
    at_own, below, above = 64 * values.reshape(3, -1).sum(axis=1)
    slack = SUM_TOLERANCE * min(abs(at_own), abs(above - at_own)) + 1e-6 * (abs(at_own) + abs(above))
    sign = int(np.sign(np.nan_to_num(2 * at_own - below - above)))
    is_best = max(sign * below, sign * above) <= sign * at_own + slack
    return sign if is_best and abs(at_own - total) <= slack else 0, totals.is_total


@np.errstate(all="ignore")
def row_tangents(
    compile: Compile, data: np.ndarray, y: np.ndarray, predictions: np.ndarray
) -> np.ndarray | None:
    """What each prediction achieves on its row, in the metric's unit. None if it has no anchor."""
    table = as_table(data).astype(np.float64)
    holds_y = (table == y[:, np.newaxis]).all(axis=0)
    if not holds_y.any():
        return None
    # Rows that differ only in y, and have one prediction, share an anchor.
    _, firsts, anchor_of = np.unique(np.column_stack([predictions, table[:, ~holds_y]]), True, True, axis=0)
    wanted, rows = predictions[firsts], np.arange(len(y))
    anchors = Groups(len(y) + np.arange(len(firsts))[:, np.newaxis], np.ones((len(firsts), 1)))
    tolerance = PREDICTION_TOLERANCE * (wanted.std() or np.abs(wanted).max())
    moved, last_moved, last_found = wanted, np.zeros(len(wanted)), np.zeros(len(wanted))
    for _ in range(MAX_SECANT_STEPS):
        extended = np.vstack([table, np.where(holds_y, moved[:, np.newaxis], table[firsts])])
        compiled = compile(extended.reshape(-1, *data.shape[1:]).view(type(data)), np.append(y, moved))
        some = rows[:: len(y) // 32 + 1]
        totals = GroupTotals(compiled, anchors.take(anchor_of[some]).joined_by(some).times(64))
        heavy = anchors.times(COMPILED_COPIES if totals.is_compiled else PYTHON_COPIES)
        found = totals.with_predictions(heavy)[1][:, 0]
        if not (is_off := ~(np.abs(found - wanted) <= tolerance)).any():
            return _limit(totals, heavy, anchor_of.ravel())
        step = np.where(is_off, (wanted - found) * (moved - last_moved) / (found - last_found), 0.0)
        if not np.isfinite(step).all():
            break
        moved, last_moved, last_found = moved + step, moved, found
    return None


def _limit(totals: GroupTotals, anchors: Groups, anchor_of: np.ndarray) -> np.ndarray:
    """What each row adds to its anchor, extrapolated from two weights to an anchor of infinite weight."""
    rows = np.arange(len(anchor_of))
    light, heavy = (
        totals(scaled.take(anchor_of).joined_by(rows)) - totals(scaled)[anchor_of]
        for scaled in (anchors, anchors.times(2))
    )
    # A loss that grows as the logarithm of the weight has no limit: a rate of 0 was predicted for a count.
    change = np.abs(heavy - light)
    grows = change > np.maximum(np.abs(heavy), np.abs(heavy).mean()) / (2 * np.log(2 * anchors.copies[0, 0]))
    return np.where(grows, np.copysign(np.inf, heavy - light), 2 * heavy - light)
