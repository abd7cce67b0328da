"""Typed calls of a metric's optional hooks. Other packages see the user's object only through these."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from treesmith.data.metric_data import finite_numbers, read_metric_table, read_prepared
from treesmith.data.named_columns import NamedColumns
from treesmith.data.schema import Schema
from treesmith.metrics.base import MetricBase
from treesmith.metrics.budget import Priced
from treesmith.metrics.builtin import is_builtin
from treesmith.metrics.capabilities import Capabilities, further_parameters
from treesmith.metrics.forms import Reader, call_in_form, with_text_parsed
from treesmith.metrics.impurity import Gini, MeanSquaredError
from treesmith.metrics.payoff import PayoffMetric
from treesmith.metrics.policy import Policy
from treesmith.metrics.ready.deviances import Poisson, Tweedie
from treesmith.metrics.ready.quantiles import AbsoluteError, Quantile
from treesmith.metrics.several_targets import MeanOfLosses, MeanOfVariances

Instance = TypeVar("Instance")

_FOR_SEVERAL_TARGETS = (MeanSquaredError, AbsoluteError, Quantile, Poisson, Tweedie)


@dataclass(frozen=True, eq=False)
class ResolvedMetric(Capabilities):
    """A metric's capabilities, and typed calls of its optional hooks."""

    columns: NamedColumns | None = None  # the names and text of the prepared table, for a user's metric

    def prepare(
        self,
        y: np.ndarray,
        classes: np.ndarray | None,
        metric_data: Any,
        weights: np.ndarray | None,
        labels: tuple[str, ...] = (),
        answers: np.ndarray | None = None,
        X: np.ndarray | None = None,
    ) -> tuple["ResolvedMetric", np.ndarray]:
        """The metric as it stands for these rows, and its table of numbers.

        `labels` and `answers` are those of training, if the rows are for a fitted model.
        """
        if self.is_default and metric_data is not None:  # the default impurity is of y alone
            read_metric_table(metric_data, len(y))
            metric_data = None
        known = {"labels_": labels} if labels and hasattr(self.instance, "labels_") else {}
        instance = with_attributes(self.instance, classes_=classes, _model_answers=answers, **known)
        prepare: Callable[..., Any] = getattr(instance, "prepare", MetricBase().prepare)
        y = _read_only(y)
        optional = {"sample_weight": weights, "X": X}
        taken = {name: optional[name] for name in further_parameters(prepare) if name in optional}
        prepared = prepare(
            y,
            metric_data,
            **{name: None if array is None else _read_only(array) for name, array in taken.items()},
        )
        # y itself is a table of floats, with a column for each target.
        data, columns = (
            (read_metric_table(y, len(y)), None) if prepared is y else read_prepared(prepared, len(y))
        )
        if self.is_builtin or self.is_payoff:
            data, columns = finite_numbers(data, columns), None
        elif columns is not None and columns.has_text:
            data, columns = with_text_parsed(instance, data, columns)
        if self.calibration:
            instance.begin(data, weights)
        described = ResolvedMetric.of(instance, self.is_default)
        return replace(described, has_score=described.has_score_for(classes), columns=columns), data

    @property
    def is_built_on_builtin(self) -> bool:
        """Whether it is a built-in metric or a subclass of one, whose methods then read only one target."""
        return any(is_builtin(base) for base in type(self.instance).__mro__ if base is not MetricBase)

    def prepare_each_target(
        self, y: np.ndarray, labels: Sequence[str], metric_data: Any, weights: np.ndarray | None
    ) -> tuple["ResolvedMetric", np.ndarray]:
        """As `prepare`, for a built-in metric and a y with these columns. The result is the targets' mean."""
        if type(self.instance) not in _FOR_SEVERAL_TARGETS:
            names = ", ".join(kind.__name__ for kind in _FOR_SEVERAL_TARGETS)
            raise ValueError(
                f"{self.name} reads one target, but y has {len(labels)}. Fit a model to each; or use "
                f"{names}, or a metric of your own that derives from MetricBase."
            )
        if isinstance(self.instance, MeanSquaredError):
            data = self.prepare(y, None, metric_data, weights)[1]
            if data.ndim == 1 or data.shape[1] < len(labels):
                raise ValueError(
                    f"{self.name} reads y from the first {len(labels)} columns of metric_data, which has "
                    "fewer. Leave metric_data out."
                )
            return replace(self, instance=MeanOfVariances()), data[:, : len(labels)]
        losses, tables = [], []
        for label, target in zip(labels, y.T, strict=True):
            try:
                prepared, table = self.prepare(target, None, metric_data, weights)
            except ValueError as error:
                raise type(error)(f"For {label!r} of y: {error}") from None
            losses.append(prepared.instance)
            tables.append(table)
        mean = MeanOfLosses(losses, labels)
        return replace(prepared, instance=mean, score_names=mean.score_names_), np.hstack(tables)

    def has_score_for(self, classes: np.ndarray | None) -> bool:
        return self.has_score and not (self.scores_probabilities and classes is None)

    def keeping_classes(self) -> "ResolvedMetric":
        """A payoff that reads one column for each class in order, where their names would make actions."""
        return replace(self, instance=with_attributes(self.instance, _keeps_classes=True))

    def reads_classes(self, y: Any) -> bool:
        """Whether a classifier takes its classes from this y. If not, they are the metric's actions."""
        return not self.y_is_amount and (y is not None or self.needs_y)

    def complete_classes(self, found: np.ndarray, y: Any, metric_data: Any) -> np.ndarray:
        """The classes of a y that has only one. A payoff may know which others there are."""
        if not hasattr(self.instance, "complete_classes"):
            return found
        return with_attributes(self.instance, classes_=found).complete_classes(found, y, metric_data)

    def score(self, answers: np.ndarray, data: np.ndarray, weights: np.ndarray | None) -> float:
        """How good these answers are on the rows of `data`. Only if `has_score`."""
        if not self.has_row_losses:
            return float(
                self._reading(data, lambda table: self.instance.compute_score(answers, table, weights))
            )
        counted = slice(None) if weights is None else weights > 0  # an absent row's loss may be infinite
        losses = self.row_losses(answers, data)[counted]
        return 0.0 - float(np.average(losses, weights=None if weights is None else weights[counted]))

    def row_losses(self, answers: np.ndarray, data: np.ndarray) -> np.ndarray:
        """Only if `has_row_losses`."""
        losses = np.asarray(
            self._reading(data, partial(self.instance.compute_row_losses, answers)), np.float64
        )
        if losses.shape != (len(data),):
            raise TypeError(
                f"{self.name}.compute_row_losses must return one number for each of the {len(data)} rows, "
                f"but returned the shape {losses.shape}."
            )
        return losses

    def row_effects(self, data: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        """Each row's estimate of each effect that a regressor predicts, if the metric gives those."""
        if not hasattr(self.instance, "compute_row_effects"):
            return None
        effects = self._reading(data, lambda table: self.instance.compute_row_effects(table, weights))
        return np.asarray(effects, np.float64).reshape(len(data), -1)

    def _reading(self, data: np.ndarray, read: Reader) -> Any:
        """Call a hook on the table: as an array or, if it cannot read that, with the columns' names."""
        return call_in_form(read, data, self.columns, "array") if self.columns else read(data)

    def choose_answers(self, schema: Schema, probabilities: np.ndarray, metric_data: Any) -> np.ndarray:
        """Indices of `schema.answers` for new rows whose own costs are known."""
        if not self.has_answers:
            raise ValueError(
                f"predict can use metric_data only if the metric has compute_answers, as Cost does; this "
                f"model's metric is {self.name}."
            )
        if not len(probabilities):
            return np.empty(0, int)
        instance = with_attributes(self.instance, classes_=schema.classes, _model_answers=schema.answers)
        return instance.compute_answers(probabilities, metric_data)

    def expected_payoffs(self, schema: Schema, probabilities: np.ndarray, metric_data: Any) -> np.ndarray:
        """The table whose best answers `choose_answers` gives. A budget needs it, to rank the rows."""
        if getattr(type(self.instance), "compute_answers", None) is not PayoffMetric.compute_answers:
            raise ValueError(
                f"{self.name}.compute_answers does not say what its answers earn, so it cannot keep to the "
                "budget; call predict(X)."
            )
        instance = with_attributes(self.instance, classes_=schema.classes, _model_answers=schema.answers)
        return instance._expected_payoffs(probabilities, metric_data)

    def payoff_table(self, data: np.ndarray) -> np.ndarray | None:
        """What each answer earns on each row, if a split's delta is just the rise in those earnings."""
        if self.is_payoff and type(self.instance).compute_delta is PayoffMetric.compute_delta:
            return self.instance.apply_multiplier(data)
        return None

    def choose_multiplier(
        self, estimates: np.ndarray, data: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray:
        """The best multipliers for a model that expects these earnings of each answer on each row."""
        assert self.calibration is not None
        caps = self.calibration.caps
        if isinstance(self.instance, Priced):
            return caps.prices(estimates, weights)
        return np.array([self.instance.choose_multiplier(caps.leads(estimates)[:, 0], data, weights)])

    def at_multiplier(self, multipliers: np.ndarray) -> "ResolvedMetric":
        multiplier = multipliers if isinstance(self.instance, Priced) else float(multipliers[0])
        return ResolvedMetric.of(with_attributes(self.instance, multiplier_=multiplier), self.is_default)

    def passive_answer(self, answers: list[Any]) -> int | None:
        """The answer that does nothing: the control, the negative class, or the first. None if not known."""
        if isinstance(self.instance, Policy):
            return None if self.instance.control_ is None else answers.index(self.instance.control_)
        return int(
            self.is_payoff and len(answers) == 2 and getattr(self.instance, "positive", None) == answers[0]
        )

    @property
    def positive_label(self) -> object:
        """The class that the user named as a payoff's positive one, if any."""
        return getattr(self.instance, "positive", None) if self.is_payoff else None

    def has_formula_of(self, other: "ResolvedMetric") -> bool:
        """Whether the two run the same code, though perhaps with other settings."""
        return type(self.instance) is type(other.instance)


def resolve_metric(metric: Any, is_classifier: bool = True) -> ResolvedMetric:
    """`metric` is a class, an instance, or None for the task's ordinary impurity."""
    if metric is None:
        return ResolvedMetric.of(Gini() if is_classifier else MeanSquaredError(), is_default=True)
    if not is_metric(metric):
        raise TypeError(
            f"metric must be a class or an instance with a compute_metric or compute_delta method, "
            f"such as treesmith.metrics.Entropy; got {metric!r}."
        )
    return ResolvedMetric.of(as_instance(metric), is_default=False)


def as_instance(metric: object) -> object:
    """A class stands for an instance with its default settings."""
    return metric() if isinstance(metric, type) else metric


def is_metric(candidate: object) -> bool:
    return hasattr(candidate, "compute_metric") or hasattr(candidate, "compute_delta")


def with_attributes(instance: Instance, **attributes: object) -> Instance:
    """A copy with the attributes that hooks read, such as `classes_`. The user's object never changes."""
    changed = copy.copy(instance)
    if hasattr(changed, "__dict__"):
        vars(changed).update(attributes)  # not setattr, which a frozen dataclass refuses
    return changed


def _read_only(array: np.ndarray) -> np.ndarray:
    if not isinstance(array, np.ndarray):  # a sparse X, which is the metric's own copy
        return array
    view = array.view()
    view.flags.writeable = False
    return view
