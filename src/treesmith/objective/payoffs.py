"""Recognise a metric that is the best of a few answers, as a profit is, and recover its table of payoffs."""

import itertools
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from treesmith.compiler.compiled import Additivity, CompiledMetric
from treesmith.data.targets import as_table
from treesmith.objective.groups import Compile, Groups, GroupTotals, probed_rows, probes

MAX_ANCHORS_TRIED = 6  # for each answer; an anchor fails if its answer only ties with another
ANCHOR_STEP = 32  # the factor by which an anchor is made heavier, for the rows that changed its answer
MAX_COMPILED_STEPS, MAX_PYTHON_STEPS = 12, 3
N_INVENTED_ROWS = 48
N_PARTED_PAIRS = 24
PAYOFF_TOLERANCE = 1e-7  # relative


class PayoffTable(NamedTuple):
    """What each answer earns on each row."""

    values: np.ndarray  # (rows, answers), greater is better; NaN for an answer that no group was seen to give
    sign: int  # -1 if the metric is a cost, which the values are the negative of
    is_total: bool = False  # compute_metric adds up over the rows, and is no average
    is_gain: bool = True  # a split's delta is the rise in these payoffs, so the search may use them
    is_prediction: bool = True  # compute_prediction gives their means, up to a constant for the group


@np.errstate(all="ignore")
def derive_payoffs(compiled: CompiledMetric, rows: np.ndarray, n_rows: int) -> PayoffTable | None:
    """The payoffs of the first `n_rows` rows, from anchors among `rows`. None if the metric is no payoff."""
    batches = probes(rows)
    totals = GroupTotals(compiled, batches[1])
    results = [totals.with_predictions(batch) for batch in batches]
    sample = np.full((len(compiled.data), results[0][1].shape[1]), np.nan)
    anchors = {}
    for answer in range(sample.shape[1]):
        for anchor in _anchors(compiled, batches, results, answer):
            if (column := _tangent(totals, anchor, answer, rows)) is not None:
                sample[rows, answer], anchors[answer] = column, anchor
                break
    if len(anchors) < 2 or not (sign := _direction(sample, batches, results)):
        return None
    values = np.full((n_rows, sample.shape[1]), np.nan)
    for answer, anchor in anchors.items():
        if (column := _tangent(totals, anchor, answer, np.arange(n_rows))) is None:
            return None
        values[:, answer] = sign * column + 0.0
    pairs, known = batches[1], list(anchors)
    sides = sign * sample[pairs.rows][:, :, known] * pairs.copies[:, :, np.newaxis]
    means, scores = sides.sum(axis=1) / pairs.copies.sum(axis=1, keepdims=True), results[1][1][:, known]
    is_prediction = _are_close(scores - scores[:, :1], means - means[:, :1])
    return PayoffTable(values, sign, totals.is_total, _is_gain(compiled, pairs, sides), is_prediction)


def derive_with_invented_rows(
    compile: Compile, data: np.ndarray, y: np.ndarray, n_answers: int
) -> PayoffTable | None:
    """For rows among which no group gives some answer, as when a small fold has no positives.

    The anchors may then be rows that never were: real ones with other labels, and other numbers. The table
    does not say which of its columns are labels, or may be negative, so each guess is tried.
    """
    random, rows = np.random.default_rng(0), probed_rows(data, y)
    sources = random.choice(rows, N_INVENTED_ROWS + 8 * n_answers)
    cells = as_table(data)[sources].astype(np.float64)
    may_be_label = np.isin(cells, np.arange(max(n_answers, y.max() + 1))).all(axis=0)
    scaled = np.where(cells, cells, 1) * 10.0 ** random.integers(-2, 4, size=cells.shape)
    best = None
    for n_labels, is_signed in itertools.product(dict.fromkeys([n_answers, 2, 0]), (False, True)):
        changed = scaled * random.choice([-1, 1], cells.shape) if is_signed else scaled
        if n_labels:
            changed = np.where(may_be_label, random.integers(n_labels, size=cells.shape), changed)
        invented = np.where(random.random(cells.shape) < 0.7, changed, cells).reshape(-1, *data.shape[1:])
        extended = np.concatenate([data, invented.astype(data.dtype)]).view(type(data))
        with suppress(Exception):  # the user's code may raise anything on such rows
            compiled = compile(extended, np.append(y, y[sources]))
            table = derive_payoffs(compiled, np.append(rows, np.arange(len(y), len(extended))), len(y))
            if table is not None and not np.isnan(table.values[0]).any():
                return table
            best = best or table
    return best


