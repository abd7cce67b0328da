"""What a regressor's predictions achieve on a metric that is the best of all predictions, as a loss is.

A row's anchor is the row itself, with its target moved until the metric would predict for it what the model
did. So a variance gives the squared error of the prediction, and a pinball loss that of the quantile.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from treesmith.data.targets import as_table
from treesmith.objective.groups import Compile, Groups, GroupTotals

# The weights at which an anchor is tried, for the rows whose value has not yet settled.
COMPILED_COPIES, PYTHON_COPIES = 2.0 ** np.arange(20, 53, 4), 2.0 ** np.arange(8, 21, 4)
SETTLED = 1e-3  # the relative change in a row's value, as its anchor doubles, that ends the search
NEARLY_SETTLED = 0.03  # and that will do if rounding allows no better; extrapolation squares it
MAX_PYTHON_VALUES = 2**23  # that one round of heavier anchors may pass to a metric that runs as Python
MAX_SECANT_STEPS = 6
MAX_TRIED_COLUMNS = 8
PREDICTION_TOLERANCE = 1e-4  # relative to the spread of the predictions; a prior may shrink one a little
SUM_TOLERANCE = 0.01  # relative; the rows' losses at a group's own prediction must add up to its metric


class Loss(NamedTuple):
    """A regressor's metric that adds up what its prediction achieves on each row."""

    sign: int  # -1 if the metric is the least of any prediction, and 1 if it is the most
    is_total: bool  # compute_metric adds up over the rows, and is no average
    is_target: np.ndarray  # which columns of the metric's table hold what is predicted
    is_squared_error: bool


@np.errstate(all="ignore")
def find_loss(compile: Compile, data: np.ndarray, y: np.ndarray) -> Loss | None:
    """Try the metric on these few rows. Its target is y or, if its table lacks y, any column that serves."""
    table = as_table(data).astype(np.float64)
    holds_y = (table == y[:, np.newaxis]).all(axis=0)
    for is_target in [holds_y] if holds_y.any() else np.eye(table.shape[1], dtype=bool)[:MAX_TRIED_COLUMNS]:
        target = table[:, is_target.argmax()]
        low, high = np.quantile(target, [0.1, 0.9], method="nearest")
        usual = table[(low <= target) & (target <= high)] if low < high else table  # extremes settle slowly
        # Rows of a single target would not show which way is worse, so they get others nearby.
        nearby = usual if np.ptp(target) else np.where(is_target, 0.75 * usual + 0.25 * (usual == 0), usual)
        with suppress(Exception):  # the user's code may raise anything on rows whose target was moved
            if loss := _loss_on(compile, _like(data, np.vstack([usual, nearby])), is_target):
                return loss
    return None


def _loss_on(compile: Compile, data: np.ndarray, is_target: np.ndarray) -> Loss | None:
    y = as_table(data)[:, is_target.argmax()]
    whole = Groups(np.arange(len(y))[np.newaxis], np.full((1, len(y)), 64.0))
    totals = GroupTotals(compile(data, y), whole)
    [total], [predicted] = totals.with_predictions(whole)
    if len(predicted) != 1 or not np.isfinite((own := predicted[0]) + total):
        return None
    # Within the range of the targets, as a rate must stay positive and a probability below 1.
    tried = np.repeat(
        [own, own - 0.9 * min(abs(own - y.min()), abs(own) or np.inf), own + 0.9 * abs(y.max() - own)], len(y)
    )
    rows = np.tile(np.arange(len(y)), 3)
    if (values := row_tangents(compile, data[rows], is_target, tried)) is None:
        return None
    at_own, below, above = 64 * values.reshape(3, -1).sum(axis=1)
    slack = SUM_TOLERANCE * min(abs(at_own), abs(above + below - 2 * at_own)) + 1e-6 * abs(at_own)
    sign = int(np.sign(np.nan_to_num(2 * at_own - below - above)))
    if not (
        sign and abs(at_own - total) <= slack and max(sign * below, sign * above) <= sign * at_own + slack
    ):
        return None
    squares = (y[rows] - tried) ** 2
    is_squared = np.allclose(values / values.mean(), squares / squares.mean(), rtol=1e-3, atol=1e-6)
    return Loss(sign, totals.is_total, is_target, is_squared)


