"""How a model's answers are judged on a metric. Scores, reports and cross-validation all ask here."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from treesmith.compiler.compiled import GROUP_WEIGHT, METRIC, PREDICTION, Additivity, CompiledMetric
from treesmith.data.targets import as_table
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.objective.groups import (
    Compile,
    Groups,
    GroupTotals,
    have_no_effect,
    probed_rows,
    probes,
)
from treesmith.objective.payoffs import PayoffTable, derive_payoffs, derive_with_invented_rows
from treesmith.objective.regression import Loss, find_loss, row_tangents
from treesmith.runtime.lazy import cached_property
from treesmith.splitting.settings import present_rows


class NoScore(ValueError):
    """The metric does not say what a given answer achieves on a row."""


class RowValues(NamedTuple):
    """What a model's answers achieve on each row."""

    values: np.ndarray  # greater is better
    sign: int  # -1 if people read the metric as a cost or a loss, which the values are the negative of
    is_total: bool  # compute_metric adds up over the rows, and is no average
    sizes: np.ndarray | None = None  # what each row counts for in an average, by compute_weight

    def averaged(self, weights: np.ndarray | None) -> np.ndarray:
        """Numbers with the score as their weighted mean, and its sampling error as that of their mean."""
        if self.sizes is None:
            return self.values
        size = np.average(self.sizes, weights=weights)
        ratio = np.average(self.values, weights=weights) / size
        return ratio + (self.values - ratio * self.sizes) / size if np.isfinite(ratio) else self.values


