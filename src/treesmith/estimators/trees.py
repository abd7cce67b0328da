"""Single decision trees."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch

from treesmith.estimators.base import Classifier, Regressor, TreeEstimator
from treesmith.estimators.editing import Editable
from treesmith.estimators.fitting import Fit
from treesmith.estimators.progress import Progress
from treesmith.estimators.training import Training
from treesmith.threads import Team, thread_count
from treesmith.tree.inspect import path_matrix
from treesmith.tree.shape import depths
from treesmith.tree.tree import Tree


class DecisionTree(Editable, TreeEstimator):
    is_forest = False

    @property
    def tree_(self) -> Tree:
        """The fitted tree's flat arrays."""
        return self._fitted_model().trees[0]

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

    def cost_complexity_pruning_path(
        self, X: Any, y: Any, metric_data: Any = None, sample_weight: Any = None
    ) -> Bunch:
        """Each `ccp_alpha` at which the tree shrinks (`ccp_alphas`), and its metric there (`impurities`)."""
        unpruned = clone(self).set_params(ccp_alpha=0.0)
        with Team(thread_count(self.n_jobs)) as team:
            fit = Fit(unpruned, unpruned._read_training(X, y, metric_data, sample_weight).present(), team)
            alphas, metrics = fit.pruning_path(fit.grow(fit.training.weights, self._draw_seeds(1)[0], team))
        return Bunch(ccp_alphas=alphas, impurities=metrics)

    def _fit(self, training: Training) -> None:
        with Team(thread_count(self.n_jobs)) as team, Progress("Growing a tree", self.verbose) as progress:
            fit = Fit(self, training.present(), team)
            tree = fit.grow(fit.training.weights, self._draw_seeds(1)[0], team, True, progress.advance)
        self._keep([tree], training, fit.compiled)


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
        ccp_alpha: float = 0.0,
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
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        oblique_features: int | str | None = None,
        search: str = "auto",
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._store_parameters(locals())
