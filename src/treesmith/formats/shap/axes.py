"""Lay each column with category splits along a line, since shap knows only thresholds."""

from typing import NamedTuple

import numpy as np

from treesmith.data.schema import Column
from treesmith.tree.model import Model
from treesmith.tree.shape import sum_up
from treesmith.tree.splits import split_at
from treesmith.tree.tree import AXIS, CATEGORY, Tree

MAX_ORDERING_SPLITS = 64  # only the largest splits on a text column decide the order of its categories


class CellAxis(NamedTuple):
    """A line cut into cells, all of whose values go the same way at every split on the column."""

    tops: np.ndarray  # each cell's largest value on the line
    encoded: np.ndarray  # a value of each cell as our trees see it; NaN for unseen categories
    places: np.ndarray | None  # where each category code lies on the line; None if values stay as they are

    def goes_left(self, tree: Tree, node: int) -> np.ndarray:
        """Which cells go left at a split on the column."""
        rows = np.broadcast_to(self.encoded[:, np.newaxis], (len(self.encoded), tree.feature[node] + 1))
        return split_at(tree, node).goes_left(rows)


def lay_out(model: Model) -> dict[int, CellAxis]:
    """An axis for each category column, and for each other column that a category split tests."""
    axes = {}
    for feature, column in enumerate(model.schema.columns):
        splits = [
            (tree, np.flatnonzero((tree.feature == feature) & (tree.kind == CATEGORY)))
            for tree in model.trees
        ]
        if column.kind == "category" and column.category_type == "text":
            axes[feature] = _text_axis(column, splits)
        elif column.kind == "category":
            axes[feature] = _numbered_axis(column)
        elif any(len(nodes) for _, nodes in splits):
            axes[feature] = _value_axis(feature, splits)
    return axes


def place_rows(matrix: np.ndarray, model: Model) -> np.ndarray:
    """Turn an encoded matrix into the one that shap is to see."""
    placed, axes = matrix.astype(np.float64), lay_out(model)
    for feature, values in enumerate(placed.T):
        if feature not in axes:
            cuts = np.unique(
                np.concatenate([tree.threshold[tree.feature == feature] for tree in model.trees])
            )
            placed[:, feature] = _clear_of_rounding(values, cuts)
        elif (places := axes[feature].places) is not None:
            placed[:, feature] = np.append(places, np.nan)[np.nan_to_num(values, nan=-1).astype(np.intp)]
    return placed


def _clear_of_rounding(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Given background data, shap rounds thresholds to float32. Move the values that this would misroute."""
    with np.errstate(over="ignore"):
        rounded = cuts.astype(np.float32)
    lows = np.append(-np.inf, np.nextafter(np.maximum(cuts, rounded), np.inf))
    highs = np.append(np.minimum(cuts, rounded), np.inf)
    cell = np.searchsorted(cuts, values)
    return np.where(lows[cell] <= highs[cell], np.clip(values, lows[cell], highs[cell]), values)


def _text_axis(column: Column, splits: list[tuple[Tree, np.ndarray]]) -> CellAxis:
    """Text has no order of its own, so take one in which the largest subtrees need the fewest cuts."""
    ranked = []
    for tree, nodes in splits:
        sizes = sum_up(tree.left, np.ones(tree.n_nodes))
        ranked += [(sizes[node], tree, node) for node in nodes]
    ranked.sort(key=lambda split: -split[0])
    codes = np.arange(len(column.categories))
    sides = [np.isin(codes, tree.terms_of(node)[0]) for _, tree, node in ranked[:MAX_ORDERING_SPLITS]]
    # As in a Gray code, each second group is mirrored, so that neighbours across groups agree too.
    mirrored = np.logical_xor.accumulate(np.array(sides, bool), axis=0)
    order = np.lexsort([codes, *mirrored[::-1]])
    return CellAxis(codes + 0.5, order.astype(np.float64), np.argsort(order).astype(np.float64))


def _numbered_axis(column: Column) -> CellAxis:
    """Categories that are numbers keep their values, so that shap can also take the table as it is."""
    places = np.array(column.categories, np.float64)
    # Each gap stops short in float32 too, unless that would take in the next whole number.
    gaps = np.maximum(np.nextafter(places.astype(np.float32), -np.inf), np.nextafter(places - 0.5, -np.inf))
    tops = np.unique(np.concatenate([gaps, places, [np.inf]]))
    code_of = {place: code for code, place in enumerate(places.tolist())}
    return CellAxis(tops, np.array([code_of.get(top, np.nan) for top in tops.tolist()]), places)


def _value_axis(feature: int, splits: list[tuple[Tree, np.ndarray]]) -> CellAxis:
    """A cell for each value that a split lists, and cells for what lies between."""
    members = np.concatenate(
        [tree.terms_of(node)[0] for tree, nodes in splits for node in nodes], dtype=float
    )
    cuts = [tree.threshold[(tree.feature == feature) & (tree.kind == AXIS)] for tree, _ in splits]
    tops = np.unique(np.concatenate([np.nextafter(members, -np.inf), members, *cuts, [np.inf]]))
    return CellAxis(tops, tops, None)