def _anchors(
    compiled: CompiledMetric, batches: list[Groups], results: list[list[np.ndarray]], answer: int
) -> list[Groups]:
    """Probes that give this answer: the smallest first, and of middling numbers, which round least."""
    found = []
    for batch, (totals, scores) in zip(batches, results, strict=True):
        places = np.flatnonzero((scores.argmax(axis=1) == answer) & np.isfinite(totals + scores.sum(axis=1)))
        cells = np.asarray(compiled.data[batch.rows[places].ravel()], np.float64)
        sizes = np.abs(cells).reshape(len(places), -1).sum(axis=1) if len(places) else places
        ordered = places[np.argsort(sizes, kind="stable")]
        found += [batch.take([place]) for place in ordered[len(ordered) // 3 :: len(ordered) // 4 + 1]]
    return found[:MAX_ANCHORS_TRIED]


def _tangent(totals: GroupTotals, anchor: Groups, answer: int, rows: np.ndarray) -> np.ndarray | None:
    """What each row adds to the anchor's total. None if some row changes its answer however heavy it is."""
    values, waiting = np.empty(len(rows)), np.arange(len(rows))
    for _ in range(MAX_COMPILED_STEPS if totals.is_compiled else MAX_PYTHON_STEPS):
        [before] = totals(anchor)
        after, scores = totals.with_predictions(anchor.joined_by(rows[waiting]))
        values[waiting] = np.where(np.abs(after - before) > 4 * np.spacing(abs(before)), after - before, 0.0)
        if not np.isfinite(after).all():
            return None
        if not len(waiting := waiting[scores.argmax(axis=1) != answer]):
            return values
        anchor = anchor.times(ANCHOR_STEP)
    return None


def _direction(sample: np.ndarray, batches: list[Groups], results: list[list[np.ndarray]]) -> int:
    """1 if each probe's total is its own answer's and the largest of all; -1 if the smallest; else 0."""
    known = np.flatnonzero(~np.isnan(sample).all(axis=0))
    signs = {1, -1}
    for batch, (totals, scores) in zip(batches, results, strict=True):
        terms = sample[batch.rows] * batch.copies[:, :, np.newaxis]
        earned = terms.sum(axis=1)
        slack = PAYOFF_TOLERANCE * (np.abs(terms[:, :, known]).sum(axis=(1, 2)) + np.nanmedian(np.abs(terms)))
        own = np.take_along_axis(earned, scores.argmax(axis=1)[:, np.newaxis], axis=1)[:, 0]
        if (np.abs(own - totals) > slack).any():  # a NaN, as for a forbidden group, passes
            return 0
        signs = {
            sign
            for sign in signs
            if not ((sign * earned[:, known]).max(axis=1) > sign * totals + slack).any()
        }
    return signs.pop() if len(signs) == 1 else 0


def _is_gain(compiled: CompiledMetric, pairs: Groups, sides: np.ndarray) -> bool:
    """Whether parting each pair of rows gains in proportion to the rise in their payoffs."""
    rises = sides.max(axis=2).sum(axis=1) - sides.sum(axis=1).max(axis=1)
    # The pairs that disagree tell most, and a lopsided one may break a least size that the metric sets.
    even = np.flatnonzero(pairs.copies.min(axis=1) > pairs.copies.sum(axis=1) / 10)
    chosen = even[np.argsort(rises[even], kind="stable")[:: -(len(even) // N_PARTED_PAIRS + 1)]]
    gains = np.array([_gain(compiled, *pairs.take(place)) for place in chosen])
    gains, rises = gains[np.isfinite(gains)], rises[chosen][np.isfinite(gains)]
    return not rises.any() or (gains.sum() > 0 and _are_close(gains * (rises.sum() / gains.sum()), rises))


def _gain(compiled: CompiledMetric, rows: np.ndarray, copies: np.ndarray) -> float:
    repeats = copies.astype(np.intp)
    data = compiled.data[np.repeat(rows, repeats)]
    try:
        delta = compiled.compute_delta(np.repeat([False, True], repeats), data)
    except Exception:  # no real split may be like this one
        return np.nan
    return delta if compiled.additivity is Additivity.TOTAL else delta * compiled.compute_weight(data)


def _are_close(found: np.ndarray, expected: np.ndarray) -> bool:
    return bool(np.abs(found - expected).max() <= 10 * PAYOFF_TOLERANCE * np.abs(expected).max())
