"""Times until an event, of which some are censored."""

from typing import Any, Literal

import numpy as np

from treesmith.data.targets import read_outcomes
from treesmith.metrics.base import MetricBase
from treesmith.metrics.columns import only_or_named
from treesmith.metrics.ready.checks import column_setting, require_regressor, require_rows
from treesmith.metrics.ready.weights import unit_weight

# The columns of the prepared table.
TIME = 0
EVENT = 1
EXPECTED = 2  # the whole table's cumulative hazard at the row's time


class LogRank(MetricBase):
    """The log-rank test, for the regressors. y is each row's time, until its event or its censoring.

    A model predicts the relative risk: a leaf's events, over those expected at the whole table's hazard.

    Parameters
    ----------
    event : str, optional
        The column of `metric_data` that is 1, True or "yes" where the event happened, and 0, False or "no"
        where the row was censored. Not needed if that is its only column.
    """

    def __init__(self, event: str | None = None) -> None:
        self.event = column_setting(self, "event", event)

    def prepare(self, y: np.ndarray, metric_data: Any, sample_weight: np.ndarray | None = None) -> np.ndarray:
        require_regressor(self, "a relative risk from times")
        event = read_outcomes(
            only_or_named(self, metric_data, self.event, "event"),
            len(y),
            f"metric_data column {self.event or 'event'!r}",
            "Write 1 or yes where the event happened, and 0 or no where the row was censored.",
        )
        require_rows(self, (event == 0) | (event == 1), event, "an event of 1, or 0 for a censored row")
        require_rows(self, y >= 0, y, "times of 0 or more in y")
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        if not weights @ event:
            raise ValueError("LogRank needs some events, but every row is censored.")
        self.unit_ = unit_weight(sample_weight)
        rank = np.unique(y, return_inverse=True)[1]
        at_risk = np.bincount(rank, weights)[::-1].cumsum()[::-1]
        hazard = np.bincount(rank, weights * event) / np.where(at_risk > 0, at_risk, 1)  # Nelson and Aalen's
        return np.column_stack([y, event, hazard.cumsum()[rank]])

    def compute_metric(self, metric_data: np.ndarray) -> float:
        """The relative risk. Rows that all left before the first event tell nothing, and get the table's."""
        expected = metric_data[:, EXPECTED].sum()
        return metric_data[:, EVENT].sum() / expected if expected > 0 else 1.0

    def compute_prediction(self, metric_data: np.ndarray) -> float:
        return self.compute_metric(metric_data)

    def compute_delta(self, split: np.ndarray, metric_data: np.ndarray) -> float:
        """The test's χ² per row. Its sums have a term for each event."""
        times = metric_data[:, TIME]
        events = times[metric_data[:, EVENT] == 1]
        at_risk = _n_from(times, events)
        share = _n_from(times[split], events) / at_risk
        tied = _n_from(events, events) - _n_from(events, events, side="right")
        others_tied = np.maximum(tied - self.unit_, 0) / np.maximum(at_risk - self.unit_, self.unit_)
        variances = share * (1 - share) * (1 - others_tied)
        return (metric_data[split, EVENT].sum() - share.sum()) ** 2 / variances.sum() / len(times)

    def compute_score(
        self, answers: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> float:
        """Harrell's concordance: how often a row that had its event has a higher risk than one that outlasted
        it. Equal risks count a half, so a constant scores 0.5.
        """
        weights = np.ones(len(answers)) if sample_weight is None else sample_weight
        event = metric_data[:, EVENT]
        # A row that is censored at the time of an event outlasts it.
        place = 2 * np.unique(metric_data[:, TIME], return_inverse=True)[1] + (event == 0)
        risk = np.unique(answers, return_inverse=True)[1]
        n_pairs = _later_pairs(place, 0 * risk, weights * event, weights)
        if not n_pairs:
            raise ValueError(
                "LogRank's score needs an event that another row outlasts; these rows have none."
            )
        concordant = _later_pairs(place, risk, weights * event, weights) / 2
        for bit in range(int(risk.max()).bit_length()):  # two ranks are ordered by their highest unequal bit
            is_higher = (risk >> bit) & 1
            concordant += _later_pairs(
                place, risk >> (bit + 1), weights * event * is_higher, weights * (1 - is_higher)
            )
        return concordant / n_pairs


def _n_from(sample: np.ndarray, times: np.ndarray, side: Literal["left", "right"] = "left") -> np.ndarray:
    """How many of the sample are at or after each time; from the right side, only those after it."""
    return len(sample) - np.searchsorted(np.sort(sample), times, side=side)


def _later_pairs(place: np.ndarray, group: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> float:
    """The sum of `earlier[i] * later[j]` over the pairs of one group in which j has the greater place."""
    span = int(place.max()) + 1
    cells, cell = np.unique(group * span + place, return_inverse=True)
    running = np.bincount(cell, later).cumsum()
    last_of_group = np.searchsorted(cells // span, cells // span, side="right") - 1
    return float(np.bincount(cell, earlier) @ (running[last_of_group] - running))
