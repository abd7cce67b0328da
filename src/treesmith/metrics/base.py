"""The methods of a metric, and their defaults."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from treesmith.metrics.totals import adds_up_over_rows


class MetricBase:
    """What a tree optimises, in plain NumPy. Each method may be static or use `self`.

    Write `compute_delta`, or write `compute_metric` and declare `greater_is_better`. With `compute_delta`
    alone, nodes show no value. These methods have no default here, and are used if you define them:

    - `compute_prediction(metric_data)`: a leaf's scores. One per class or action, of which the largest
      is the answer; or a regressor's number or vector. Without it, leaves hold class probabilities or the
      mean of y.
    - `compute_standard_error(metric_data)`: the standard error of each score.
    - `compute_score(answers, metric_data, sample_weight)`: how good a model's answers (class indices, or a
      regressor's predictions) are; greater is better. `score`, `oob_score_` and `evaluate` report it.
    - `compute_row_losses(answers, metric_data)`: in place of `compute_score`, the loss of each row's answer.
      The score is their mean, negated, and `evaluate` can also give it by leaf and with an interval.
    - `compute_row_effects(metric_data, sample_weight)`: for a regressor that predicts effects, an unbiased
      estimate of each on each row. The report draws Qini curves from them.
    - `compute_answers(probabilities, metric_data)`: class indices for `predict(X, metric_data=...)`. It
      receives the new rows' `metric_data` as given, since their y is not known.
    """

    greater_is_better: bool | None = None
    """Which way `compute_metric` improves. Only the default `compute_delta` reads it."""

    is_total: bool | None = None
    """Whether `compute_metric` adds up over rows (a profit) or averages them (a rate). None: find out."""

    honest: bool = False
    """Whether a random half of a tree's rows choose its splits, and the other half give its statistics.

    A split whose delta is not finite on that other half is removed.
    """

    needs_metric_data: bool = True
    """False if the metric is complete without it. A vector after y is then refused, as it may be weights."""

    scores_probabilities: bool = False
    """Whether `compute_score` judges a classifier's probabilities, in place of its answers."""

    action_names: Sequence[Any] | None = None
    """What a classifier answers, if not its classes. `compute_prediction` gives a score for each.

    `prepare` may set it. Where a hook takes or gives class indices as answers, they then index this list.
    """

    labels_: tuple[str, ...] = ()
    """Names in `metric_data`, such as arms, that `prepare` may set. The model keeps them for new rows."""

    score_names_: tuple[str, ...] = ()
    """Names for a regressor's scores, which `prepare` may set."""

    classes_: np.ndarray | None = None
    """The class labels, set on a copy of the metric before `prepare` runs. None for regression."""

    # Typed loosely so that a subclass may override them with static methods.
    compute_metric: Callable[..., Any]
    compute_delta: Callable[..., Any]
    compute_weight: Callable[..., Any]

    def compute_metric(self, metric_data: np.ndarray) -> float:  # type: ignore[no-redef]
        """The value shown for a group of rows."""
        raise NotImplementedError(f"{type(self).__name__} must define compute_metric(metric_data).")

    def compute_delta(self, split: np.ndarray, metric_data: np.ndarray) -> float:  # type: ignore[no-redef]
        """What a split gains; the largest wins. `split` is True for the rows that go right."""
        if self.greater_is_better is None:
            raise no_delta_error(type(self).__name__)
        left, right = _side(metric_data, ~split), _side(metric_data, split)
        is_total = self.is_total
        if is_total is None:
            is_total = adds_up_over_rows(self.compute_metric, [metric_data, left, right], len(metric_data))
        if is_total:
            after = self.compute_metric(left) + self.compute_metric(right)
        else:
            after = (self._weighted_metric(left) + self._weighted_metric(right)) / self.compute_weight(
                metric_data
            )
        before = self.compute_metric(metric_data)
        return after - before if self.greater_is_better else before - after

    def compute_weight(self, metric_data: np.ndarray) -> float:  # type: ignore[no-redef]
        """How much a group of rows counts when averages are added up."""
        return len(metric_data)

    def prepare(self, y: np.ndarray, metric_data: Any) -> Any:
        """The table of numbers that the other methods receive. A classifier's `y` holds class indices.

        If it has a parameter `sample_weight`, that receives the rows' weights, or None. If it has a
        parameter `X`, that receives the features as a matrix of floats, with categories as codes.
        """
        return y if metric_data is None else metric_data

    def set_params(self, **settings: Any) -> Self:
        """Change attributes, as a grid search over `metric__name` does."""
        if unknown := [name for name in settings if not hasattr(self, name)]:
            raise ValueError(f"{self!r} has no setting {unknown[0]!r}.")
        self.__dict__.update(settings)
        return self

    def _weighted_metric(self, metric_data: np.ndarray) -> float:
        weight = np.float64(self.compute_weight(metric_data))
        return weight * self.compute_metric(metric_data) if weight != 0 else weight

    def __repr__(self) -> str:
        settings = (
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if not name.startswith("_") and not name.endswith("_")
        )
        return f"{type(self).__name__}({', '.join(settings)})"


def _side(metric_data: Any, mask: np.ndarray) -> Any:
    """A DataFrame's rows are numbered from 0, as they are in any other group that a method receives."""
    rows = metric_data[mask]
    return rows.reset_index(drop=True) if hasattr(rows, "reset_index") else rows


def no_delta_error(name: str) -> TypeError:
    return TypeError(
        f"{name} must define compute_delta(split, metric_data), or declare greater_is_better = True or "
        "False so that a split is scored by how compute_metric improves."
    )


def defines(metric: Any, name: str) -> bool:
    """Whether the method is the user's own, not the placeholder of our base class or of another's."""
    method = getattr(metric, name, None)
    is_default = getattr(method, "__func__", None) is getattr(MetricBase, name)
    return callable(method) and not is_default and not getattr(method, "__isabstractmethod__", False)