@np.errstate(all="ignore")
def row_tangents(
    compile: Compile, data: np.ndarray, is_target: np.ndarray, predictions: np.ndarray
) -> np.ndarray | None:
    """What each prediction achieves on its row, in the metric's unit. None if some row has no anchor."""
    table = as_table(data).astype(np.float64)
    # Rows that differ only in their target, and have one prediction, share an anchor.
    keys = np.column_stack([predictions, table[:, ~is_target]])
    _, firsts, anchor_of = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    wanted, anchor_of = predictions[firsts], anchor_of.ravel()
    anchors = Groups(len(table) + np.arange(len(firsts))[:, np.newaxis], np.ones((len(firsts), 1)))
    tolerance = PREDICTION_TOLERANCE * wanted.std() + 1e-9 * np.abs(wanted).max()
    some = np.arange(0, len(table), len(table) // 32 + 1)
    moved, last_moved, last_found = wanted, np.zeros(len(wanted)), np.zeros(len(wanted))
    for _ in range(MAX_SECANT_STEPS):
        extended = np.vstack([table, np.where(is_target, moved[:, np.newaxis], table[firsts])])
        compiled = compile(_like(data, extended), extended[:, is_target.argmax()])
        totals = GroupTotals(compiled, anchors.take(anchor_of[some]).joined_by(some).times(64))
        copies = COMPILED_COPIES if totals.is_compiled else PYTHON_COPIES
        found = totals.with_predictions(anchors.times(copies[0]))[1][:, 0]
        if not (is_off := ~(np.abs(found - wanted) <= tolerance)).any():
            return _limits(totals, anchors, anchor_of, copies, predictions == 0)
        step = np.where(is_off, (wanted - found) * (moved - last_moved) / (found - last_found), 0.0)
        if not np.isfinite(step).all():
            break
        moved, last_moved, last_found = moved + step, moved, found
    return None


def _limits(
    totals: GroupTotals, anchors: Groups, anchor_of: np.ndarray, copies: np.ndarray, may_diverge: np.ndarray
) -> np.ndarray | None:
    """What each row adds to its anchor, extrapolated from two weights to an anchor of infinite weight.

    An extreme row needs a heavier anchor. Where a rate of 0 was predicted for a count, there is no limit.
    """
    rows = np.arange(len(anchor_of))
    values, changes = np.zeros(len(rows)), np.full(len(rows), np.inf)
    for weight in copies:
        if weight > copies[1] and not totals.is_compiled and len(rows) * weight > MAX_PYTHON_VALUES:
            break
        used, place = np.unique(anchor_of[rows], return_inverse=True)
        light, heavy = (
            totals(scaled.take(place).joined_by(rows)) - totals(scaled)[place]
            for scaled in (anchors.take(used).times(weight), anchors.take(used).times(2 * weight))
        )
        typical = np.quantile(np.abs(values if weight > copies[0] else heavy), 0.75) or np.abs(heavy).mean()
        change = np.where(heavy == light, 0.0, np.abs(heavy - light) / np.maximum(np.abs(heavy), typical))
        is_better = change < changes[rows]
        values[rows[is_better]], changes[rows[is_better]] = (2 * heavy - light)[is_better], change[is_better]
        rows = rows[changes[rows] > SETTLED]
        if not len(rows) or (weight > copies[0] and may_diverge[rows].all()):
            break
    values[may_diverge & (changes > SETTLED)] *= np.inf
    return (
        values if (may_diverge | (changes <= NEARLY_SETTLED)).all() and not np.isnan(values).any() else None
    )


def _like(data: np.ndarray, table: np.ndarray) -> np.ndarray:
    """A table in the form of the metric's data, which may be a vector."""
    return table.reshape(-1, *data.shape[1:]).view(type(data))
