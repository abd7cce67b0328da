"""Single decision trees."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch

from treesmith.editing.answers import fixed_leaves
from treesmith.estimators.base import Classifier, Regressor, TreeEstimator
from treesmith.estimators.editable import Editable
from treesmith.estimators.positional import refusing_misplaced_weights
from treesmith.estimators.routing import lazy_on_dask
from treesmith.fitting.calibration import flagging_path, flagging_tree, warn_unless_any_flag
from treesmith.fitting.problem import Training
from treesmith.fitting.pruning import sized_tree, weighted_folds
from treesmith.fitting.tree import Fit
from treesmith.metrics.flags import FlagMetric
from treesmith.runtime.progress import Progress
from treesmith.runtime.threads import ThreadPool, thread_count
from treesmith.tree.inspect import path_matrix
from treesmith.tree.merge import merge_same_answers
from treesmith.tree.shape import depths
from treesmith.tree.tree import Tree


class DecisionTree(Editable, TreeEstimator):
    is_forest = False

    ccp_alpha: float | str
    cv: Any

    @property
    def tree_(self) -> Tree:
        """The fitted tree's flat arrays."""
        return self._fitted_model().trees[0]

    @lazy_on_dask
    def apply(self, X: Any) -> np.ndarray:
        """The index in `tree_` of each row's leaf."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """A matrix of rows by nodes, with a 1 where the row passes through the node."""
        return path_matrix(self.tree_, self.apply(X))

    def get_depth(self) -> int:
        return int(depths(self.tree_).max())

    def get_n_leaves(self) -> int:
        return self.tree_.n_leaves

    @refusing_misplaced_weights
    def cost_complexity_pruning_path(
        self, X: Any, y: Any, metric_data: Any = None, sample_weight: Any = None
    ) -> Bunch:
        """Each `ccp_alpha` at which the tree shrinks (`ccp_alphas`), and its metric there (`impurities`)."""
        unpruned = clone(self).set_params(ccp_alpha=0.0)
        with ThreadPool(thread_count(self.n_jobs)) as threads:
            fit = Fit(unpruned, unpruned._read_training(X, y, metric_data, sample_weight).present(), threads)
            seed = self._draw_seeds(1)[0]
            if isinstance(fit.training.metric, FlagMetric):
                alphas, metrics = flagging_path(fit, seed, threads)
            else:
                alphas, metrics = fit.pruning_path(fit.grow(fit.training.weights, seed, threads))
        return Bunch(ccp_alphas=alphas, impurities=metrics)

    def merge_splits(self) -> Self:
        """A new model without the splits that change no decision: it predicts the same, with fewer leaves."""
        model = self._fitted_model()
        merged = merge_same_answers(
            self.tree_, model.schema.classes is not None, list(fixed_leaves(model).values())
        )
        return self._as(replace(model, trees=(merged,)))

    def _fit(self, training: Training, groups: Any) -> None:
        folds = weighted_folds(self.cv, training, groups) if self.ccp_alpha == "cv" else None
        with (
            ThreadPool(thread_count(self.n_jobs)) as threads,
            Progress("Growing a tree", self.verbose) as progress,
        ):
            fit, seed = Fit(self, training.present(), threads), self._draw_seeds(1)[0]
            if folds is not None:
                tree, fit = sized_tree(fit, folds, seed, threads)
            elif isinstance(training.metric, FlagMetric):
                _, tree, fit = flagging_tree(fit, seed, threads)
            else:
                tree = fit.grow(fit.training.weights, seed, threads, True, progress.advance)
        warn_unless_any_flag([tree], training)
        self._keep([tree], training, fit.compiled)
        self.ccp_alpha_ = fit.ccp_alpha


class CustomDecisionTreeClassifier(Classifier, DecisionTree):
    """A classification tree that optimises `metric`: a class or an instance, by default Gini.

    The other parameters have scikit-learn's meanings; docs/api.md lists them.
    """

    def __init__(
        self,
        max_depth: int | None = 5,
        metric: Any = None,
        *,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float | str = 0.0,
        cv: Any = 5,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        oblique_features: int | str | None = None,
        search: str = "auto",
        class_weight: Any = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._store_parameters(locals())


class CustomDecisionTreeRegressor(Regressor, DecisionTree):
    """A regression tree that optimises `metric`: a class or an instance, by default MeanSquaredError.

    The other parameters have scikit-learn's meanings; docs/api.md lists them.
    """

    def __init__(
        self,
        max_depth: int | None = 5,
        metric: Any = None,
        *,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float | str = 0.0,
        cv: Any = 5,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        oblique_features: int | str | None = None,
        search: str = "auto",
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._store_parameters(locals())
