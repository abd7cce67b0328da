"""Metrics that are a table of what each answer earns on each row."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from treesmith.data.actions import order_by_name, read_actions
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

    needs_y: bool = True
    """False if y may be left out. The classes are then the actions, and a row's class is its best action."""

    y_is_amount: bool = False
    """Whether `compute_payoffs` receives y as numbers. The classes are then as they are without y."""

    actions_: list[Any] | None = None
    """The answers of the columns that `prepare` returned. None if they are the classes."""

    _model_answers: np.ndarray | None = None  # set like `classes_`: the answers that the model has so far
    _keeps_classes = False  # the model learned the classes from this metric, whatever its columns are called

    compute_payoffs: Callable[..., Any]

    def compute_payoffs(self, y: np.ndarray, metric_data: Any) -> Any:  # type: ignore[no-redef]
        """What each answer earns on each row. `y` holds class indices.

        Return a dict or a DataFrame by action, or an array with a column for each class or `action_names`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define compute_payoffs(y, metric_data).")

    def prepare(self, y: np.ndarray, metric_data: Any) -> np.ndarray:
        if self.needs_y and not self.y_is_amount:
            self._classes()  # which refuses a regressor
        try:
            payoffs = self.compute_payoffs(y, metric_data)
        except (TypeError, AttributeError, IndexError):
            require_metric_data(self, metric_data)  # the likely cause; the traceback shows both
            raise
        return self.arrange_payoffs(read_metric_table(payoffs, len(y)), column_names(payoffs))

    def arrange_payoffs(self, table: np.ndarray, names: Sequence[Any] = ()) -> np.ndarray:
        """Put the columns in the order of the model's answers, and set `actions_` to match."""
        classes = [] if self.classes_ is None else self.classes_.tolist()
        known = classes if self._model_answers is None else self._model_answers.tolist()
        names = self._column_answers(list(names), table.shape[1], classes, known)
        for labels in (known, classes):
            if labels and (order := order_by_name(names, labels)):
                others = [column for column in range(len(names)) if column not in order]
                names, order = labels + [names[column] for column in others], order + others
                table = table if order == sorted(order) else table[:, order]
                break
        self.actions_ = None if names == classes else read_actions(names, type(self).__name__)
        return table

    def _column_answers(
        self, names: list[Any], width: int, classes: list[Any], known: list[Any]
    ) -> list[Any]:
        """The answer that each column of payoffs is for. `known` are those of the model, or its classes."""
        name = type(self).__name__
        if self.action_names is not None:
            declared = read_actions(self.action_names, f"{name}.action_names")
            order = order_by_name(declared, names) if names else None
            if width != len(declared):
                raise ValueError(
                    f"{name} needs one column of payoffs for each of the actions {declared[:20]}, but got "
                    f"{names[:20] or width}."
                )
            if order is None and _shared(names, declared):
                raise ValueError(f"{name} has the actions {declared[:20]}, but payoffs for {names[:20]}.")
            return declared if order is None else [declared[place] for place in order]
        if names and order_by_name(names, known):
            return names
        # Names that are numbers may be only positions, as they are in a DataFrame that was made of an array.
        are_names = width != len(classes) or all(isinstance(label, str) for label in names)
        if width > 1 and names and are_names and names != list(range(width)):
            if (shared := _shared(names, classes)) and not order_by_name(names, classes):
                raise ValueError(
                    f"{name} has payoffs for {names[:20]}, of which {shared[:20]} are classes, but y has the "
                    f"classes {classes[:20]}. Mend the spelling or, if these are the actions, declare them: "
                    "as actions=[...] for Profit or Cost, and as action_names in a metric of your own."
                )
            is_by_position = self._keeps_classes and width == len(classes) and not shared
            return classes if is_by_position else names
        if not known and width > 1:
            return list(range(width))
        if width == len(classes):
            return classes
        if width != len(known):
            raise ValueError(
                f"{name} needs one column of payoffs for each of the answers {known[:20] or '(two or more)'}"
                f", in that order, but got {width}. For other actions, name the columns, as a DataFrame does."
            )
        return known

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
        """The payoffs that a tree maximises. Only a flag metric or a budget's prices change them."""
        return metric_data

    def _expected_payoffs(self, probabilities: np.ndarray, metric_data: Any) -> np.ndarray:
        truths = enumerate(probabilities.T)
        parts = (chance[:, None] * self.prepare(np.full(len(chance), k), metric_data) for k, chance in truths)
        expected, own = reduce(np.add, parts), self.actions_ or self._classes()
        known = own if self._model_answers is None else self._model_answers.tolist()
        if known[: len(own)] != own:  # the model may have further actions, in leaves that were set by hand
            raise ValueError(
                f"The model answers {known[:20]}, but {type(self).__name__} chooses among {own[:20]}. "
                "Refit it with this metric."
            )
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
    """The cost per row of false and true positives and negatives, or of any actions.

    Each cost is a number, or the name of a column of `metric_data`. The positive class is `classes_[1]`
    unless `positive` names it. For any number of classes or actions, give `matrix`: `matrix[i][j]` is the
    cost of answering `actions[j]` when the truth is `classes[i]`. Both lists default to `classes_`. A
    DataFrame, or a dict such as `{"refer": {"bad": 5, "good": 5}, ...}`, brings both with it.
    """

    greater_is_better = False
    actions: list[Any] | None = None
    classes: list[Any] | None = None

    def __init__(
        self,
        fp: float | str = 1,
        fn: float | str = 1,
        tp: float | str = 0,
        tn: float | str = 0,
        *,
        matrix: Any = None,
        positive: Any = None,
        actions: Sequence[Any] | None = None,
        classes: Sequence[Any] | None = None,
    ) -> None:
        for name, cost in {"fp": fp, "fn": fn, "tp": tp, "tn": tn}.items():
            _check_cost(cost, name)
        if matrix is not None and (fp, fn, tp, tn, positive) != (1, 1, 0, 0, None):
            raise ValueError("Cost takes either matrix, or fp, fn, tp, tn and positive; not both.")
        self.fp = fp
        self.fn = fn
        self.tp = tp
        self.tn = tn
        self.positive = positive
        self.matrix, rows, columns = _read_matrix(matrix)
        for name, given, found in (("actions", actions, columns), ("classes", classes, rows)):
            if given is not None and (matrix is None or found is not None):
                raise ValueError(f"Cost's {name} go with a matrix that has no names of its own.")
            if (labels := found if given is None else given) is not None:
                setattr(self, name, read_actions(labels, f"Cost's {name}"))

    @property
    def needs_metric_data(self) -> bool:  # type: ignore[override]
        costs = np.array(self.matrix or [self.fp, self.fn, self.tp, self.tn], object)
        return any(isinstance(cost, str) for cost in costs.flat)

    def compute_payoffs(self, y: np.ndarray, metric_data: Any) -> np.ndarray:
        cells, self.action_names = self._cells(), self.actions or self.classes
        fixed = np.array([[0 if isinstance(cost, str) else cost for cost in row] for row in cells], float)
        costs = fixed.take(y, axis=0)
        for (truth, answer), cost in np.ndenumerate(cells):
            if isinstance(cost, str):
                np.copyto(costs[:, answer], read_column(self, metric_data, cost, len(y)), where=y == truth)
        return 0.0 - costs

    def compute_metric(self, metric_data: np.ndarray) -> float:
        return 0.0 - metric_data.mean(axis=0).max()

    def complete_classes(self, found: np.ndarray, y: Any, metric_data: Any) -> np.ndarray:
        if self.classes and found.tolist()[0] in self.classes:
            return read_classes(np.array(self.classes, object), len(self.classes))[0]
        return super().complete_classes(found, y, metric_data)

    def _cells(self) -> np.ndarray:
        """The costs, by truth and then by answer."""
        classes = self._classes()
        if self.matrix is None and classes == [self.positive]:  # with no other class to answer
            return np.array([[self.tp]], object)
        if self.matrix is None:
            cells = np.array([[self.tn, self.fp], [self.fn, self.tp]], object)
            return cells if self._positive_index(self.positive) else cells[::-1, ::-1]
        cells = np.array(self.matrix, object)
        rows = self.classes or classes
        columns = self.actions or rows
        if cells.shape != (len(rows), len(columns)):
            raise ValueError(
                f"Cost's matrix needs a row for each of the classes {rows[:20]} and a column for each of the "
                f"answers {columns[:20]}, but its shape is {cells.shape}. actions=[...] names other answers."
            )
        for (truth, answer), cost in np.ndenumerate(cells):
            _check_cost(cost, f"matrix[{truth}][{answer}]")
        if (order := order_by_name(rows, classes)) is None:
            raise ValueError(f"Cost's matrix has rows for {rows[:20]}, but y has the classes {classes[:20]}.")
        return cells[order]


