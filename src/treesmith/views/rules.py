"""Each leaf's rule in plain words, and a table of the leaves."""

from collections.abc import Iterator

import numpy as np

from treesmith.data.schema import Schema
from treesmith.tree.conditions import Subject
from treesmith.tree.model import Model
from treesmith.tree.shape import numbers
from treesmith.tree.tree import Tree
from treesmith.tree.wording import Wording, node_number_text
from treesmith.views.node_text import score_labels, sizes
from treesmith.views.traversal import Visit, walk

NO_CONDITION = "all rows"
_MAX_LISTED_NODES = 20


def leaf_rules(schema: Schema, tree: Tree) -> dict[int, str]:
    """The rule of each leaf, by node index, from left to right. A row satisfies its leaf's and no other."""
    return {visit.node: rule for visit, rule in nodes_with_rules(Wording(schema), tree)}


def rule_columns(
    model: Model, with_probabilities: bool = True, complete: frozenset[int] = frozenset()
) -> dict[str, np.ndarray]:
    """The columns of a table with a row per leaf. Rules do not mention gaps in the `complete` features."""
    wording = Wording(model.schema, complete=complete)
    tables = [_tree_columns(model, tree, wording, with_probabilities) for tree in model.trees]
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    if columns["leaf"].max() <= np.iinfo(np.int64).max:
        columns["leaf"] = columns["leaf"].astype(np.int64)
    if (columns["rows"] == np.floor(columns["rows"])).all():
        columns["rows"] = columns["rows"].astype(np.int64)
    if model.is_forest:
        return {"tree": np.repeat(np.arange(len(tables)), [tree.n_leaves for tree in model.trees]), **columns}
    return columns


def gap_note(tree: Tree, complete: frozenset[int]) -> str:
    """Where missing values would go at the splits whose rules are silent on them; empty if there are none."""
    splits = [
        node
        for node in np.flatnonzero(tree.left >= 0).tolist()
        if (feature := tree.feature.item(node)) in complete
        or (feature < 0 and complete.issuperset(tree.terms_of(node)[0].tolist()))
    ]
    if not splits:
        return ""
    left, goes_left, size = tree.left[splits], tree.missing_left[splits], sizes(tree)
    taken, other = left + ~goes_left, left + goes_left
    exceptions = taken[~(size[taken] > size[other])].tolist()
    start = 'Where no row has a gap, rules leave out "or missing". A missing or unseen value would go to'
    if not exceptions:
        return f"{start} the side of the split that was larger in training."
    number = numbers(tree)
    listed = ", ".join(node_number_text(number[node]) for node in exceptions[:_MAX_LISTED_NODES])
    if len(exceptions) > _MAX_LISTED_NODES:
        listed += f" and {len(exceptions) - _MAX_LISTED_NODES:,} more (see to_rules)"
    nodes = f"node {listed}" if len(exceptions) == 1 else f"nodes {listed}"
    if len(exceptions) == len(splits):
        return f"{start} {nodes}."
    return f"{start} {nodes} and, at other splits, to the side that was larger in training."


def nodes_with_rules(wording: Wording, tree: Tree, with_splits: bool = False) -> Iterator[tuple[Visit, str]]:
    """Each leaf, or each node, in reading order with the rule that its rows satisfy."""
    # The clauses above the next node at each depth: a condition is worded once, however many leaves share it.
    above: dict[int, dict[Subject, str]] = {}
    for visit in walk(wording.schema, tree):
        clauses = {}
        if visit.branch is not None:
            is_last_child = visit.number & 1
            clauses = above.pop(visit.depth) if is_last_child else above[visit.depth].copy()
            clauses[visit.branch.condition.subject] = wording.exact(visit.branch.merged)
        if visit.is_end or with_splits:
            yield visit, " and ".join(clauses.values()) or NO_CONDITION
        if not visit.is_end:
            above[visit.depth + 1] = clauses


def _tree_columns(
    model: Model, tree: Tree, wording: Wording, with_probabilities: bool
) -> dict[str, np.ndarray]:
    # Only numbers are kept of each visit, so that its conditions can be freed.
    leaves = [(leaf.node, leaf.number, rule) for leaf, rule in nodes_with_rules(wording, tree)]
    indices, leaf_numbers, rules = zip(*leaves, strict=True)
    nodes = np.array(indices)
    columns = {
        "leaf": np.array(leaf_numbers, dtype=object),
        "rule": np.array(rules, dtype=object),
        "rows": tree.n_rows[nodes],
    }
    return columns | prediction_columns(model, tree, nodes, with_probabilities) | {"apply_index": nodes}


def prediction_columns(
    model: Model, tree: Tree, nodes: np.ndarray, with_probabilities: bool
) -> dict[str, np.ndarray]:
    classes, scores = model.schema.classes, tree.scores[nodes]
    if classes is not None and (answers := model.schema.answers) is not None:
        columns = {"answer": answers[tree.decision[nodes]], "metric": tree.metric[nodes]}
        labels = classes if with_probabilities else ()
        return columns | {f"probability_{label}": tree.shares[nodes, k] for k, label in enumerate(labels)}
    suffixes = [""] if scores.shape[1] == 1 else [f"_{label}" for label in score_labels(model)]
    columns = {f"answer{suffix}": scores[:, k] for k, suffix in enumerate(suffixes)}
    if tree.errors is not None:
        columns |= {f"standard_error{suffix}": tree.errors[nodes, k] for k, suffix in enumerate(suffixes)}
    return columns | {"metric": tree.metric[nodes]}
