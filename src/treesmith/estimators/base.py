"""What trees and forests, classifiers and regressors have in common."""

from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_random_state

from treesmith.compiler.compiled import CompiledMetric
from treesmith.data.alignment import check_row_arguments
from treesmith.data.encode import encode
from treesmith.data.metric_data import check_metric_data_length
from treesmith.editing.answers import fixed_leaves
from treesmith.estimators.display import Displayable
from treesmith.estimators.pickling import LOST, PortableCode
from treesmith.estimators.positional import refusing_misplaced_weights
from treesmith.estimators.routing import is_dask_frame, lazy_on_dask
from treesmith.fitting.arguments import read_scored_rows, read_training
from treesmith.fitting.config import check_parameters
from treesmith.fitting.metric_record import IS_SCORED, lacks_metric, metric_record
from treesmith.fitting.problem import Training, metric_instance
from treesmith.runtime.threads import thread_count
from treesmith.scoring.accuracy import accuracy
from treesmith.scoring.evaluation import Evaluation, evaluate
from treesmith.scoring.standard_errors import standard_errors
from treesmith.tree.inspect import importances
from treesmith.tree.model import Model
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import Tree

_CODE = ("metric", "oob_score")  # the parameters that may be a user's own class or function


class TreeEstimator(Displayable, BaseEstimator):
    """An estimator whose whole fitted state is `model_`."""

    __metadata_request__fit: ClassVar = {"metric_data": True, "groups": True}
    __metadata_request__score: ClassVar = {"metric_data": True}

    metric: Any
    n_jobs: int | None
    random_state: Any
    verbose: bool | str
    is_forest: ClassVar[bool]

    @refusing_misplaced_weights
    def fit(
        self, X: Any, y: Any, metric_data: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Grow the model.

        Parameters
        ----------
        X : array or DataFrame
            Numbers, text, categories, booleans and dates, with or without missing values.
        y : array or Series
            Class labels, or numbers for a regressor.
        metric_data : array, DataFrame or dict of arrays, optional
            What the metric needs to know of each row. By default it receives y (as class indices).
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
        if self.is_forest and is_dask_frame(X):
            from treesmith.distributed.forests import fit_partitions

            fit_partitions(self, X, y, metric_data, sample_weight)
            return self
        check_row_arguments(X, groups=groups)
        self._fit(self._read_training(X, y, metric_data, sample_weight), groups)
        return self

    @refusing_misplaced_weights
    def score(self, X: Any, y: Any, metric_data: Any = None, sample_weight: Any = None) -> float:
        """How good `predict(X)` is; greater is better.

        This is the metric itself if it has `compute_score`, as the ready ones do (a cost is negated).
        Otherwise it is accuracy for a classifier, and R² for a regressor.
        """
        self._require_metric(metric_data)
        if is_dask_frame(X):
            from treesmith.distributed.predictions import score_partitions

            return score_partitions(self, X, y, metric_data, sample_weight)
        model, n_threads = self._fitted_model(), thread_count(self.n_jobs)
        if hasattr(self.metric, "compute_score"):
            rows = read_scored_rows(model, self.metric, X, y, metric_data, sample_weight)
            return rows.score(rows.answers(model.predictor, n_threads))
        check_row_arguments(X, y=y, sample_weight=sample_weight)
        if model.schema.classes is None:
            return r2_score(y, self.predict(X), sample_weight=sample_weight)
        return accuracy(model, self._prepare(X)[1], y, sample_weight, n_threads)

    @refusing_misplaced_weights
    def evaluate(self, X: Any, y: Any, metric_data: Any = None, sample_weight: Any = None) -> Evaluation:
        """How the model does on these rows beside the best constant answer, and how each leaf of a tree does.

        Print the result, or read its `total`, `constant`, `answers_by` and `leaves`.
        """
        model = self._fitted_model()
        metric_data = metric_data if self._has_metric() else None
        rows = read_scored_rows(model, self.metric, X, y, metric_data, sample_weight)
        has_class_weight = getattr(self, "class_weight", None) is not None
        return evaluate(
            model, rows.present(), self._has_metric(), has_class_weight, thread_count(self.n_jobs)
        )

    def explain_metric(self) -> str:
        """The sums and the formula that the metric compiled to in `fit`, or why it ran as Python."""
        self._fitted_model()
        return str(
            getattr(self, "_explanation", "This model was loaded or built by hand, so no metric has run.")
        )

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the total gain on the metric."""
        model = self._fitted_model()
        return importances(model.trees, len(model.schema.columns))

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted_model().schema.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = self._fitted_model().schema.names
        if not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ exists only if every column has a name that is text.")
        return np.array(names, dtype=object)

    def _require_metric(self, metric_data: Any) -> None:
        """Refuse to report accuracy in the place of a figure that needs the user's metric."""
        model = self._fitted_model()
        if not self._has_metric() and (metric_data is not None or IS_SCORED in model.settings):
            name = model.metric_name
            raise ValueError(
                f"No file holds the code of {name}: call set_params(metric={name}) before score."
            )

    def _has_metric(self) -> bool:
        """A model that was loaded lacks a user's own metric, as no file holds code."""
        return not lacks_metric(self._fitted_model(), self.metric)

    @classmethod
    @cache  # a search asks for them three times for each fit, and reading a signature is slow
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _fit(self, training: Training, groups: Any) -> None:
        raise NotImplementedError

    def _read_training(self, X: Any, y: Any, metric_data: Any, sample_weight: Any) -> Training:
        check_parameters(self)
        return read_training(self, X, y, metric_data, sample_weight, isinstance(self, ClassifierMixin))

    def _draw_seeds(self, count: int) -> list[int]:
        if isinstance(self.random_state, np.random.Generator):
            return self.random_state.integers(2**62, size=count).tolist()
        if isinstance(self.random_state, int | np.integer):  # far quicker to seed than a RandomState
            return (np.random.SeedSequence(self.random_state).generate_state(count, np.uint64) >> 2).tolist()
        return check_random_state(self.random_state).randint(2**62, size=count, dtype=np.int64).tolist()

    def _keep(self, trees: list[Tree], training: Training, compiled: CompiledMetric) -> None:
        """Become the model of these trees."""
        name = type(training.metric).__name__
        score_names = tuple(getattr(training.metric, "score_names_", ()))
        self.model_ = Model(
            training.schema,
            tuple(trees),
            self.is_forest,
            name,
            score_names,
            metric_record(training.metric, training.data_names),
        )
        self.metric_compiled_ = compiled.is_compiled
        self._explanation: object = compiled.explanation

    def _fitted_model(self) -> Model:
        if "model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self.model_

    def _prepare(self, X: Any) -> tuple[Predictor, np.ndarray, int]:
        """The predictor, the encoded rows and the number of threads."""
        model = self._fitted_model()
        return model.predictor, encode(X, model.input_schema, type(self).__name__), thread_count(self.n_jobs)

    def _leaves(self, X: Any) -> np.ndarray:
        predictor, matrix, n_threads = self._prepare(X)
        return predictor.leaves(matrix, n_threads)

    def _note_absent_metric(self) -> None:
        """After loading: `fit` must not put the default in the place of a metric that was not stored."""
        if self.__sklearn_is_fitted__() and not self._has_metric():
            self._absent_metric = self.model_.metric_name

    def set_params(self, **parameters: Any) -> Self:
        if "metric" in parameters:
            self.__dict__.pop("_absent_metric", None)
        return super().set_params(**parameters)

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        vars(twin).update({name: it for name, it in vars(self).items() if name == "_absent_metric"})
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state, is_fitted = dict(super().__getstate__()), self.__sklearn_is_fitted__()
        return state | {
            name: PortableCode.of(name, state[name], is_fitted) for name in _CODE if name in state
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: PortableCode.opened(value) for name, value in state.items()})
        if state["metric"] is LOST:
            self._note_absent_metric()

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin, TreeEstimator):
    __metadata_request__predict: ClassVar = {"metric_data": True}

    score = TreeEstimator.score

    @property
    def classes_(self) -> np.ndarray:
        classes = self._fitted_model().schema.classes
        assert classes is not None
        return classes

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @lazy_on_dask
    def predict(self, X: Any, metric_data: Any = None) -> np.ndarray:
        """Each row's class: the one with the largest score.

        Where the rows' own costs are known, pass them as `metric_data`, to be weighed by `predict_proba`.
        """
        if metric_data is not None:
            check_row_arguments(X, metric_data=metric_data)
            answers = self._answers_knowing(self.predict_proba(X), metric_data)
            if not self.is_forest and (fixed := list(fixed_leaves(self.model_).values())):
                leaves = self._leaves(X)[:, 0]
                own = self.model_.trees[0].scores.argmax(axis=1)[leaves]
                answers = np.where(np.isin(leaves, fixed), own, answers)
            return self.classes_[answers]
        predictor, matrix, n_threads = self._prepare(X)
        return predictor.answers(matrix, self.classes_, n_threads)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's class shares, in the order of `classes_`."""
        predictor, matrix, n_threads = self._prepare(X)
        return predictor.shares(matrix, n_threads)

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _answers_knowing(self, probabilities: np.ndarray, metric_data: Any) -> np.ndarray:
        metric = metric_instance(self.metric, self.classes_)
        if not hasattr(metric, "compute_answers"):
            raise ValueError(
                f"predict can use metric_data only if the metric has compute_answers, as Cost does; this "
                f"model's metric is {type(metric).__name__}."
            )
        check_metric_data_length(metric_data, len(probabilities))
        return metric.compute_answers(probabilities, metric_data) if len(probabilities) else np.empty(0, int)


class Regressor(RegressorMixin, TreeEstimator):
    score = TreeEstimator.score

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """Each row's number; or its vector, if that is what the metric predicts."""
        predictor, matrix, n_threads = self._prepare(X)
        scores = predictor.scores(matrix, n_threads)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @lazy_on_dask
    def predict_standard_error(self, X: Any) -> np.ndarray:
        """The standard error of each number of `predict(X)`, if the metric has `compute_standard_error`."""
        _, matrix, n_threads = self._prepare(X)
        errors = standard_errors(self.model_, matrix, n_threads)
        return errors[:, 0] if errors.shape[1] == 1 else errors
