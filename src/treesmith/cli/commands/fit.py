"""`treesmith fit`."""

from argparse import Namespace
from typing import Any

import treesmith
from treesmith.cli.messages import tell, with_option_names
from treesmith.cli.metric_option import MetricChoice, choose_metric
from treesmith.cli.output import check_output, print_table
from treesmith.cli.training_file import TrainingFile, read_training_file
from treesmith.cli.validation import PRUNING_FOLDS, KeyedSplit, cross_validate, fit_rows, plan_folds
from treesmith.estimators.base import TreeEstimator
from treesmith.tree.optimality import INTERRUPTED, optimality_of

MAX_PRINTED_NODES = 255
_PASSED_ON = (
    "max_leaf_nodes",
    "min_samples_leaf",
    "ccp_alpha",
    "oblique_features",
    "search",
    "class_weight",
    "budget",
)


def run(options: Namespace) -> None:
    check_output(options.output, options.data)
    if options.trees is not None and (options.output or "").lower().endswith(".json"):
        raise ValueError("A JSON file holds one tree; save a forest as -o model.npz.")
    metric = choose_metric(options.metric)
    data = read_and_report(options, metric)
    folds = plan_folds(data, options)
    with metric.blamed():
        estimator = _fitted(options, data)
        estimator.model_ = data.annotated(estimator.model_)
        if options.output is not None:  # before the cross-validation, which the user may not wait for
            treesmith.save(estimator, options.output)
        _print_model(estimator)
        optimality = optimality_of(estimator.model_)
        if folds is not None and not (optimality and optimality.cause == INTERRUPTED):
            cross_validate(estimator, data, folds)
    print("\nNot saved; give -o FILE to keep it." if options.output is None else f"\nSaved {options.output}")


def _fitted(options: Namespace, data: TrainingFile) -> TreeEstimator:
    """An error about classes may come of a wrong guess that the target's whole numbers are classes."""
    estimator, y = new_estimator(options, data), data.rows.y
    try:
        return fit_rows(estimator, data.rows)
    except ValueError as error:
        if str(error).startswith("search="):
            raise ValueError(with_option_names(str(error))) from error
        is_guess = not (options.task or data.metric.task) and y is not None and y.dtype.kind == "i"
        if not (is_guess and data.is_classifier and "class" in str(error)):
            raise
        raise ValueError(
            f"{error} The whole numbers of {data.target!r} were read as classes; if they are amounts, give "
            "--task regress."
        ) from error


def read_and_report(options: Namespace, metric: MetricChoice) -> TrainingFile:
    metric.check_receives(options.metric_columns)
    data = read_training_file(options, metric)
    print(f"Read {len(data.rows.X):,} rows.\n")
    print_table([("column", "role", "read as"), *data.report])
    for doubt in data.doubts:
        tell(f"warning: {doubt}")
    return data


def new_estimator(options: Namespace, data: TrainingFile) -> Any:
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


def _print_model(estimator: TreeEstimator) -> None:
    model = estimator.model_
    if model.is_forest:
        n_leaves = sum(tree.n_leaves for tree in model.trees)
        print(f"\nA forest of {len(model.trees):,} trees and {n_leaves:,} leaves.\n")
        shares = estimator.feature_importances_
        top = (-shares).argsort(kind="stable")[:15]
        print_table([("column", "importance"), *((model.schema.label(j), f"{shares[j]:.3f}") for j in top)])
        return
    print()
    tree = model.trees[0]
    is_large = tree.n_nodes > MAX_PRINTED_NODES
    estimator.print_tree(max_depth=5 if is_large else None, show_answer=True)
    if is_large:
        print(f"That is the top of a tree of {tree.n_leaves:,} leaves; `treesmith show` prints all.")
