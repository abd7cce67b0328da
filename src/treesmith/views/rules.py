"""Each leaf's rule in plain words, and a table of the leaves."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from treesmith.data.schema import Schema
from treesmith.tree.conditions import Subject
from treesmith.tree.model import Model
from treesmith.tree.tree import Tree
from treesmith.tree.wording import Wording
from treesmith.views.node_text import score_labels
from treesmith.views.traversal import Visit, walk

NO_CONDITION = "all rows"


def leaf_rules(schema: Schema, tree: Tree) -> dict[int, str]:
    """The rule of each leaf, by node index, from left to right. A row satisfies its leaf's and no other."""
    return {leaf.node: rule for leaf, rule in _ruled_leaves(schema, tree)}


def rule_columns(model: Model, with_probabilities: bool = True) -> dict[str, Any]:
    """The columns of a table with a row per leaf."""
    tables = [_tree_columns(model, tree, with_probabilities) for tree in model.trees]
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    if columns["leaf"].max() <= np.iinfo(np.int64).max:
        columns["leaf"] = columns["leaf"].astype(np.int64)
    if (columns["rows"] == np.floor(columns["rows"])).all():
        columns["rows"] = columns["rows"].astype(np.int64)
    if model.is_forest:
        return {"tree": np.repeat(np.arange(len(tables)), [tree.n_leaves for tree in model.trees]), **columns}
    return columns


def _ruled_leaves(schema: Schema, tree: Tree) -> Iterator[tuple[Visit, str]]:
    wording = Wording(schema)
    # The clauses above the next node at each depth: a condition is worded once, however many leaves share it.
    above: dict[int, dict[Subject, str]] = {}
    for visit in walk(schema, tree):
        clauses = {}
        if visit.branch is not None:
            is_last_child = visit.number & 1
            clauses = above.pop(visit.depth) if is_last_child else above[visit.depth].copy()
            clauses[visit.branch.condition.subject] = wording.exact(visit.branch.merged)
        if visit.is_end:
            yield visit, " and ".join(clauses.values()) or NO_CONDITION
        else:
            above[visit.depth + 1] = clauses


def _tree_columns(model: Model, tree: Tree, with_probabilities: bool) -> dict[str, np.ndarray]:
    # Only numbers are kept of each visit, so that its conditions can be freed.
    leaves = [(leaf.node, leaf.number, rule) for leaf, rule in _ruled_leaves(model.schema, tree)]
    indices, numbers, rules = zip(*leaves, strict=True)
    nodes = np.array(indices)
    columns = {
        "leaf": np.array(numbers, dtype=object),
        "rule": np.array(rules, dtype=object),
        "rows": tree.n_rows[nodes],
    }
    return columns | _prediction_columns(model, tree, nodes, with_probabilities) | {"apply_index": nodes}


def _prediction_columns(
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
