"""Metrics that are a table of what each answer earns on each row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treesmith.data.metric_data import read_metric_table
from treesmith.data.targets import folded_label, read_classes
from treesmith.metrics.base import MetricBase
from treesmith.metrics.columns import column_names, read_column, require_metric_data


class PayoffMetric(MetricBase):
    """Write only `compute_payoffs`. Each leaf gives the answer that earns most on its rows.

    The value shown for a group is what its best answer earns per row.
    """

    greater_is_better = True
    is_total = False

    compute_payoffs: Callable[..., Any]

    def compute_payoffs(self, y: np.ndarray, metric_data: Any) -> Any:  # type: ignore[no-redef]
        """What each answer earns on each row, with one column per class. `y` holds class indices."""
        raise NotImplementedError(f"{type(self).__name__} must define compute_payoffs(y, metric_data).")

    def prepare(self, y: np.ndarray, metric_data: Any) -> np.ndarray:
        name, classes = type(self).__name__, self._classes()
        try:
            payoffs = self.compute_payoffs(y, metric_data)
        except (TypeError, AttributeError, IndexError):
            require_metric_data(self, metric_data)  # the likely cause; the traceback shows both
            raise
        table = read_metric_table(payoffs, len(y))
        if table.shape[1] != len(classes):
            raise ValueError(
                f"{name} needs one column of payoffs for each of the classes {classes[:20]}, in that order, "
                f"but got {table.shape[1]}. An answer must occur in y to be a class."
            )
        return table

    def compute_metric(self, metric_data: np.ndarray) -> float:
        return metric_data.mean(axis=0).max()

    def compute_delta(self, split: np.ndarray, metric_data: np.ndarray) -> float:
        payoffs = self.apply_multiplier(metric_data)
        leads = payoffs[:, 1:] - payoffs[:, :1]  # over the first answer, which saves the search a column
        if leads.shape[1] == 1:
            # Where the sides disagree, a cut wins what the weaker one would lose by the other's answer.
            # Nothing is subtracted, so a huge row on one side cannot round that away.
            left, right = leads[~split].sum(), leads[split].sum()
            return max(min(max(left, right), -min(left, right)), 0) / len(split)

        def earned(rows: np.ndarray) -> float:
            return max(rows.sum(axis=0).max(), 0) if rows.shape[1] else 0.0

        return (earned(leads[~split]) + earned(leads[split]) - earned(leads)) / len(split)

    def compute_prediction(self, metric_data: np.ndarray) -> np.ndarray:
        return self.apply_multiplier(metric_data).mean(axis=0)

    def compute_score(
        self, answers: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> float:
        """What these answers earn per row."""
        return float(np.average(metric_data[np.arange(len(answers)), answers], weights=sample_weight))

    def compute_answers(self, probabilities: np.ndarray, metric_data: Any) -> np.ndarray:
        """For new rows whose `metric_data` is known, the answers that are expected to earn most."""
        return self._expected_payoffs(probabilities, metric_data).argmax(axis=1)

    def complete_classes(self, found: np.ndarray, y: Any, metric_data: Any) -> np.ndarray:
        """The classes of a y that has only one, as an early fold of rows in time order may."""
        [label] = found.tolist()
        positive = getattr(self, "positive", None)
        if len(declared := getattr(getattr(y, "dtype", None), "categories", ())) == 2:
            return read_classes(np.asarray(declared), 2)[0]
        if positive is not None and positive != label:
            return read_classes(np.array([label, positive], object), 2)[0]
        is_flag = found.dtype.kind == "b" or (found.dtype.kind in "iuf" and label == 0)  # 1 may go with 2
        return np.array([0, 1], found.dtype) if is_flag else found

    def apply_multiplier(self, metric_data: np.ndarray) -> np.ndarray:
        """The payoffs that a tree maximises. Only a FlagMetric changes them."""
        return metric_data

    def _expected_payoffs(self, probabilities: np.ndarray, metric_data: Any) -> np.ndarray:
        expected = np.zeros(probabilities.shape)
        for truth, chance in enumerate(probabilities.T):
            expected += chance[:, np.newaxis] * self.prepare(np.full(len(chance), truth), metric_data)
        return expected

    def _classes(self) -> list[Any]:
        if self.classes_ is None:
            raise ValueError(f"{type(self).__name__} chooses among classes, so it needs a classifier.")
        return self.classes_.tolist()

    def _positive_index(self, positive: Any) -> int:
        name, classes = type(self).__name__, self._classes()
        if len(classes) != 2:
            cure = " Name the one that it lacks as positive=..." if len(classes) == 1 else ""
            raise ValueError(f"{name} needs two classes, but y has {len(classes)}: {classes[:20]}.{cure}")
        if positive is not None and positive not in classes:
            raise ValueError(f"{name} names {positive!r} as positive, but the classes are {classes}.")
        return 1 if positive is None else classes.index(positive)


class Cost(PayoffMetric):
    """The cost per row of false and true positives and negatives.

    Each cost is a number, or the name of a column of `metric_data`. The positive class is `classes_[1]`
    unless `positive` names it. For any number of classes, give `matrix` alone: `matrix[i][j]` is the cost of
    answering `classes_[j]` when the truth is `classes_[i]`.
    """

    greater_is_better = False

    def __init__(
        self,
        fp: float | str = 1,
        fn: float | str = 1,
        tp: float | str = 0,
        tn: float | str = 0,
        *,
        matrix: Any = None,
        positive: Any = None,
    ) -> None:
        for name, cost in {"fp": fp, "fn": fn, "tp": tp, "tn": tn}.items():
            _check_cost(cost, name)
        if matrix is not None and (fp, fn, tp, tn, positive) != (1, 1, 0, 0, None):
            raise ValueError("Cost takes either matrix, or fp, fn, tp, tn and positive; not both.")
        if any(isinstance(name, str) for name in column_names(matrix)):
            raise ValueError("Cost's matrix goes by the order of classes_, not by names; pass an array.")
        self.fp, self.fn, self.tp, self.tn, self.positive = fp, fn, tp, tn, positive
        self.matrix = None if matrix is None else np.array(matrix, object).tolist()

    @property
    def needs_metric_data(self) -> bool:  # type: ignore[override]
        costs = np.array(self.matrix or [self.fp, self.fn, self.tp, self.tn], object)
        return any(isinstance(cost, str) for cost in costs.flat)

    def compute_payoffs(self, y: np.ndarray, metric_data: Any) -> np.ndarray:
        cells = self._cells()
        fixed = np.array([[0 if isinstance(cost, str) else cost for cost in row] for row in cells], float)
        costs = fixed.take(y, axis=0)
        for (truth, answer), cost in np.ndenumerate(cells):
            if isinstance(cost, str):
                np.copyto(costs[:, answer], read_column(self, metric_data, cost, len(y)), where=y == truth)
        return 0.0 - costs

    def compute_metric(self, metric_data: np.ndarray) -> float:
        return 0.0 - metric_data.mean(axis=0).max()

    def _cells(self) -> np.ndarray:
        """The costs, by truth and then by answer."""
        classes = self._classes()
        if self.matrix is None and classes == [self.positive]:  # with no other class to answer
            return np.array([[self.tp]], object)
        if self.matrix is None:
            cells = np.array([[self.tn, self.fp], [self.fn, self.tp]], object)
            return cells if self._positive_index(self.positive) else cells[::-1, ::-1]
        cells = np.array(self.matrix, object)
        if cells.shape != (len(classes), len(classes)):
            raise ValueError(
                f"Cost's matrix needs a row and a column for each of the classes {classes[:20]}, but its "
                f"shape is {cells.shape}."
            )
        for (truth, answer), cost in np.ndenumerate(cells):
            _check_cost(cost, f"matrix[{truth}][{answer}]")
        return cells


class Profit(PayoffMetric):
    """The profit per row. `metric_data` has one column per class: what that answer earns on that row.

    Columns are matched to classes by name if they bear the classes' names, in any case; else by order.
    """

    def compute_payoffs(self, y: np.ndarray, metric_data: Any) -> np.ndarray:
        require_metric_data(self, metric_data)
        table = read_metric_table(metric_data, len(y))
        names, classes = column_names(metric_data), self._classes()
        if order := _order_by_name(names, classes):
            return table[:, order]
        if {folded_label(name) for name in names if isinstance(name, str)} & set(map(folded_label, classes)):
            raise ValueError(
                f"Profit needs one column for each of the classes {classes[:20]}, but metric_data has "
                f"{names[:20]}. An answer must occur in y to be a class."
            )
        return table

    def complete_classes(self, found: np.ndarray, y: Any, metric_data: Any) -> np.ndarray:
        names = column_names(metric_data)
        if found.tolist()[0] in names:
            return read_classes(np.array(names, object), len(names))[0]
        return super().complete_classes(found, y, metric_data)

    def compute_answers(self, probabilities: np.ndarray, metric_data: Any) -> np.ndarray:
        raise ValueError(
            "Profit's metric_data is what each answer turned out to earn, so predicting from it would be "
            "hindsight. Call predict(X); or, for amounts known beforehand, use Cost or a PayoffMetric."
        )


def _order_by_name(names: list[Any], classes: list[Any]) -> list[int] | None:
    """Where each class stands among the names, if those are just the classes."""
    for spelt in (lambda label: label, str, folded_label):
        given, wanted = list(map(spelt, names)), list(map(spelt, classes))
        if len(given) == len(wanted) == len(set(wanted)) and set(given) == set(wanted):
            return [given.index(label) for label in wanted]
    return None


def _check_cost(cost: Any, name: str) -> None:
    if not (isinstance(cost, str) or (isinstance(cost, int | float | np.number) and np.isfinite(cost))):
        raise ValueError(
            f"Cost's {name} must be a finite number, or the name of a column of metric_data; got {cost!r}."
        )
