"""The estimator that the options of `fit` and `build` describe."""

from argparse import Namespace
from typing import Any

import treesmith
from treesmith.cli.training_file import TrainingFile
from treesmith.cli.validation import PRUNING_FOLDS, KeyedSplit
from treesmith.estimators.base import TreeEstimator

_PASSED_ON = (
    "max_leaf_nodes",
    "min_samples_leaf",
    "ccp_alpha",
    "oblique_features",
    "search",
    "class_weight",
    "budget",
)


def new_estimator(options: Namespace, data: TrainingFile) -> TreeEstimator:
    kind = "DecisionTree" if options.trees is None else "RandomForest"
    task = "Classifier" if data.is_classifier or data.metric.acts_on_amounts else "Regressor"
    return getattr(treesmith, f"Custom{kind}{task}")(**given_parameters(options, data))


def given_parameters(options: Namespace, data: TrainingFile) -> dict[str, Any]:
    """The estimator's parameters that the options set."""
    parameters = {name: value for name in _PASSED_ON if (value := getattr(options, name)) is not None}
    if options.class_weight and not data.is_classifier:
        raise ValueError(f"--class-weight needs classes, but {data.target!r} is read as an amount.")
    if options.budget is not None and not (data.is_classifier or data.metric.acts_on_amounts):
        raise ValueError(f"--budget needs classes or actions, but {data.target!r} is read as an amount.")
    if options.max_depth is not None:
        parameters["max_depth"] = None if options.max_depth == "none" else options.max_depth
    if options.time_limit is not None:
        if options.search != "optimal" or options.trees is not None:
            raise ValueError("--time-limit is for one tree with --search optimal.")
        parameters["time_limit"] = None if options.time_limit == "none" else options.time_limit
    if options.trees is not None:
        parameters["n_estimators"] = options.trees
    elif options.ccp_alpha == "cv" and data.rows.groups is not None:
        parameters["cv"] = KeyedSplit(PRUNING_FOLDS, bool(options.time))
    if data.trends:
        parameters["monotonic_cst"] = data.trends
    return parameters | {"metric": data.metric.build(), "random_state": options.seed, "n_jobs": options.jobs}
