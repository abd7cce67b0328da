"""What trees and forests, classifiers and regressors have in common."""

from functools import cache, partial, wraps
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from treesmith.data.alignment import check_row_arguments
from treesmith.data.encode import encode_in_place, encode_records
from treesmith.data.encoded import Encoded, as_matrix
from treesmith.data.metric_columns import MetricColumns
from treesmith.data.metric_data import check_metric_data_length
from treesmith.data.records import RecordTable, as_records
from treesmith.estimators.display import Displayable
from treesmith.estimators.positional import Function, refusing_misplaced_weights
from treesmith.fitting.arguments import Arguments, read_known_costs, read_target
from treesmith.fitting.budget import answers_for_batch
from treesmith.fitting.config import FitConfig, feature_count
from treesmith.fitting.record import IS_SCORED, Fitted, as_trained, budget_of, has_own_metric, is_scored
from treesmith.metrics.builtin import is_builtin
from treesmith.metrics.resolved import ResolvedMetric, as_instance, resolve_metric
from treesmith.runtime.pickling import LOST, PortableCode
from treesmith.runtime.threads import thread_count
from treesmith.scoring.accuracy import accuracy
from treesmith.scoring.evaluation import evaluate
from treesmith.scoring.judged import judge_or_describe_rows
from treesmith.scoring.report import Evaluation
from treesmith.scoring.score import rows_for_metric
from treesmith.scoring.standard_errors import standard_errors
from treesmith.scoring.training import read_training
from treesmith.tree.inspect import importances
from treesmith.tree.one_row import RowPredictor
from treesmith.tree.predict import Predictor

_CODE = ("metric", "oob_score")  # the parameters that may be a user's own class or function
_IN_MEMORY = (dict, np.ndarray)  # the tables for which a failed search for an attribute would be felt


def is_dask_frame(X: Any) -> bool:
    """Found out without importing Dask."""
    return type(X) not in _IN_MEMORY and hasattr(type(X), "map_partitions") and X.ndim == 2


def lazy_on_dask(method: Function) -> Function:
    """Let a method that answers row by row give a lazy result for a Dask DataFrame."""

    @wraps(method)
    def routed(self: "TreeEstimator", X: Any, *arguments: Any, **named: Any) -> Any:
        if not is_dask_frame(X):
            return method(self, X, *arguments, **named)
        from treesmith.distributed.predictions import predict_lazily

        predict = getattr(self._snapshot(), method.__name__)
        return predict_lazily(predict, self.model_, Arguments(X, None, *arguments, **named), self._metric())

    return cast(Function, routed)


