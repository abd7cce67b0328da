"""Which arm of an experiment each row should get."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from treesmith.data.actions import order_by_name
from treesmith.data.schema import sorted_categories
from treesmith.metrics.arms import read_arms
from treesmith.metrics.budget import is_share
from treesmith.metrics.columns import read_column
from treesmith.metrics.payoff import PayoffMetric

N_HALVINGS = 5  # a row's expected outcome is the mean of so many trees, none of which saw it
MAX_OUTCOME_ROWS = 20_000  # that one of those trees learns from
MIN_OUTCOME_LEAF_ROWS = 20


class Policy(PayoffMetric):
    """The mean of y, less costs, if each row gets the arm that the model answers. For the classifiers.

    y is the outcome of an experiment, yes-or-no or an amount. An arm's payoff on a row is its doubly robust
    score: the outcome that the features lead one to expect and, if the row had that arm, its surprise
    divided by the chance of the arm.

    Parameters
    ----------
    treatment : str, optional
        The column of `metric_data` that holds each row's arm. Not needed if that is its only column.
    costs : number, str or dict
        In the units of y: a number, or the name of a column, for every arm but the control; or a dict of
        those by arm, in which an arm that is left out is free.
    control : optional
        The untreated arm. By default 0 or False, or else the only free arm in `costs`.
    propensity : str or dict, optional
        The column that holds each row's chance of the arm that it had, or a dict of chances by arm. By
        default, the arms' shares of the rows.
    random_state : int
        The seed of the outcome model.
    """

    y_is_amount = True
    control_: Any = None

    def __init__(
        self,
        treatment: str | None = None,
        costs: float | str | Mapping[Any, float | str] = 0,
        control: Any = None,
        *,
        propensity: str | Mapping[Any, float] | None = None,
        random_state: int = 0,
    ) -> None:
        for cost in costs.values() if isinstance(costs, Mapping) else [costs]:
            if not (isinstance(cost, str) or (isinstance(cost, Real) and np.isfinite(float(cost)))):
                raise ValueError(
                    "Policy's costs must be a finite number, the name of a column of metric_data, or a dict "
                    f"of those by arm; got {costs!r}."
                )
        if not (isinstance(propensity, str | None) or _are_chances(propensity)):
            raise ValueError(
                "Policy's propensity must be the name of a column of metric_data, or a dict by arm of "
                f"chances above 0 that add up to 1; got {propensity!r}."
            )
        if not (isinstance(random_state, Integral) and random_state >= 0):
            raise ValueError(f"Policy's random_state must be a whole number from 0 up; got {random_state!r}.")
        self.treatment: str | None = treatment
        self.costs: float | str | Mapping[Any, float | str] = costs
        self.control: Any = control
        self.propensity: str | Mapping[Any, float] | None = propensity
        self.random_state: int = random_state

    def prepare(
        self,
        y: np.ndarray,
        metric_data: Any,
        sample_weight: np.ndarray | None = None,
        X: np.ndarray | None = None,
    ) -> np.ndarray:
        """Each arm's doubly robust score on each row, less its cost."""
        labels, codes = read_arms(self, metric_data, self.treatment)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        rows = np.flatnonzero(weights)
        arms = self._all_arms([labels[code] for code in np.unique(codes[rows])])
        arm = np.array([(order_by_name(arms, [label]) or [0])[0] for label in labels])[codes]
        chances = self._chances(arms, arm, weights, metric_data)[rows]
        features = np.zeros((len(rows), 1)) if X is None else X[rows]
        expected = self._expected_outcomes(features, y[rows], arm[rows], len(arms), weights[rows])
        scores = np.zeros((len(y), len(arms)))
        scores[rows] = expected
        scores[rows, arm[rows]] += (y[rows] - scores[rows, arm[rows]]) / chances
        for index, cost in enumerate(self._costs_of(arms)):
            scores[:, index] -= (
                read_column(self, metric_data, cost, len(y)) if isinstance(cost, str) else cost
            )
        self.action_names = arms
        return self.arrange_payoffs(scores)

    def compute_answers(self, probabilities: np.ndarray, metric_data: Any) -> np.ndarray:
        raise ValueError("Policy has no use for the metric_data of new rows; call predict(X).")

    def _all_arms(self, found: list[Any]) -> list[Any]:
        """The model's arms, and then the rows' others. A new model has the control first."""
        known = [] if self._model_answers is None else self._model_answers.tolist()
        arms = known + [label for label in sorted_categories(found) if not order_by_name(known, [label])]
        if len(arms) < 2:
            raise ValueError(f"Every row has the arm {arms[0]!r}; Policy needs at least two arms to compare.")
        if len(arms) > len(known) and not all(order_by_name(found, [label]) for label in known):
            raise ValueError(
                f"The treatment has the arm {arms[-1]!r}, but the model's arms are {known}. Give each arm "
                "the name that it had in training."
            )
        self.control_ = self._control_among(arms)
        return arms if known else sorted(arms, key=lambda label: label != self.control_)

    def _control_among(self, arms: list[Any]) -> Any:
        if self.control is not None:
            return arms[_place("control", self.control, arms)]
        if place := order_by_name(arms, [0]):
            return arms[place[0]]
        if isinstance(self.costs, Mapping):
            free = [label for label, cost in zip(arms, self._costs_of(arms), strict=True) if cost == 0]
            return free[0] if len(free) == 1 else None
        if self.costs != 0:
            raise ValueError(f"Say which arm costs nothing: Policy(control=...) must be one of {arms}.")
        return None

    def _costs_of(self, arms: list[Any]) -> list[float | str]:
        if not isinstance(self.costs, Mapping):
            return [0 if label == self.control_ else self.costs for label in arms]
        by_place = {_place("costs", label, arms): cost for label, cost in self.costs.items()}
        return [by_place.get(place, 0) for place in range(len(arms))]

    def _chances(self, arms: list[Any], arm: np.ndarray, weights: np.ndarray, metric_data: Any) -> np.ndarray:
        """Each row's chance of the arm that it had."""
        if isinstance(self.propensity, str):
            chances = read_column(self, metric_data, self.propensity, len(arm))
            if (wrong := ((chances <= 0) | (chances > 1)) & (weights > 0)).any():
                raise ValueError(
                    f"metric_data column {self.propensity!r} must hold chances above 0 and up to 1, but is "
                    f"{chances[wrong.argmax()]} in row {wrong.argmax()}."
                )
            return chances
        if self.propensity is None:
            shares = np.bincount(arm, weights, len(arms)) / weights.sum()
            fault = "No row has the arm {!r}, so its share says nothing. Use more rows, or give propensity=."
        else:
            shares = np.zeros(len(arms))
            for label, chance in self.propensity.items():
                shares[_place("propensity", label, arms)] = chance
            fault = "Policy's propensity lacks the arm {!r}."
        if not shares.all():
            raise ValueError(fault.format(arms[shares.argmin()]))
        return shares[arm]

    def _expected_outcomes(
        self, X: np.ndarray, y: np.ndarray, arm: np.ndarray, n_arms: int, weights: np.ndarray
    ) -> np.ndarray:
        """Each row's outcome under each arm, by trees that learned from the other half of the rows.

        A poor estimate makes the scores noisier, but does not bias them. Where the chances are the arms'
        shares, that needs halves with equal parts of each arm; else it needs halves that ignore the arms.
        """
        random = np.random.default_rng(self.random_state)
        X, expected = _as_float32(X), np.zeros((len(y), n_arms))
        for _ in range(N_HALVINGS):
            order = random.permutation(len(y))
            if self.propensity is None:
                order = order[np.argsort(arm[order], kind="stable")]
            for learning, judged in ((order[::2], order[1::2]), (order[1::2], order[::2])):
                for index in np.unique(arm[learning]):
                    rows = learning[arm[learning] == index][:MAX_OUTCOME_ROWS]
                    expected[judged, index] += _predicted(X[rows], y[rows], weights[rows], X[judged], random)
        if self.propensity is None:  # an arm of one row cannot be halved
            expected[:, np.bincount(arm, minlength=n_arms) < 2] = 0.0
        return expected / N_HALVINGS


