"""What `min_samples_leaf="auto"` is. It follows from how the metric behaves on small groups of the rows.

The trials draw from a fixed seed and count each row once, so a metric and a table always give one size.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import pairwise

import numpy as np
from scipy.special import exprel, ndtri

from treesmith.compiler.compiled import Additivity, CompiledMetric
from treesmith.data.targets import as_table, mixed_target
from treesmith.fitting.problem import Problem
from treesmith.objective.groups import Groups, GroupTotals

MIN_ROWS = 20  # a smaller table has no room for larger leaves
N_TRIAL_ROWS = 256
SMALL_SIDES = (1, 2, 4, 8)
N_SPLITS = 256  # the fewest random splits that are tried for each size of side
MAX_SMALL_SIDE_LEAD = 2.0  # how many times the gain of an even split of noise a small side may gain
MAX_SORTED_COLUMNS = 8

GROUP_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
N_GROUPS = 256  # of each size that is tried
N_BELL_ROWS = 2048
MAX_WHOLE_ROWS = 20_000
# A prediction's bias is measured in standard deviations of one row's effect on it.
MAX_BIAS_OF_A_MEAN = 0.05  # what is left when the rows of the trial are only a sample
MAX_FIRST_BIAS = 0.25  # on the fewest rows: up to this it is some kind of average, and needs no more
MAX_BIAS = 0.09  # otherwise, leaves must come this close to groups of four times their size
MIN_BIAS_FALL = 0.9  # or stop gaining, as a maximum does, or a quantile of whole numbers
MIN_ROWS_FOR_BIAS = 12  # ddof=1 passes the trial with fewer, but corrects too little for a bootstrap's copies

FITTED_SIZES = GROUP_SIZES[:11]  # of the groups that a metric is asked to fit exactly
N_FITTED_GROUPS = 24
EXACT_FIT = 1e-6  # a loss of this share of a larger group's is rounding
ROWS_PER_PARAMETER = 3

MIN_EVENTS = 10  # rows above 0 that a forest's leaf should expect, where it estimates a rate
ZERO_COPIES = (16, 256, 4096)


def auto_leaf_rows(
    problem: Problem, compiled: CompiledMetric, is_forest: bool, n_rows: int, is_bagged: bool = False
) -> int:
    """The fewest rows in a leaf, for trees that are grown on `n_rows` rows like those of the problem."""
    if problem.metric.y_is_amount:  # its payoffs are estimates of effects, which are mostly noise on one row
        return max(int(min(3 * n_rows**0.5, n_rows / 20)), 1)
    if is_forest and problem.is_payoff:
        return _payoff_leaf_rows(n_rows)
    if problem.metric.is_default or problem.metric.is_payoff or len(problem.X) < MIN_ROWS:
        return 1
    needs_probabilities = problem.n_classes > 0 and problem.metric.scores_probabilities
    is_erratic = needs_probabilities or (not _is_impurity(compiled) and _favours_small_sides(compiled))
    has_own_numbers = problem.schema.classes is None and problem.metric.has_prediction
    needed = _rows_for_prediction(compiled, as_table(problem.y)) if has_own_numbers else 1
    may_be_loss = problem.metric.score_sign < 0 or not is_erratic  # a ratio may be set to 0 on small groups
    if may_be_loss and not problem.is_payoff and (n_parameters := _n_parameters(problem, compiled)) > 1:
        needed = max(needed, ROWS_PER_PARAMETER * n_parameters)
    targets = as_table(problem.y).T if has_own_numbers else ()
    per_event = max((_rows_per_event(problem, compiled, y) for y in targets), default=0.0)
    if (not is_erratic and needed == 1 and not per_event) or problem.is_payoff:
        return 1
    per_row = 1.0 if problem.counts is None else problem.counts.mean()  # the sizes below are in observations
    n = n_rows * per_row
    factor = 1 if is_forest else 2  # a single tree has no others to average its noise away
    size = min(factor * math.sqrt(n), n / 10) if is_erratic else 1
    if per_event:
        size = max(size, min(factor * MIN_EVENTS * per_event, n / 10))
    if needed > 1:  # a search also gathers rows that are alike by chance, and finds more in a larger table
        share, drawn = _weighted_shares(problem, n_rows, is_bagged)
        n *= share
        effective = min(factor * (1.5 * max(needed, MIN_ROWS_FOR_BIAS) + 3 * n**0.25), n / 5)
        size = max(size, effective / share * drawn)
    return max(int(size / per_row), 1)


def _weighted_shares(problem: Problem, n_rows: int, is_bagged: bool) -> tuple[float, float]:
    """Kish's effective sample size, and the distinct rows that a tree draws, relative to no weights.

    Both are weighted means over the rows. So they hold too where the problem is one tree's sample of a Dask
    table, whose `weights` say how often each row was drawn.
    """
    given, weights = problem.sample_weight, problem.weights
    if given is None or weights is None or problem.counts is not None:
        return 1.0, 1.0
    given, weights = given[weights > 0], weights[weights > 0]
    if given.min() == given.max():
        return 1.0, 1.0
    n_table = max(n_rows, len(weights)) if is_bagged else len(weights)
    relative, draws = given / weights.sum() * n_table, n_rows / n_table
    drawn = np.average(exprel(-draws * relative), weights=weights) / exprel(-draws) if is_bagged else 1.0
    return min(1 / float(np.average(relative, weights=weights)), 1.0), float(drawn)


@np.errstate(all="ignore")
def _rows_per_event(problem: Problem, compiled: CompiledMetric, y: np.ndarray) -> float:
    """Observations for each y above 0, if predicting 0 for such a row would lose without bound; otherwise 0.

    A deviance does so, and a search would gather the zeros into leaves whose rates are far too low. The sign
    is that one such row costs ever more among ever more zeros. A variance's cost levels off.
    """
    if y.min() != 0 or not y.any() or compiled.additivity is Additivity.NONE:
        return 0.0
    copies = np.column_stack([ZERO_COPIES, np.ones(len(ZERO_COPIES))])
    groups = Groups(np.tile([y.argmin(), np.argmax(y > 0)], (len(copies), 1)), copies)
    totals = GroupTotals(compiled, groups)
    costs = totals(groups) - totals(Groups(groups.rows, copies * [1, 0]))  # with the event, less without it
    first, second = np.abs(np.diff(costs))
    if not (second > first / 2 and second > 0.01 * abs(costs[-1])):
        return 0.0
    return 1 / float(np.average(y > 0, weights=problem.counts))


@np.errstate(all="ignore")
def _n_parameters(problem: Problem, compiled: CompiledMetric) -> int:
    """How many unlike rows the metric fits without any loss: 1 for a variance, and 2 for a line's error.

    A search would cut off such groups, whose fits are wild. A loss that gives small groups no value, and
    predicts several numbers, is taken to be guarding against just that.
    """
    if compiled.additivity is Additivity.NONE:
        return 1
    rows, y = _trial_rows(len(problem.y)), mixed_target(problem.y)
    table = as_table(compiled.data[rows])
    rows = rows[_first_of_each(table)]
    [whole] = compiled.trial_metrics(rows[np.newaxis])
    if len(rows) < 3 or not abs(whole) > 0:
        return 1
    is_loss = problem.metric.has_prediction and problem.metric.score_sign < 0 and not problem.n_classes
    is_guarded = is_loss and compiled.trial_predictions(rows[np.newaxis]).size > problem.schema.n_shares

    @cache
    def loss(size: int) -> float:
        """The lower quartile, as rows that share an x have no exact fit. NaN if the metric is no loss."""
        groups = _rotations(rows, 1, size)
        if size > 1 and np.ptp(y):  # rows of one y are fitted by a mean too
            groups = groups[np.ptp(y[groups], axis=1) > 0]
        shares = compiled.trial_metrics(groups[:N_FITTED_GROUPS]) / whole if len(groups) else np.empty(0)
        shares = np.nan_to_num(shares, posinf=0) if is_guarded else shares[np.isfinite(shares)]
        if not len(shares):
            return 0.0 if size == 1 else math.nan
        return float(np.quantile(np.abs(shares), 0.25)) if shares.min() > -EXACT_FIT else math.nan

    if not (loss(2) <= EXACT_FIT and loss(1) <= EXACT_FIT):
        return 1
    for size, larger in pairwise(size for size in FITTED_SIZES[1:] if size <= len(rows)):
        if not loss(larger) <= EXACT_FIT:  # the loss of a variance with outliers rises too, but by degrees
            return size if loss(size) <= EXACT_FIT * loss(larger) else 1
    return 1


def _payoff_leaf_rows(n_rows: int) -> int:
    """For a forest with a payoff, whose fully grown trees would bet on single rows."""
    return max(int(min(0.3 * n_rows**0.5, n_rows / 50)), 1)


def _is_impurity(compiled: CompiledMetric) -> bool:
    """Whether the metric adds up over leaves and no split makes it worse, as with any loss of a best answer.

    A row then gains no more than its own loss, however small its side.
    """
    if compiled.additivity is Additivity.NONE:
        return False
    groups, n_left = _small_splits(len(compiled.data))
    deltas = compiled.trial_deltas(groups, n_left)
    if not np.isfinite(deltas[n_left == 1]).any():  # it may divide by a spread, so nothing bounds a gain
        return False
    deltas = deltas[np.isfinite(deltas)]
    if not deltas.any():
        return False
    if deltas.min() >= 0:
        return True
    # A loss may be rounding. The largest gain alone is no guide to that, as a ratio's can be huge.
    value = abs(compiled.compute_metric(compiled.data[np.unique(groups)]))
    return bool(-deltas.min() <= 1e-6 * np.fmin(deltas.max(), value or np.nan))


def _favours_small_sides(compiled: CompiledMetric) -> bool:
    """Whether splits of noise gain far more when one side is small. A search would then cut off noise."""
    rows = _trial_rows(len(compiled.data))

    def deltas(groups: np.ndarray, side: int) -> np.ndarray:
        """With the first `side` rows of each group on the left; and on the right, if that matters."""
        found = compiled.trial_deltas(groups, np.full(len(groups), side))
        if not compiled.is_symmetric:
            mirrored = compiled.trial_deltas(groups[:, ::-1], np.full(len(groups), len(rows) - side))
            found = np.append(found, mirrored)
        return np.where(np.isfinite(found), found, 0)

    def random_deltas(side: int) -> np.ndarray:
        return deltas(_random_groups(rows, side, len(rows)), side)

    usual = np.abs(random_deltas(len(rows) // 2)).mean()
    if any(random_deltas(side).clip(0).mean() > MAX_SMALL_SIDE_LEAD * usual for side in SMALL_SIDES):
        return True
    # A few rows are seldom alike by chance, but a search finds those that are, and a ratio may divide by
    # their spread. To a variance, k such rows gain only about k times the usual.
    columns = as_table(compiled.data[rows]).T[:MAX_SORTED_COLUMNS]
    return any(
        deltas(_rotations(rows[order], side, len(rows)), side).clip(0).mean()
        > MAX_SMALL_SIDE_LEAD * (side + 2) * usual
        for order in columns.argsort(axis=1, kind="stable")
        for side in SMALL_SIDES[1:]
    )


def _first_of_each(table: np.ndarray) -> np.ndarray:
    """The places of the rows that equal no earlier row."""
    order = np.lexsort(table.T)
    ordered = table[order]
    return np.sort(order[np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))])


@lru_cache(maxsize=32)
def _trial_rows(n_rows: int) -> np.ndarray:
    return np.random.default_rng(0).choice(n_rows, min(n_rows, N_TRIAL_ROWS), replace=False)


def _rotations(rows: np.ndarray, step: int, length: int) -> np.ndarray:
    """The groups of `length` rows in a row that start at every `step`-th, wrapping round at the end."""
    return rows[(np.arange(0, len(rows), step)[:, np.newaxis] + np.arange(length)) % len(rows)]


def _random_groups(rows: np.ndarray, side: int, length: int) -> np.ndarray:
    """Each row is as often among a group's first `side`, so an outlier weighs the same for every side."""
    random, n_rounds = np.random.default_rng(0), math.ceil(N_SPLITS * side / len(rows))
    return np.vstack([_rotations(random.permutation(rows), side, length) for _ in range(n_rounds)])