class TreeEstimator(Displayable, BaseEstimator):
    """An estimator whose whole fitted state is `model_`."""

    __metadata_request__fit: ClassVar = {"metric_data": True, "groups": True}
    __metadata_request__score: ClassVar = {"metric_data": True}

    metric: Any
    metric_columns: Any
    n_jobs: int | None
    is_forest: ClassVar[bool]
    _is_classifier: ClassVar[bool]

    @refusing_misplaced_weights
    def fit(
        self, X: Any, y: Any = None, metric_data: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Grow the model.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix
            Numbers, text, categories, booleans and dates, with or without missing values. A sparse matrix
            holds numbers, and is never made dense.
        y : array or Series
            Class labels, or numbers for a regressor, which also takes a table with a column for each of
            several targets. `Profit` needs none.
        metric_data : array, DataFrame or dict of arrays, optional
            What the metric needs to know of each row. By default it receives the columns of X that
            `metric_columns` names, or else y (as class indices).
        sample_weight : array, optional
            A row of weight 2 counts twice in every sum, and a row of weight 0 is absent.
        groups : array, optional
            For `ccp_alpha="cv"`: the rows of a group stay in one fold.
        """
        if self.metric is None and (name := vars(self).get("_absent_metric")):
            raise ValueError(
                f"This model was grown on {name}, whose code was not loaded with it. Call "
                f"set_params(metric={name}), or set_params(metric=None) for the default."
            )
        self._fit(Arguments(X, y, metric_data, sample_weight), groups)
        return self

    @refusing_misplaced_weights
    def score(self, X: Any, y: Any = None, metric_data: Any = None, sample_weight: Any = None) -> float:
        """How good `predict(X)` is; greater is better.

        This is what the answers achieve on the metric, per row, with a cost negated. For an impurity, or a
        criterion that reads only y and leaves the answers alone, it is accuracy or R².
        """
        model, metric = self._fitted_model(), self._metric()
        if advice := self._absent_score(metric_data):
            raise ValueError(advice)
        given, n_threads = Arguments(X, y, metric_data, sample_weight), thread_count(self.n_jobs)
        if is_dask_frame(X):
            from treesmith.distributed.predictions import score_partitions

            if self._is_classifier or is_scored(model, metric):
                return score_partitions(self._snapshot().score, True, given, metric, model.schema)
            return score_partitions(self._snapshot().predict, False, given, metric, model.schema)
        if rows := rows_for_metric(model, given, metric, self._config()):
            return rows.score(rows.judged(model.predictor, n_threads))
        check_row_arguments(X, y=y, sample_weight=sample_weight)
        if model.schema.classes is None:
            predictions = self.predict(X)
            y = read_target(y, len(predictions), model.schema) if model.schema.targets else y
            return r2_score(y, predictions, sample_weight=sample_weight)
        return accuracy(model, self._prediction_inputs(as_records(X) or X)[1], y, sample_weight, n_threads)

    @refusing_misplaced_weights
    def evaluate(
        self,
        X: Any,
        y: Any = None,
        metric_data: Any = None,
        sample_weight: Any = None,
        *,
        training: Any = None,
        positive: Any = None,
    ) -> Evaluation:
        """How the model does on these rows beside the best constant answer, and how each leaf of a tree does.

        Print the result, read its fields, or `save` it as a page. `training` is the training X, or a tuple
        of the arguments of `fit`, for the figures that compare the two tables. Of two classes, `positive`
        is the one whose rate is shown.
        """
        model, given = self._fitted_model(), Arguments(X, y, metric_data, sample_weight)
        judge = partial(
            judge_or_describe_rows, model, self._metric(), self._config(), thread_count(self.n_jobs)
        )
        judged, has_class_weight = judge(given), self._config().class_weight is not None
        trained = None if training is None else read_training(model, training, given, judge)
        return evaluate(judged, trained, positive, has_class_weight, self._absent_score(metric_data))

    def explain_metric(self) -> str:
        """The sums and the formula that the metric compiled to in `fit`, or why it ran as Python."""
        self._fitted_model()
        return str(
            vars(self).get("_explanation", "This model was loaded or built by hand, so no metric has run.")
        )

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the total gain on the metric; 0 for `metric_columns`."""
        model = self._fitted_model()
        shares = np.zeros(self.n_features_in_)
        shares[model.schema.feature_positions] = importances(model.trees, len(model.schema.columns))
        return shares

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted_model().schema.input_names)

    @property
    def n_outputs_(self) -> int:
        """The columns that `predict` gives: one for each target, unless the metric predicts other numbers."""
        model = self._fitted_model()
        return model.trees[0].scores.shape[1] if model.schema.classes is None else 1

    @property
    def max_features_(self) -> int:
        """`max_features` as a count."""
        n_features = len(self._fitted_model().schema.columns)
        return feature_count(self._config().max_features, n_features)

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = self._fitted_model().schema.input_names
        if not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ exists only if every column has a name that is text.")
        return np.array(names, dtype=object)

    def _metric(self) -> ResolvedMetric:
        return resolve_metric(self.metric, self._is_classifier)

    def _config(self) -> FitConfig:
        return FitConfig.checked(vars(self), type(self).__name__, self.is_forest)

    def _absent_score(self, metric_data: Any) -> str | None:
        """What to tell the user, if accuracy or R² would stand in for a metric that was not loaded."""
        if not self._lacks_metric():
            return None
        model, has_data = self.model_, metric_data is not None or bool(MetricColumns.of(self.metric_columns))
        if not model.settings.get(IS_SCORED, has_data or model.answers_by_metric):
            return None
        name = model.metric_name
        return f"No file holds the code of {name}: call set_params(metric={name}) to score the model by it."

    def _lacks_metric(self) -> bool:
        """A model that was loaded lacks a user's own metric, as no file holds code."""
        return self.metric is None and has_own_metric(self._fitted_model())

    @classmethod
    @cache  # a search asks for them three times for each fit, and reading a signature is slow
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _fit(self, given: Arguments, groups: Any) -> None:
        raise NotImplementedError

    def _keep(self, fitted: Fitted) -> Self:
        self.model_ = fitted.model
        self.metric_compiled_ = fitted.is_compiled
        self._explanation = fitted.explanation
        return self

    def _snapshot(self) -> Self:
        """The model as it is now, whatever is fitted later. It takes one thread, as Dask has the others."""
        snapshot = type(self).__new__(type(self))
        snapshot.__dict__.update(self.get_params(deep=False), n_jobs=1, model_=self._fitted_model())
        return snapshot

    def _prediction_inputs(self, X: Any) -> tuple[Predictor | RowPredictor, Any, int]:
        """A predictor, the rows as it takes them, and the number of threads.

        The rows are `Encoded`, unless X is a single dict.
        """
        model = self._fitted_model()
        if type(X) is dict and len(model.trees) == 1:
            return model.row_predictor, model.row_reader.read(X), 1
        if (records := as_records(X)) is not None:
            rows: Encoded = encode_records(records, model.input_schema, model.row_reader)
        else:
            rows = encode_in_place(X, model.input_schema, type(self).__name__)
        return model.predictor, rows, thread_count(self.n_jobs)

    def _leaves(self, X: Any) -> np.ndarray:
        predictor, rows, n_threads = self._prediction_inputs(X)
        return predictor.leaves(rows, n_threads)

    def _note_absent_metric(self) -> None:
        """After loading: `fit` must not put the default in the place of a metric that was not stored."""
        if self.__sklearn_is_fitted__() and self._lacks_metric():
            self._absent_metric = self.model_.metric_name

    def set_params(self, **parameters: Any) -> Self:
        if "metric" in parameters:
            self.__dict__.pop("_absent_metric", None)
        if any(name.startswith("metric__") for name in parameters):
            parameters["metric"] = as_instance(parameters.get("metric", self.metric))
        return super().set_params(**parameters)

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if "_absent_metric" in vars(self):
            twin._absent_metric = self._absent_metric
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        for name in state.keys() & _CODE:
            if not (isinstance(state[name], bool | None) or is_builtin(state[name])):
                state[name] = PortableCode(name, state[name], self.__sklearn_is_fitted__())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: PortableCode.opened(value) for name, value in state.items()})
        if state["metric"] is LOST:
            self._note_absent_metric()

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = not self._is_classifier
        return tags