def _as_float32(X: Any) -> Any:
    """scikit-learn's trees take no NaN in a sparse matrix, so there it becomes the largest number."""
    limit = np.finfo(np.float32).max
    if isinstance(X, np.ndarray):
        return np.clip(X, -limit, limit).astype(np.float32)
    values = _as_float32(np.nan_to_num(X.data, nan=float(limit)))
    return type(X)((values, X.indices, X.indptr), X.shape)


def _predicted(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, new: np.ndarray, random: np.random.Generator
) -> np.ndarray | float:
    """The outcome of the `new` rows, by a regression tree with large leaves."""
    from sklearn.tree import DecisionTreeRegressor  # slow to import, and no other metric needs it

    leaf_rows, seed = max(MIN_OUTCOME_LEAF_ROWS, int(len(y) ** 0.6)), int(random.integers(2**31))
    if len(y) < 2 * leaf_rows:
        return float(np.average(y, weights=weights))
    tree = DecisionTreeRegressor(min_samples_leaf=leaf_rows, max_features=0.7, random_state=seed)
    return tree.fit(X, y, weights).predict(new)


def _place(setting: str, label: Any, arms: list[Any]) -> int:
    """Where an arm stands. A file or a command line may give its label as text."""
    if not (place := order_by_name(arms, [label])):
        raise ValueError(f"Policy's {setting} names {label!r}, but the arms are {arms}.")
    return place[0]


def _are_chances(propensity: Any) -> bool:
    if not isinstance(propensity, Mapping):
        return False
    chances = list(propensity.values())
    return all(is_share(chance) and chance > 0 for chance in chances) and abs(sum(chances) - 1) < 1e-3
