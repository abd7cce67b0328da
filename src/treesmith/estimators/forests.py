"""Random forests."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from treesmith.data.alignment import check_row_arguments
from treesmith.distributed.backends import on_active_backend
from treesmith.estimators.base import Classifier, Regressor, TreeEstimator, is_dask_frame, lazy_on_dask
from treesmith.estimators.trees import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, DecisionTree
from treesmith.fitting.arguments import Arguments, read_problem
from treesmith.fitting.forest import fit_forest
from treesmith.tree.inspect import path_matrix


class RandomForest(TreeEstimator):
    """What the classification forest and the regression forest have in common."""

    is_forest = True
    min_samples_leaf: int | float | str
    min_samples_leaf_: int

    @property
    def estimators_(self) -> tuple[DecisionTree, ...]:
        """The trees, each as a fitted estimator."""
        model = self._fitted_model()
        member = CustomDecisionTreeRegressor if model.schema.classes is None else CustomDecisionTreeClassifier
        shared = {
            name: getattr(self, name) for name in member().get_params(deep=False) if hasattr(self, name)
        }
        if self.min_samples_leaf == "auto":  # a tree on its own would choose larger leaves than a forest's
            shared["min_samples_leaf"] = vars(self).get("min_samples_leaf_", "auto")
        members: list[DecisionTree] = [member(**shared) for _ in model.trees]
        for estimator, tree in zip(members, model.trees, strict=True):
            estimator.model_ = replace(model, trees=(tree,), is_forest=False)
            if hasattr(self, "min_samples_leaf_"):
                estimator.min_samples_leaf_ = self.min_samples_leaf_
        return tuple(members)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the positions of the training rows that it drew, each as often as it was drawn.

        They are drawn again from the seeds each time that this is read.
        """
        self._fitted_model()
        if (samples := vars(self).get("_samples")) is None:
            raise AttributeError(
                "estimators_samples_ exists only after fit on a table in memory: not for a forest that was "
                "loaded from a file, or fitted from a Dask DataFrame."
            )
        return samples.rows()

    @lazy_on_dask
    def apply(self, X: Any) -> np.ndarray:
        """The index of each row's leaf in each tree."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """The trees' path matrices side by side, and the column at which each starts."""
        leaves, trees = self._leaves(X), self.model_.trees
        paths = sparse.hstack(
            [path_matrix(tree, column) for tree, column in zip(trees, leaves.T, strict=True)]
        )
        return paths.tocsr(), np.cumsum([0] + [tree.n_nodes for tree in trees])

    def _fit(self, given: Arguments, groups: Any) -> None:
        config, metric = self._config(), self._metric()
        if is_dask_frame(given.X):
            from treesmith.distributed.forests import fit_partitions

            fitted = fit_partitions(given, metric, config, self._is_classifier)
        else:
            check_row_arguments(given.X, groups=groups)
            problem = read_problem(given, metric, config, self._is_classifier)
            fitted = fit_forest(problem, config, on_active_backend(config))
        self._keep(fitted)
        self.min_samples_leaf_ = fitted.min_leaf_rows
        self._samples = fitted.samples
        names = "oob_score_", "oob_decision_function_" if self._is_classifier else "oob_prediction_"
        for stale in names:
            self.__dict__.pop(stale, None)
        if fitted.out_of_bag:
            self.__dict__.update(zip(names, fitted.out_of_bag, strict=True))


class CustomRandomForestClassifier(Classifier, RandomForest):
    """A forest of classification trees that optimise `metric`: a class or an instance, by default Gini.

    The other parameters have scikit-learn's meanings; docs/api.md lists them.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        max_depth: int | None = None,
        metric: Any = None,
        *,
        metric_columns: Any = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float | str = "auto",
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        oblique_features: int | str | None = None,
        search: str = "auto",
        class_weight: Any = None,
        budget: float | dict[Any, float] | None = None,
        bootstrap: bool = True,
        max_samples: int | float | None = None,
        oob_score: Any = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._store_parameters(locals())


class CustomRandomForestRegressor(Regressor, RandomForest):
    """Regression trees that optimise `metric`: a class or an instance, by default MeanSquaredError.

    The other parameters have scikit-learn's meanings; docs/api.md lists them.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        max_depth: int | None = None,
        metric: Any = None,
        *,
        metric_columns: Any = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float | str = "auto",
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        oblique_features: int | str | None = None,
        search: str = "auto",
        bootstrap: bool = True,
        max_samples: int | float | None = None,
        oob_score: Any = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._store_parameters(locals())