class Classifier(ClassifierMixin, TreeEstimator):
    """The methods of a tree or forest that predicts classes."""

    _is_classifier = True
    __metadata_request__predict: ClassVar = {"metric_data": True}

    score = TreeEstimator.score

    @property
    def classes_(self) -> np.ndarray:
        classes = self._fitted_model().schema.classes
        assert classes is not None
        return classes

    @property
    def actions_(self) -> np.ndarray:
        """What `predict` may answer: the named actions or, where there are none, the classes."""
        answers = self._fitted_model().schema.answers
        assert answers is not None
        return answers

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @lazy_on_dask
    def predict(self, X: Any, metric_data: Any = None) -> np.ndarray:
        """Each row's action, or class: the one with the largest score.

        X is a table, a list of dicts, or one dict, which is one row and gives an array of one answer.

        Where the rows' own costs are known, pass them as `metric_data`, to be weighed by `predict_proba`.
        If they are the `metric_columns` of X, pass X again: they are never used unasked. A budget is then
        spent on this batch of rows.
        """
        if metric_data is not None:
            return self.actions_[self._answers_at_known_costs(X, self._known_costs(X, metric_data))]
        predictor, rows, n_threads = self._prediction_inputs(X)
        return predictor.answers(rows, self.actions_, n_threads)

    def _answers_at_known_costs(self, X: Any, metric_data: Any) -> np.ndarray:
        """Indices of `actions_`. Answers that were set by hand stay, and a budget holds on these rows."""
        check_row_arguments(X, metric_data=metric_data)
        probabilities = self.predict_proba(X)
        check_metric_data_length(metric_data, len(probabilities))
        metric, schema = as_trained(self.model_, self._metric()), self.model_.schema
        answers = metric.choose_answers(schema, probabilities, metric_data)
        fixed = np.full(len(answers), -1)
        if (tree := self.model_.trees[0]).is_fixed.any():
            fixed = np.where(tree.is_fixed, tree.decision, -1)[self._leaves(X)[:, 0]]
        answers = np.where(fixed < 0, answers, fixed)
        budget = None if metric.calibration else budget_of(self.model_)
        if budget and len(answers) and not budget.allows(answers):
            earnings = metric.expected_payoffs(schema, probabilities, metric_data)
            answers = answers_for_batch(budget, earnings, fixed)
        return answers

    def _known_costs(self, X: Any, metric_data: Any) -> Any:
        """Dicts that are X again are rows. Any other dict holds columns, as in `fit`."""
        if metric_data is X and (records := as_records(X)) is not None:
            X = RecordTable(records)
            metric_data = X if MetricColumns.of(self.metric_columns) else X.native_columns(range(X.n_columns))
        return read_known_costs(X, metric_data, self._fitted_model().schema, self.metric_columns)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's class probabilities, in the order of `classes_`."""
        predictor, rows, n_threads = self._prediction_inputs(X)
        return predictor.shares(rows, n_threads)

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class Regressor(RegressorMixin, TreeEstimator):
    """The methods of a tree or forest that predicts numbers."""

    _is_classifier = False
    score = TreeEstimator.score

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """Each row's number; or its vector, if there are several targets or the metric predicts one."""
        predictor, rows, n_threads = self._prediction_inputs(X)
        scores = predictor.scores(rows, n_threads)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @lazy_on_dask
    def predict_standard_error(self, X: Any) -> np.ndarray:
        """The standard error of each number of `predict(X)`, if the metric has `compute_standard_error`."""
        _, rows, n_threads = self._prediction_inputs(as_records(X) or X)
        errors = standard_errors(self.model_, as_matrix(rows), n_threads)
        return errors[:, 0] if errors.shape[1] == 1 else errors
