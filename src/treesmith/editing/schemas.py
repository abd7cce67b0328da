"""What a written tree says of its table, and what new rows add to that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.data.scalars import plain_category
from treesmith.data.schema import Column, Name, Schema
from treesmith.editing.from_nodes import DATES, at_node
from treesmith.editing.nodes import CategorySplit, Node, ObliqueSplit, Split
from treesmith.formats.flat_trees import starts
from treesmith.formats.json.schema import MAX_FEATURES
from treesmith.formats.json.splits import is_code
from treesmith.tree.tree import CATEGORY, Tree

Numbered = Sequence[tuple[int, Node]]
MAX_GUESSED_CLASSES = 20
NO_TABLE = "written_without_table"  # in a model's settings: its columns are only what its nodes said


def with_written_columns(columns: tuple[Column, ...], nodes: Numbered) -> tuple[Column, ...]:
    """For a tree that has seen no table, add the columns that these nodes use, of the kinds they imply."""
    known = [column.name for column in columns if column.name is not None]
    used = list(dict.fromkeys(name for _, node in nodes for name in _features_of(node)))
    indices = [it for it in used if isinstance(it, int | np.integer) and 0 <= it < MAX_FEATURES]
    if not known and len(indices) == len(used):
        columns += (Column(),) * (int(max(indices, default=0)) + 1 - len(columns))
    elif len(known) == len(columns):
        columns += tuple(Column(it) for it in used if it not in known and it not in range(len(known)))
    return _with_uses(columns, nodes, lambda column: True)


def with_written_categories(columns: tuple[Column, ...], nodes: Numbered) -> tuple[Column, ...]:
    """For a loaded tree, list the categories that these nodes name of columns that its file had none of."""
    return _with_uses(columns, nodes, lambda column: column.unlisted is not None)


def _with_uses(
    columns: tuple[Column, ...], nodes: Numbered, is_open: Callable[[Column], bool]
) -> tuple[Column, ...]:
    schema, result = Schema(columns), list(columns)
    for number, node in nodes:
        if isinstance(node, Split | CategorySplit):
            with at_node(number):
                feature = schema.position(node.feature)
                if is_open(columns[feature]):
                    result[feature] = _as_used(result[feature], node)
    return tuple(result)


def written_labels(nodes: Numbered) -> list[Any]:
    """The answers of the leaves, and the classes in their probabilities."""
    leaves = [node for _, node in nodes if node.is_leaf]
    labels = [leaf.answer for leaf in leaves if leaf.answer is not None]
    return labels + [
        it for leaf in leaves if isinstance(leaf.probabilities, dict) for it in leaf.probabilities
    ]


def are_classes(values: np.ndarray) -> bool:
    """Whether a target or some answers are class labels, and not quantities."""
    if values.dtype.kind not in "iuf":
        return True
    distinct = np.unique(values[values == values])
    if len(distinct) > MAX_GUESSED_CLASSES or (distinct != np.floor(distinct)).any():
        return False
    if set(distinct) <= {0, 1} or set(distinct) == {-1, 1}:
        return True
    if values.dtype.kind == "f":
        return False
    if distinct[0] in (0, 1) and (np.diff(distinct) == 1).all():
        return True
    raise ValueError(
        f'{distinct.tolist()} could be classes or quantities; say task="classification" or task="regression".'
    )


def with_new_categories(tree: Tree, schema: Schema, found: dict[int, Column]) -> tuple[Tree, Schema]:
    """Take columns with more categories. The splits send the new ones where they did while unseen."""
    columns, terms, kind = list(schema.columns), {}, tree.kind.copy()
    for feature, column in found.items():
        recoded = np.array([column.codes[category] for category in columns[feature].categories], np.intp)
        new_codes = np.setdiff1d(np.arange(len(column.categories)), recoded)
        columns[feature] = column
        for node in np.flatnonzero(tree.feature == feature).tolist():
            if kind[node] == CATEGORY:
                left = recoded[tree.terms_of(node)[0]]
            else:
                left = recoded[np.arange(len(recoded)) <= tree.threshold[node]]
            terms[node] = np.sort(np.append(left, new_codes) if tree.missing_left[node] else left)
            kind[node] = CATEGORY
    if terms:
        own = [
            (terms[k], np.zeros(len(terms[k]))) if k in terms else tree.terms_of(k)
            for k in range(tree.n_nodes)
        ]
        tree = replace(
            tree,
            kind=kind,
            threshold=np.where(kind == CATEGORY, 0.0, tree.threshold),
            term_start=starts([len(codes) for codes, _ in own]),
            terms=np.concatenate([codes for codes, _ in own]).astype(np.int32),
            term_weights=np.concatenate([weights for _, weights in own]),
        )
    return tree, replace(schema, columns=tuple(columns))


def _features_of(node: Node) -> list[Name]:
    if isinstance(node, ObliqueSplit):
        return list(node.weights) if isinstance(node.weights, dict) else []
    return [node.feature] if isinstance(node, Split | CategorySplit) else []


def _as_used(column: Column, split: Split | CategorySplit) -> Column:
    if isinstance(split, Split):
        if column.unlisted and split.threshold == math.inf:
            raise ValueError(
                f"The model does not list the categories of {split.feature!r}, so they would count as "
                "missing. Pass X and y."
            )
        if not isinstance(split.threshold, DATES) or column.kind != "number":
            return column
        if isinstance(split.threshold, str) and not split.threshold[:4].isdigit():
            return replace(column, kind="category")  # reading the split then says what to write
        zone = getattr(split.threshold, "tzinfo", None)
        return replace(column, kind="date", time_zone=zone and getattr(zone, "key", "UTC"))
    categories = [plain_category(category) for category in split.categories or ()]
    if column.kind != "category" and all(map(is_code, categories)):
        are_flags = categories and all(isinstance(category, bool) for category in categories)
        return replace(column, kind="boolean") if are_flags else column
    if split.missing == "left":
        raise ValueError(
            f'With missing="left", every category of {split.feature!r} that the tree does not name would go '
            "left too, as unseen. Pass X, so that it knows the categories."
        )
    listed = tuple(dict.fromkeys([*column.categories, *categories]))
    return replace(column, kind="category", categories=listed)
