"""A tree as indented lines of text."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from treesmith.tree.model import Model
from treesmith.tree.optimality import optimality_of
from treesmith.tree.splits import summed_features
from treesmith.tree.tree import ALL_VALUES, CATEGORY, LEAF, Tree
from treesmith.tree.wording import Wording, node_number_text, printable
from treesmith.views.node_text import (
    amount_text,
    is_clipped,
    is_counted,
    is_placeholder,
    known_decision,
    rounded_text,
    score_texts,
    signed,
)
from treesmith.views.traversal import Visit, walk

_INDENT = "|   "


@dataclass(frozen=True)
class TextOptions:
    """The options of `print_tree`."""

    max_depth: int | None = None
    show_delta: bool = True
    show_metric: bool = True
    show_repartition: bool = True
    show_metadata: bool = False
    digits: int | None = None
    show_missing: bool | None = None
    max_cat: int | None = 12
    show_answer: bool | None = None


def tree_lines(model: Model, tree_index: int = 0, options: TextOptions | None = None) -> Iterator[str]:
    """A line per node, and under each split a line with its delta."""
    tree, options = model.trees[tree_index], options or TextOptions()
    wording = Wording(model.schema, max_categories=options.max_cat, threshold_text=repr)
    metric_name = printable(model.metric_name)
    by_metric = model.answers_by_metric
    show_missing = options.show_missing
    marked = _worth_marking(tree) if show_missing is None else np.full(tree.n_nodes, show_missing)
    if model.is_forest:
        yield f"Tree {tree_index} of a forest of {len(model.trees)}"
    for visit in walk(model.schema, tree, options.max_depth):
        line = f"{_INDENT * visit.depth}[{node_number_text(visit.number)}]"
        if branch := visit.branch:
            line += (
                f" {wording.name(branch.condition.subject)} {branch.outcome(wording, marked[visit.parent])}"
            )
        if options.show_metric and (metric := rounded_text(tree.metric[visit.node], options.digits)):
            line += f" -> {metric_name} = {metric}"
        statistics = _statistics(model, tree, visit, options, by_metric)
        yield line + "".join(f" | {label} = {text}" for label, text in statistics if text)
        delta = rounded_text(tree.delta[visit.node], options.digits)
        if options.show_delta and delta and tree.kind[visit.node] != LEAF:
            yield f"{_INDENT * (visit.depth + 1)} Δ {metric_name} = {signed(delta)}"
    if optimality := optimality_of(model):
        yield printable(optimality.sentence(model.metric_name))


def _statistics(
    model: Model, tree: Tree, visit: Visit, options: TextOptions, by_metric: bool
) -> Iterator[tuple[str, str]]:
    node, digits, classes = visit.node, options.digits, model.schema.classes
    has_counts = classes is not None and is_counted(tree, node)
    is_empty = classes is not None and tree.n_rows[node] == 0
    if options.show_metadata or (options.show_repartition and not has_counts and not is_empty):
        yield "rows", amount_text(tree.n_rows[node])
    if options.show_metadata:
        yield "weight", amount_text(tree.weight[node], digits)
    if (answers := model.schema.answers) is None:
        yield from score_texts(model, tree, node, digits)
        return
    # The counts imply the probabilities, unless those were clipped.
    counts_suffice = has_counts and not is_clipped(tree, node)
    if options.show_repartition and has_counts:
        counts = tree.observed_shares[node] * tree.weight[node]
        yield "repartition", _listed([amount_text(count, digits) for count in counts.tolist()])
    if options.show_repartition and not counts_suffice and not is_placeholder(tree, node):
        yield "probabilities", _listed([rounded_text(share, digits) for share in tree.shares[node].tolist()])
    is_shown = by_metric or not counts_suffice if options.show_answer is None else options.show_answer
    if is_shown and visit.is_end and (answer := known_decision(tree, node)) is not None:
        yield "answer", printable(answers[answer])


def _listed(texts: list[str]) -> str:
    return f"[{', '.join(texts)}]" if all(texts) else ""


def _worth_marking(tree: Tree) -> np.ndarray:
    """The splits at which to say where missing values go.

    They follow the larger child unless training or the author chose otherwise. One such choice shows that a
    column has missing values, so all the splits on that column are marked.
    """
    splits = np.flatnonzero(tree.kind != LEAF)
    taken = tree.left[splits] + ~tree.missing_left[splits]
    other = tree.left[splits] + tree.missing_left[splits]
    follows_larger = (tree.weight[taken] >= tree.weight[other]) | (tree.n_rows[taken] >= tree.n_rows[other])
    marked = np.zeros(tree.n_nodes, dtype=bool)
    marked[splits] = ~follows_larger | (tree.threshold[splits] == ALL_VALUES)
    marked |= (tree.kind == CATEGORY) & tree.missing_left  # unmarked, the list would seem complete
    columns = np.unique(tree.feature[marked & (tree.feature >= 0)])
    sums, features = summed_features(tree)
    marked[sums[np.isin(features, columns)]] = True
    return marked | np.isin(tree.feature, columns)
