"""Single decision trees."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from treesmith.data.alignment import check_row_arguments
from treesmith.estimators.base import Classifier, Regressor, lazy_on_dask
from treesmith.estimators.editable import Editable
from treesmith.estimators.positional import refusing_misplaced_weights
from treesmith.fitting.arguments import Arguments, read_problem
from treesmith.fitting.tree import fit_tree, pruning_path
from treesmith.tree.inspect import path_matrix
from treesmith.tree.optimality import optimality_of
from treesmith.tree.prune import merge_same_answers
from treesmith.tree.shape import depths
from treesmith.tree.tree import OBLIQUE, Tree


class DecisionTree(Editable):
    """What the classification tree and the regression tree have in common."""

    is_forest = False

    @property
    def tree_(self) -> Tree:
        """The fitted tree's flat arrays. They are read-only, as prediction keeps packed copies of them."""
        model = self._fitted_model()
        tree = model.trees[0]
        for array in [*tree.routing.values(), *tree.statistics.values(), tree.decision]:
            array.flags.writeable = False
        if not model.schema.metric_columns:
            return tree
        # The model numbers only its features, where users count all the columns of X.
        positions = np.array([*model.schema.feature_positions, -1], np.int32)
        terms, is_feature = tree.terms.copy(), tree.kind[tree.term_owners] == OBLIQUE
        terms[is_feature] = positions[terms[is_feature]]
        return replace(tree, feature=positions[tree.feature], terms=terms)

    @property
    def optimality_gap_(self) -> float:
        """After `search="optimal"`: the most that a tree of `max_depth` may do better, per training row."""
        if (optimality := optimality_of(self._fitted_model())) is None:
            raise AttributeError("optimality_gap_ exists only for a tree as search='optimal' left it.")
        return optimality.gap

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
        self, X: Any, y: Any = None, metric_data: Any = None, sample_weight: Any = None
    ) -> Bunch:
        """Each `ccp_alpha` at which the tree shrinks (`ccp_alphas`), and its metric there (`impurities`)."""
        config = replace(self._config(), ccp_alpha=0.0)
        given = Arguments(X, y, metric_data, sample_weight)
        alphas, metrics = pruning_path(
            read_problem(given, self._metric(), config, self._is_classifier), config
        )
        return Bunch(ccp_alphas=alphas, impurities=metrics)

    def merge_splits(self) -> Self:
        """A new model without the splits that change no decision: it predicts the same, with fewer leaves."""
        model = self._fitted_model()
        merged = merge_same_answers(model.trees[0], model.schema.classes is not None)
        return self._as(replace(model, trees=(merged,)))

    def _fit(self, given: Arguments, groups: Any) -> None:
        check_row_arguments(given.X, groups=groups)
        config = self._config()
        fitted = fit_tree(read_problem(given, self._metric(), config, self._is_classifier), config, groups)
        self._keep(fitted)
        self.ccp_alpha_ = fitted.ccp_alpha
        self.min_samples_leaf_ = fitted.min_leaf_rows


class CustomDecisionTreeClassifier(Classifier, DecisionTree):
    """A classification tree that optimises `metric`: a class or an instance, by default Gini.

    The other parameters have scikit-learn's meanings; docs/api.md lists them.
    """

    def __init__(
        self,
        max_depth: int | None = 5,
        metric: Any = None,
        *,
        metric_columns: Any = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float | str = "auto",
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
        time_limit: float | None = 60.0,
        class_weight: Any = None,
        budget: float | dict[Any, float] | None = None,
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
        metric_columns: Any = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float | str = "auto",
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
        time_limit: float | None = 60.0,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._store_parameters(locals())