@dataclass(frozen=True, eq=False)
class Objective:
    """A prepared metric and its rows. Nothing is worked out until it is asked for."""

    metric: ResolvedMetric
    data: np.ndarray
    y: np.ndarray
    is_classifier: bool
    reads_only_y: bool
    compile: Compile

    @cached_property
    def is_plain(self) -> bool:
        """Whether accuracy or R² judges the model.

        That is so for an impurity, and for a criterion that reads only y and leaves the answers alone.
        """
        if self.metric.has_score:
            return False
        if self.metric.has_prediction and self.is_classifier and self._derived is not None:
            return self.reads_only_y and self._counts_right_answers(self._derived.values[self._rows])
        if not self.is_classifier and self._loss:
            return self._loss.is_squared_error and self._leaves_answers_alone()
        if not self.metric.has_prediction or self._leaves_answers_alone():
            return self.reads_only_y or self._is_impurity()
        if self.is_classifier:
            return self._is_impurity()
        return self.y.ndim == 1 and self._predictions.shape[1] == 1 and self._is_variance()

    @cached_property
    def payoffs(self) -> PayoffTable | None:
        """What each answer earns on each row, if the metric is the best of a few answers."""
        if self.metric.is_payoff:
            table = self.metric.payoff_table(self.data)
            return None if table is None else PayoffTable(table, self.metric.score_sign)
        is_candidate = self.is_classifier and self.metric.has_prediction and not self.is_plain
        return self._derived if is_candidate else None

    def score(self, answers: np.ndarray, weights: np.ndarray | None) -> float:
        """What these answers achieve; greater is better."""
        if self.metric.has_score:
            return self.metric.score(answers, self.data, weights)
        return float(np.average(self.row_values(answers).averaged(weights), weights=weights))

    def row_values(self, answers: np.ndarray) -> RowValues:
        """Raises `NoScore` if the score is no mean over the rows, or if there is none."""
        if self.metric.has_row_losses:
            is_total = self._compiled.additivity is Additivity.TOTAL
            return RowValues(-self.metric.row_losses(answers, self.data), -1, is_total)
        if self.metric.has_score:
            if not self.metric.score_needs_all_rows:
                return RowValues(self.data[np.arange(len(answers)), answers], self.metric.score_sign, False)
        elif self.is_classifier:
            if (table := self._table_with(np.unique(answers))) is not None:
                return self._sized(table.values[np.arange(len(answers)), answers], table.sign, table.is_total)
        elif self._loss:
            sign, is_total, is_target, _ = self._loss
            values, counted = np.zeros(len(answers)), ~self._is_skipped
            found = row_tangents(self.compile, self.data[counted], is_target, answers[counted])
            if found is not None:
                values[counted] = sign * found
                return self._sized(values, sign, is_total)
        raise self._no_score()

    def constant_answers(self) -> list[int]:
        """For a classifier: the answers that can be judged."""
        table = None if self.metric.has_score else self._table_with(np.empty(0, int))
        return [] if table is None else np.flatnonzero(~np.isnan(table.values[0])).tolist()

    def constant_predictions(self, trained: np.ndarray, weights: np.ndarray | None) -> list[np.ndarray]:
        """A regressor's rivals, each on every row: the training rows' answer, and that of these rows."""
        own = self._whole_prediction(weights)
        constants = [trained, own] if own.shape == trained.shape and np.isfinite(own).all() else [trained]
        shape = (len(self.y), len(trained)) if len(trained) > 1 else len(self.y)
        return [np.full(shape, constant) for constant in constants]

    def _whole_prediction(self, weights: np.ndarray | None) -> np.ndarray:
        """What a single leaf of all these rows would predict."""
        if not self.metric.has_prediction:
            return np.average(as_table(self.y), axis=0, weights=weights)
        rows = present_rows(len(self.y), weights)
        is_weighted = weights is not None and self._compiled.has_formula(PREDICTION)
        copies = np.asarray(weights)[rows] if is_weighted else np.ones(len(rows))
        return self._compiled.on_groups([PREDICTION], rows[np.newaxis], copies[np.newaxis])[0][0]

    def require_score(self) -> None:
        """Refuse before a fit whose last step would need a score that the metric cannot give."""
        if self.is_plain or self.metric.has_score:
            return
        if not (self.constant_answers() if self.is_classifier else self._loss):
            raise self._no_score()

    def _sized(self, values: np.ndarray, sign: int, is_total: bool) -> RowValues:
        if is_total:
            return RowValues(values, sign, True)
        alone = np.arange(len(values))[:, np.newaxis]
        [sizes] = self._compiled.on_groups([GROUP_WEIGHT], alone, np.ones(alone.shape))
        if not self.is_classifier:
            sizes[self._is_skipped] = 0
        return RowValues(values, sign, False, None if (sizes == 1).all() else sizes[:, 0])

    def _no_score(self) -> NoScore:
        hook = "compute_score(answers, metric_data, sample_weight), which returns how good the answers are"
        unskipped = self._has_gap & ~self._is_skipped if self.metric.has_prediction else None
        if unskipped is not None and unskipped.any() and self._scores_without_gaps():
            advice = f"metric_data has a missing value in row {unskipped.argmax()}, and that row still moves "
            advice += "compute_metric or compute_prediction. Leave such rows out of both, fill the gaps, or "
            advice += f"add {hook}"
        elif np.isnan(self._compiled.on_groups([METRIC], *self._mixtures)[0]).all():
            advice = (
                f"it has no compute_metric that gives a value. Add that and compute_prediction, or {hook}"
            )
        elif not self.metric.has_prediction:
            usual = "the majority class" if self.is_classifier else "the mean of y"
            advice = (
                f"its leaves answer with {usual}, whatever the metric. Add compute_prediction(metric_data), "
            )
            advice += f"so that they give the answer that is best for it; or add {hook}"
        elif self.y.ndim > 1:
            advice = "it has a compute_prediction for several targets. Add compute_row_losses(answers, "
            advice += f"metric_data), which returns the loss of each row's answers; or add {hook}"
        else:
            advice = "compute_metric is not the sum of what compute_prediction's answer achieves on each of "
            advice += "these rows. It may be a ratio, be rounded, hold a fee for the group, or be a weighted "
            advice += f"average that lacks compute_weight. Add {hook}"
        gaps = " Every row of metric_data has a missing value." if self._has_gap.all() else ""
        return NoScore(f"{self.metric.name} gives no score on held-out rows, as {advice}.{gaps}")

    def _scores_without_gaps(self) -> bool:
        """Whether the rows that have no missing value would have a score."""
        if self._has_gap.all():
            return False
        complete = replace(self, data=self.data[~self._has_gap], y=self.y[~self._has_gap])
        return bool(complete.constant_answers() if self.is_classifier else complete._loss)

    def _table_with(self, answers: np.ndarray) -> PayoffTable | None:
        """The payoffs, if they are known for these answers."""
        if not self.metric.has_prediction:
            return None
        if self._derived is not None and not np.isnan(self._derived.values[0, answers]).any():
            return self._derived
        table = self._derived_with_invented_rows
        return None if table is None or np.isnan(table.values[0, answers]).any() else table

    @cached_property
    def _compiled(self) -> CompiledMetric:
        return self.compile(self.data, self.y, with_delta=True)

    @cached_property
    def _rows(self) -> np.ndarray:
        return probed_rows(self.data, self.y)

    @cached_property
    def _mixtures(self) -> Groups:
        return probes(self._rows)[1]

    @cached_property
    def _predictions(self) -> np.ndarray:
        return self._compiled.on_groups([PREDICTION], *self._mixtures)[0]

    @cached_property
    def _derived(self) -> PayoffTable | None:
        return derive_payoffs(self._compiled, self._rows, len(self.y))

    @cached_property
    def _derived_with_invented_rows(self) -> PayoffTable | None:
        return derive_with_invented_rows(self.compile, self.data, self.y, self._predictions.shape[1])

    @cached_property
    def _loss(self) -> Loss | None:
        if not self.metric.has_prediction or self.y.ndim > 1:
            return None
        rows = self._rows
        if self._is_skipped.any():
            counted = np.flatnonzero(~self._is_skipped)
            rows = counted[probed_rows(self.data[counted], self.y[counted])]
        return find_loss(self.compile, self.data[rows], self.y[rows])

    @cached_property
    def _has_gap(self) -> np.ndarray:
        return np.isnan(as_table(self.data)).any(axis=1)

    @cached_property
    def _is_skipped(self) -> np.ndarray:
        """The rows that the metric leaves out for a missing value, as `np.nanmean` does."""
        is_skipped = np.zeros(len(self.y), bool)
        if self._has_gap.any() and not self._has_gap.all():
            complete, gaps = np.flatnonzero(~self._has_gap), np.flatnonzero(self._has_gap)
            is_skipped[gaps] = have_no_effect(self._compiled, complete, gaps)
        return is_skipped

    def _leaves_answers_alone(self) -> bool:
        """Whether `compute_prediction` gives the majority class, or the mean of y."""
        rows, copies = self._mixtures
        if not self.is_classifier:
            sums = np.einsum("ij,ijk->ik", copies, as_table(self.y)[rows])
            means = sums / copies.sum(axis=1, keepdims=True)
            if self.y.ndim > 1 and means.shape != self._predictions.shape:
                return False
            return bool((np.abs(self._predictions - means) <= 1e-9 * np.abs(means).max(axis=0)).all())
        same_class = self.y[rows][:, :, np.newaxis] == self.y[rows][:, np.newaxis]
        largest = (same_class * copies[:, np.newaxis]).sum(axis=2).max(axis=1)
        answered = ((self.y[rows] == self._predictions.argmax(axis=1)[:, np.newaxis]) * copies).sum(axis=1)
        return bool((answered == largest).all())

    @np.errstate(all="ignore")
    def _is_variance(self) -> bool:
        """Whether the metric is a multiple of the squared error about the mean of y."""
        rows, copies = pairs = self._mixtures
        squares = copies.prod(axis=1) / copies.sum(axis=1) * np.ptp(self.y[rows], axis=1) ** 2
        totals = GroupTotals(self._compiled, pairs)(pairs)
        return np.allclose(totals / totals.mean(), squares / squares.mean(), rtol=0.01, atol=1e-6)

    def _counts_right_answers(self, payoffs: np.ndarray) -> bool:
        """Whether the true class earns the same amount more than any other, on every row."""
        regrets = payoffs.max(axis=1, keepdims=True) - payoffs
        is_wrong = self.y[self._rows, np.newaxis] != np.arange(payoffs.shape[1])
        return np.allclose(regrets, regrets.max() * is_wrong, atol=1e-9 * regrets.max())

    @np.errstate(all="ignore")
    def _is_impurity(self) -> bool:
        """Whether the metric adds up over leaves, is 0 for copies of one row, and bends as two rows mix.

        The least cost of a few answers is 0 for one row too, but it is made of straight pieces.
        """
        if self._compiled.additivity is Additivity.NONE:
            return False
        singles, pairs = probes(self._rows)[:2]
        totals = GroupTotals(self._compiled, pairs)
        fewer, middle, more = (
            totals(Groups(pairs.rows, pairs.copies + np.array([0, step]))) for step in (0, 32, 64)
        )
        if not np.isfinite(scale := np.abs(middle).max()):
            return False
        if not scale:  # the rows are all alike
            return not self.metric.has_prediction and not np.ptp(self.y, axis=0).any()
        is_mixed = np.abs(middle) > 1e-9 * scale
        bends = np.abs(fewer - 2 * middle + more)[is_mixed] > 1e-9 * np.abs(middle[is_mixed])
        return bool(np.abs(totals(singles)).max() <= 1e-6 * scale and 2 * bends.sum() >= len(bends))