@lru_cache(maxsize=32)
def _small_splits(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Groups of six rows, and how many of each go left: each row alone, and some threes."""
    rows = _trial_rows(n_rows)
    ones, threes = _rotations(rows, 1, 6), _rotations(rows, 3, 6)
    return np.vstack([ones, threes]), np.repeat([1, 3], [len(ones), len(threes)])


@np.errstate(all="ignore")
def _rows_for_prediction(compiled: CompiledMetric, targets: np.ndarray) -> int:
    """The size from which random groups predict, on average, about what much larger ones do.

    That is 1 for a mean. But every quantile of one row is that row, and averaging trees removes no bias.
    Of several targets, the first stands for all, with the first part of the predictions.
    """
    y, n_targets = targets[:, 0], targets.shape[1]

    def predict(groups: np.ndarray) -> np.ndarray:
        return np.array_split(compiled.trial_predictions(groups), n_targets, axis=1)[0]

    ranked = np.argsort(y, kind="stable")
    evenly = ranked[((np.arange(N_GROUPS) + 0.5) * len(y) / N_GROUPS).astype(int)]
    # A mean that is shrunk towards the table's is unbiased on the table's own rows, though on no others.
    singles = predict(evenly[:, np.newaxis])
    [whole] = predict(ranked[np.newaxis, :: len(y) // MAX_WHOLE_ROWS + 1])
    if (np.abs(singles.mean(axis=0) - whole) <= MAX_BIAS_OF_A_MEAN * singles.std(axis=0)).all():
        return 1
    bell = _bell_shaped_rows(y, ranked)
    predictions = cache(partial(_group_predictions, predict, bell))
    # A variance or a slope may need a few rows to have any value.
    fewest = next((size for size in GROUP_SIZES if len(predictions(size)) >= N_GROUPS / 4), 0)
    if not fewest:
        return 1
    [whole], first = predict(bell[np.newaxis]), predictions(fewest, 4 * N_GROUPS)
    unit = np.max([predictions(size).std(axis=0) * size**0.5 for size in (fewest, 16 * fewest)], axis=0)
    unit += 1e-9 * np.abs(whole) + np.finfo(float).tiny  # for a number that is the same in every group
    chance = 4 * first.std(axis=0) / len(first) ** 0.5  # four standard errors
    if not (np.abs(first.mean(axis=0) - whole) > np.maximum(chance, MAX_FIRST_BIAS * unit / fewest)).any():
        return 1
    least, last_bias = fewest + 1.0, math.inf
    for size in GROUP_SIZES:
        if size >= least:
            bias = np.max(np.abs(predictions(size).mean(axis=0) - predictions(4 * size).mean(axis=0)) / unit)
            if not MAX_BIAS < bias < MIN_BIAS_FALL * last_bias:
                break
            least, last_bias = size * bias / MAX_BIAS, bias  # a bias falls no faster than 1 / size
    return size


def _group_predictions(
    predict: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, size: int, count: int = N_GROUPS
) -> np.ndarray:
    """What random groups of the rows predict, where they can. Together they hold the rows evenly."""
    places = ((np.arange(count * size) + 0.5) * len(rows) / (count * size)).astype(int)
    found = predict(np.random.default_rng(0).permutation(rows[places]).reshape(-1, size))
    return found[np.isfinite(found).all(axis=1)]


def _bell_shaped_rows(y: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """Rows, some of them repeated, whose y is about normal.

    A skewed y would make a median look biased and a low quantile unbiased. Within a leaf, most of the skew
    is gone.
    """
    values, starts, counts = np.unique(y[ranked], return_index=True, return_counts=True)
    low, high = np.quantile(values, [0.1, 0.9])
    scores = ndtri((np.arange(N_BELL_ROWS) + 0.5) / N_BELL_ROWS)
    wanted = (low + high) / 2 + scores * (high - low) / 6
    nearest = np.searchsorted((values[:-1] + values[1:]) / 2, wanted)
    return ranked[starts[nearest] + np.random.default_rng(0).integers(counts[nearest])]
