"""`treesmith show`."""

from argparse import Namespace

from treesmith.cli.output import check_output
from treesmith.estimators.display import visualize_tree
from treesmith.estimators.storage import load


def run(options: Namespace) -> None:
    check_output(options.output, options.model)
    estimator = load(options.model)
    part = {"max_depth": options.max_depth, "tree_index": options.tree}
    if options.output is not None:
        visualize_tree(estimator, save_path=options.output, **part)
        return
    trees = estimator.model_.trees
    if estimator.model_.is_forest and 0 <= options.tree < len(trees):
        print(f"Tree {options.tree} of a forest of {len(trees)}; --tree K shows another.")
    estimator.print_tree(show_answer=True, **part)
