"""What a written tree says of its table, and what new rows add to that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from treesmith.data.scalars import plain_category
from treesmith.data.schema import Column, Name, Schema
from treesmith.editing.from_nodes import DATES, at_node
from treesmith.editing.nodes import CategorySplit, Node, ObliqueSplit, Split
from treesmith.formats.handwritten import MAX_WRITTEN_FEATURES, is_code
from treesmith.tree.builder import replace_splits
from treesmith.tree.splits import ByKind, CategorySet, SplitRule, split_at
from treesmith.tree.tree import AXIS, CATEGORY, OBLIQUE, Tree

Numbered = Sequence[tuple[int, Node]]
MAX_GUESSED_CLASSES = 20
NO_TABLE = "written_without_table"  # in a model's settings: its columns are only what its nodes said


# The kinds of split that `with_new_categories` knows: a sum holds no categories, and the others become sets.
_CAN_BE_RECODED = ByKind("with_new_categories", dict.fromkeys((AXIS, CATEGORY, OBLIQUE)))


def with_written_columns(columns: tuple[Column, ...], nodes: Numbered) -> tuple[Column, ...]:
    """For a tree that has seen no table, add the columns that these nodes use, of the kinds they imply."""
    known = [column.name for column in columns if column.name is not None]
    used = list(dict.fromkeys(name for _, node in nodes for name in _features_of(node)))
    indices = [j for j in used if isinstance(j, int | np.integer) and 0 <= j < MAX_WRITTEN_FEATURES]
    if not known and len(indices) == len(used):
        columns += (Column(),) * (int(max(indices, default=0)) + 1 - len(columns))
    elif len(known) == len(columns):
        columns += tuple(Column(name) for name in used if name not in known and name not in range(len(known)))
    return _with_uses(Schema(columns), nodes, lambda column: True)


def with_written_categories(schema: Schema, nodes: Numbered) -> tuple[Column, ...]:
    """A file omits the categories of unused columns. For such columns, list those that these nodes name."""
    for number, node in nodes:
        if not isinstance(node, Split) or node.threshold != math.inf:
            continue
        with at_node(number):
            if schema.columns[schema.position(node.feature)].unlisted:
                raise ValueError(
                    f"The model does not list the categories of {node.feature!r}, so they would count as "
                    "missing. Pass X and y."
                )
    return _with_uses(schema, nodes, lambda column: column.unlisted is not None)


def _with_uses(schema: Schema, nodes: Numbered, may_change: Callable[[Column], bool]) -> tuple[Column, ...]:
    result = list(schema.columns)
    for number, node in nodes:
        if isinstance(node, Split | CategorySplit):
            with at_node(number):
                feature = schema.position(node.feature)
                if may_change(schema.columns[feature]):
                    result[feature] = _as_used(result[feature], node)
    return tuple(result)


def written_labels(nodes: Numbered, with_answers: bool = True) -> list[Any]:
    """The answers of the leaves, and the classes in their probabilities."""
    leaves = [node for _, node in nodes if node.is_leaf]
    tables = [leaf.probabilities for leaf in leaves if isinstance(leaf.probabilities, dict)]
    answers = [leaf.answer for leaf in leaves if leaf.answer is not None and with_answers]
    return [*answers, *chain.from_iterable(tables)]


def implied_actions(nodes: Numbered) -> list[Any] | None:
    """The leaves' answers, if a leaf with probabilities gives one that is none of the classes in them."""
    leaves = [node for _, node in nodes if node.is_leaf and node.answer is not None]
    classes = list(dict.fromkeys(written_labels(nodes, with_answers=False)))
    if any(np.ndim(leaf.answer) for leaf in leaves) or all(
        leaf.answer in classes for leaf in leaves if isinstance(leaf.probabilities, dict)
    ):
        return None
    answers = [leaf.answer for leaf in leaves]
    return list(dict.fromkeys(classes + answers if set(answers) & set(classes) else answers))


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
    _CAN_BE_RECODED.used_by(tree)
    columns = list(schema.columns)
    splits: dict[int, SplitRule] = {}
    for feature, column in found.items():
        old_codes = columns[feature].codes
        # Each category as the splits have seen it so far: its old code, or NaN if it is new.
        as_seen = np.array([old_codes.get(category, np.nan) for category in column.categories], float)
        rows = np.broadcast_to(as_seen[:, np.newaxis], (len(as_seen), len(columns)))
        for node in np.flatnonzero(tree.feature == feature).tolist():
            split = split_at(tree, node)
            codes = np.flatnonzero(split.goes_left(rows)).tolist()
            splits[node] = CategorySet(feature, tuple(codes), split.missing_left)
        columns[feature] = column
    return replace_splits(tree, splits), replace(schema, columns=tuple(columns))


def _features_of(node: Node) -> list[Name]:
    if isinstance(node, ObliqueSplit):
        return list(node.weights) if isinstance(node.weights, dict) else []
    if isinstance(node, Split | CategorySplit):
        return [node.feature]
    if not node.is_leaf:
        raise TypeError(f"The columns of a {type(node).__name__} are not known.")
    return []


def _as_used(column: Column, split: Split | CategorySplit) -> Column:
    """The column with the kind, and the categories, that this split implies."""
    if isinstance(split, Split):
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
    # The table may have others. If those are text, then numbers among these do not change that.
    category_type = "text" if column.unlisted == "text" else Column(categories=listed).category_type
    return replace(column, kind="category", categories=listed, unlisted=category_type)
