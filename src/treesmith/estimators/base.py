"""What trees and forests, classifiers and regressors have in common."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from treesmith.compiler.compiled import CompiledMetric
from treesmith.data.encode import encode
from treesmith.estimators.display import Displayable
from treesmith.estimators.parameters import check_parameters
from treesmith.estimators.training import Training, read_training
from treesmith.threads import thread_count
from treesmith.tree.inspect import importances
from treesmith.tree.model import Model
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import Tree


class TreeEstimator(Displayable, BaseEstimator):
    """An estimator whose whole fitted state is `model_`."""

    __metadata_request__fit: ClassVar = {"metric_data": True}

    n_jobs: int | None
    random_state: Any
    verbose: bool | str
    is_forest: ClassVar[bool]

    def fit(self, X: Any, y: Any, metric_data: Any = None, sample_weight: Any = None) -> Self:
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
            A weight of 2 is the row twice, and a weight of 0 is the row absent.
        """
        self._fit(self._read_training(X, y, metric_data, sample_weight))
        return self

    def explain_metric(self) -> str:
        """The sums and the formula that the metric compiled to in `fit`, or why it ran as Python."""
        self._fitted_model()
        return getattr(self, "_explanation", "This model was loaded or built by hand, so no metric has run.")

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

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _fit(self, training: Training) -> None:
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
        self.model_ = Model(training.schema, tuple(trees), self.is_forest, name)
        self.metric_compiled_ = compiled.program is not None
        self._explanation = compiled.explain()

    def _fitted_model(self) -> Model:
        if "model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self.model_

    def _prepare(self, X: Any) -> tuple[Predictor, np.ndarray, int]:
        """The predictor, the encoded rows and the number of threads."""
        model = self._fitted_model()
        return model.predictor, encode(X, model.schema, type(self).__name__), thread_count(self.n_jobs)

    def _leaves(self, X: Any) -> np.ndarray:
        predictor, matrix, n_threads = self._prepare(X)
        return predictor.leaves(matrix, n_threads)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin, TreeEstimator):
    @property
    def classes_(self) -> np.ndarray:
        classes = self._fitted_model().schema.classes
        assert classes is not None
        return classes

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class: the one with the largest score."""
        predictor, matrix, n_threads = self._prepare(X)
        return predictor.answers(matrix, self.classes_, n_threads)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's class shares, in the order of `classes_`."""
        predictor, matrix, n_threads = self._prepare(X)
        return predictor.shares(matrix, n_threads)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class Regressor(RegressorMixin, TreeEstimator):
    def predict(self, X: Any) -> np.ndarray:
        """Each row's number; or its vector, if that is what the metric predicts."""
        predictor, matrix, n_threads = self._prepare(X)
        scores = predictor.scores(matrix, n_threads)
        return scores[:, 0] if scores.shape[1] == 1 else scores
