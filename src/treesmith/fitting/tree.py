"""Fit a model of one tree."""

from typing import Any

import numpy as np

from treesmith.fitting.calibration import calibrated_path, calibrated_tree, warn_unless_any_flag
from treesmith.fitting.config import FitConfig
from treesmith.fitting.fitter import new_fitter
from treesmith.fitting.problem import Problem
from treesmith.fitting.pruning import cross_validated_tree, weighted_folds
from treesmith.fitting.record import Fitted, MetricRecord
from treesmith.runtime.progress import Progress
from treesmith.runtime.threads import ThreadPool, thread_count


def fit_tree(problem: Problem, config: FitConfig, groups: Any = None) -> Fitted:
    """`groups` keep rows together in the folds of `ccp_alpha="cv"`."""
    folds = weighted_folds(config.cv, problem, groups) if config.ccp_alpha == "cv" else None
    progress = Progress("Growing a tree", config.verbose)
    with ThreadPool(thread_count(config.n_jobs)) as threads, progress:
        fitter = new_fitter(problem.present(), config, threads)
        [seed] = config.draw_seeds(1)
        if folds is not None:
            tree, fitter = cross_validated_tree(fitter, folds, seed, threads)
        elif problem.metric.calibration:
            _, tree, fitter = calibrated_tree(fitter, seed, threads)
        else:
            tree = fitter.fit(fitter.problem.weights, seed, threads, True, progress.advance)
    warn_unless_any_flag([tree], problem)
    fitted = MetricRecord.of(problem, fitter.compiled).fitted(problem.schema, [tree], False, {})
    return fitted._replace(ccp_alpha=fitter.ccp_alpha, min_leaf_rows=fitter.settings.min_leaf_rows)


def pruning_path(problem: Problem, config: FitConfig) -> tuple[np.ndarray, np.ndarray]:
    """Each alpha at which the tree of an unpruned `config` shrinks, and its metric from there on."""
    with ThreadPool(thread_count(config.n_jobs)) as threads:
        fitter = new_fitter(problem.present(), config, threads)
        [seed] = config.draw_seeds(1)
        if problem.metric.calibration:
            return calibrated_path(fitter, seed, threads)
        return fitter.pruning_path(fitter.fit(fitter.problem.weights, seed, threads))
