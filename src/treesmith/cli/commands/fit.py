"""`treesmith fit`."""

from argparse import Namespace

import treesmith
from treesmith.cli.messages import with_option_names
from treesmith.cli.metric_option import choose_metric
from treesmith.cli.model_options import new_estimator
from treesmith.cli.output import check_output, print_table
from treesmith.cli.training_file import TrainingFile, read_and_report
from treesmith.cli.validation import cross_validate, fit_rows, plan_folds
from treesmith.estimators.base import TreeEstimator
from treesmith.tree.optimality import INTERRUPTED, optimality_of

MAX_PRINTED_NODES = 255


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