class Profit(PayoffMetric):
    """The profit per row. `metric_data` has a column for each action: what it earns on that row.

    The columns' names are the actions, unless `actions` names them. Columns without any names are the classes
    of y, in order. y may be left out, as it only gives `predict_proba` its classes.
    """

    needs_y = False
    actions: list[Any] | None = None

    def __init__(self, actions: Sequence[Any] | None = None) -> None:
        if actions is not None:
            self.actions = read_actions(actions, "Profit's actions")

    def compute_payoffs(self, y: np.ndarray, metric_data: Any) -> Any:
        require_metric_data(self, metric_data)
        self.action_names = self.actions or self.action_names
        return metric_data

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


def _shared(names: list[Any], labels: list[Any]) -> list[str]:
    """The names that spell one of the labels."""
    spellings = set(map(folded_label, labels))
    return [name for name in names if isinstance(name, str) and folded_label(name) in spellings]


def _read_matrix(matrix: Any) -> tuple[list[Any] | None, list[Any] | None, list[Any] | None]:
    """The cells as lists, and the names of the rows and of the columns, if it has such."""
    if matrix is None:
        return None, None, None
    columns = column_names(matrix)
    if not isinstance(matrix, Mapping):
        if not any(isinstance(name, str) for name in columns):
            return np.array(matrix, object).tolist(), None, None
        index = list(getattr(matrix, "index", ()))
        has_row_names = list(map(str, index)) != list(map(str, range(len(index))))
        return np.array(matrix, object).tolist(), index if has_row_names else None, columns
    rows = list(
        dict.fromkeys(row for costs in matrix.values() if isinstance(costs, Mapping) for row in costs)
    )
    lists = {}
    for action, costs in matrix.items():
        if isinstance(costs, Mapping) and (lacking := [row for row in rows if row not in costs]):
            raise ValueError(
                f"Cost's matrix does not say what {action!r} costs for the class {lacking[0]!r}."
            )
        if rows and np.ndim(costs):
            raise ValueError(f"Cost's matrix names the classes for some actions, but not for {action!r}.")
        lists[action] = [costs[row] for row in rows] if isinstance(costs, Mapping) else costs
    try:  # one cost stands for every class
        cells = np.broadcast_arrays(*(np.array(costs, object, ndmin=1) for costs in lists.values()))
        return np.column_stack(cells).tolist(), rows or None, columns
    except ValueError:
        raise ValueError(f"Cost's matrix needs a cost for each action and class; got {matrix!r}.") from None


def _check_cost(cost: Any, name: str) -> None:
    if not (isinstance(cost, str) or (isinstance(cost, int | float | np.number) and np.isfinite(cost))):
        raise ValueError(
            f"Cost's {name} must be a finite number, or the name of a column of metric_data; got {cost!r}."
        )
