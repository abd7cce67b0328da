"""`treesmith show`."""

from argparse import Namespace

import treesmith
from treesmith.cli.model_file import check_tree, open_model
from treesmith.cli.output import check_output
from treesmith.runtime.console import print_text
from treesmith.views.text import TextOptions, tree_lines


def run(options: Namespace) -> None:
    check_output(options.output, options.model)
    if options.max_depth is not None and options.max_depth < 0:
        raise ValueError(f"--max-depth is {options.max_depth}; give 0 or more.")
    if options.output is not None:
        estimator = treesmith.load(options.model)
        check_tree(estimator.model_, options.tree)
        treesmith.visualize_tree(
            estimator, save_path=options.output, max_depth=options.max_depth, tree_index=options.tree
        )
        return
    model = open_model(options.model)
    check_tree(model, options.tree)
    for line in tree_lines(model, options.tree, TextOptions(options.max_depth, show_answer=True)):
        print_text(line)
    if model.is_forest:
        print("--tree K shows another tree.")
