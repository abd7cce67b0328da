"""Random forests."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from treesmith.distributed.backends import grow_on_backend, process_backend
from treesmith.estimators.base import Classifier, Regressor, TreeEstimator
from treesmith.estimators.routing import lazy_on_dask
from treesmith.estimators.trees import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, DecisionTree
from treesmith.fitting.bagging import Bagging
from treesmith.fitting.calibration import warn_unless_any_flag
from treesmith.fitting.forest import best_leaf_rows, with_multiplier
from treesmith.fitting.out_of_bag import BaggedTrees, out_of_bag
from treesmith.fitting.problem import Training
from treesmith.fitting.tree import Fit
from treesmith.metrics.flags import FlagMetric
from treesmith.runtime.progress import Progress
from treesmith.runtime.threads import ThreadPool, thread_count
from treesmith.scoring.standard_errors import PAIRED, sample_seeds
from treesmith.tree.inspect import path_matrix
from treesmith.tree.tree import Tree


class RandomForest(TreeEstimator):
    is_forest = True

    n_estimators: int
    oob_score: Any
    ccp_alpha: float | str
    min_samples_leaf: int | float | str

    @property
    def estimators_(self) -> list[DecisionTree]:
        """The trees, each as a fitted estimator."""
        model = self._fitted_model()
        member = CustomDecisionTreeRegressor if model.schema.classes is None else CustomDecisionTreeClassifier
        shared = {name: getattr(self, name) for name in member().get_params(deep=False) if name != "cv"}
        members: list[DecisionTree] = [member(**shared) for _ in model.trees]
        for estimator, tree in zip(members, model.trees, strict=True):
            estimator.model_ = replace(model, trees=(tree,), is_forest=False)
        return members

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

    def _fit(self, training: Training, groups: Any) -> None:
        if self.ccp_alpha == "cv":
            raise ValueError(
                "ccp_alpha='cv' sizes a single tree. For a forest, search over min_samples_leaf."
            )
        seeds = self._draw_seeds(self.n_estimators)
        bagging = Bagging.of(self, training.present())
        flags = isinstance(training.metric, FlagMetric)
        judging = (
            bagging.for_out_of_bag() if self.oob_score or (flags and training.metric.budget == 1) else bagging
        )
        with (
            ThreadPool(thread_count(self.n_jobs)) as threads,
            Progress("Growing a forest", self.verbose) as progress,
        ):
            fit = Fit(self, bagging.training, threads)
            if self.min_samples_leaf == "auto" and fit.guide is not None and bagging.bootstrap:
                leaf_rows = best_leaf_rows(fit, bagging.for_out_of_bag(), seeds[0], threads)
                fit.settings = replace(fit.settings, min_leaf_rows=leaf_rows)
            # The last of these gives the out-of-bag figures. As a rule it is the forest itself.
            baggings = [bagging] if judging is bagging else [bagging, judging]
            forests = [
                self._grow(fit, it, seeds, threads, lambda share: progress.advance(share / len(baggings)))
                for it in baggings
            ]
            if flags:
                forests, fit = with_multiplier(fit, forests, threads)
            figures = out_of_bag(forests[-1], training, self.oob_score, threads) if self.oob_score else {}
        warn_unless_any_flag(forests[0].trees, training)
        self._keep(forests[0].trees, training, fit.compiled)
        self.min_samples_leaf_ = fit.settings.min_leaf_rows
        if forests[0].trees[0].errors is not None and bagging.bootstrap:
            self.model_.settings[PAIRED] = bagging.bootstrap.draws_per_row
        self._forget_out_of_bag()
        self.__dict__.update(figures)

    def _grow(
        self,
        fit: Fit,
        bagging: Bagging,
        seeds: list[int],
        threads: ThreadPool,
        advance: Callable[[float], None],
    ) -> BaggedTrees:
        samples = sample_seeds(fit.training.metric, seeds)
        jobs = list(zip(seeds, samples, strict=True))

        def grow(job: tuple[int, int], threads: ThreadPool) -> Tree:
            return fit.grow(
                bagging.weights(job[1]), job[0], threads, False, lambda it: advance(it / len(jobs))
            )

        if backend := process_backend(self.n_jobs):
            trees = grow_on_backend(backend, self, fit, bagging, jobs, advance)
        elif len(jobs) < threads.size:
            trees = [grow(job, threads) for job in jobs]
        else:
            trees = threads.map(lambda job, _: grow(job, threads.alone()), jobs)
        return BaggedTrees(trees, samples, bagging)

    def _forget_out_of_bag(self) -> None:
        for stale in [name for name in vars(self) if name.startswith("oob_") and name.endswith("_")]:
            delattr(self, stale)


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
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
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
