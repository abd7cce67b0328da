"""A model as the dictionary that `shap.TreeExplainer` takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treesmith.formats.shap.axes import CellAxis, lay_out
from treesmith.tree.model import Model
from treesmith.tree.splits import ByKind
from treesmith.tree.tree import AXIS, CATEGORY, OBLIQUE, Tree

MAX_ADDED_NODES = 5_000_000
MIN_SIDE_SHARE = 1e-9  # shap divides by a node's weight, so a side that had no rows gets a little

_NO_SUMS = (
    "shap's TreeExplainer cannot express oblique splits, which test a sum of columns. "
    "Fit without oblique_features, or use shap.PermutationExplainer on the model's predictions."
)
_REFUSALS = ByKind("the SHAP export", {AXIS: None, CATEGORY: None, OBLIQUE: _NO_SUMS})

CellRanges = dict[int, tuple[int, int]]  # for some columns, the range of cells that can reach a node


class _ShapNode(NamedTuple):
    """One node's entries in shap's arrays, and the node of our tree that it stands for."""

    sources: int
    node_sample_weight: float
    children_left: int = -1
    children_right: int = -1
    children_default: int = -1
    features: int = -1
    thresholds: float = 0.0


def build_shap(model: Model, output: str | None) -> dict[str, Any]:
    is_classifier = model.schema.classes is not None
    outputs = ("probability", "scores") if is_classifier else ("scores",)
    if output not in (None, *outputs):
        raise ValueError(f"output is {output!r}; this model has {' and '.join(map(repr, outputs))}.")
    for tree in model.trees:
        if refusal := next(filter(None, _REFUSALS.used_by(tree).values()), None):
            raise ValueError(refusal)
    use_shares = (output or outputs[0]) == "probability"
    # shap gives every tree the room of the largest, so each may add an equal share.
    room = MAX_ADDED_NODES // len(model.trees)
    axes = lay_out(model)
    trees = []
    for tree in model.trees:
        arrays = _ThresholdTree(tree, axes, tree.n_nodes + room).arrays()
        values = (tree.shares if use_shares else tree.scores)[arrays.pop("sources")]
        trees.append(arrays | {"values": values / len(model.trees)})  # shap adds the trees up
    return {
        "trees": trees,
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
        "tree_output": "probability" if use_shares else "raw_value",
        "objective": "binary_crossentropy" if use_shares else "squared_error",
    }


class _ThresholdTree:
    """A tree whose category splits are rewritten as cuts, with a copy of a child for each run of cells.

    The copies share their original's weight, so every Shapley value stays as it is in the original tree.
    """

    def __init__(self, tree: Tree, axes: dict[int, CellAxis], max_nodes: int) -> None:
        self._tree = tree
        self._axes = axes
        self._max_nodes = max_nodes
        self._left_share = _left_shares(tree).tolist()
        self._runs: dict[tuple[int, int, int], list[tuple[int, int, int]]] = {}
        self._nodes: list[_ShapNode] = []
        # Each entry is a node still to write: its place, its original, its weight, and what can reach it.
        self._pending: list[tuple[int, int, float, CellRanges]] = []

    def arrays(self) -> dict[str, np.ndarray]:
        self._copy(0, self._tree.weight[0] if self._tree.weight[0] > 0 else 1.0, {})
        while self._pending:
            self._write(*self._pending.pop())
        return dict(zip(_ShapNode._fields, map(np.array, zip(*self._nodes, strict=True)), strict=True))

    def _add(self, source: int, weight: float) -> int:
        if len(self._nodes) >= self._max_nodes:
            raise ValueError(
                "shap knows only thresholds, and this model's category splits would need more than "
                f"{MAX_ADDED_NODES:,} extra nodes as thresholds. Limit max_depth, or use "
                "shap.PermutationExplainer on the model's predictions."
            )
        self._nodes.append(_ShapNode(source, weight))
        return len(self._nodes) - 1

    def _copy(self, source: int, weight: float, spans: CellRanges) -> int:
        place = self._add(source, weight)
        if self._tree.left.item(source) >= 0:
            self._pending.append((place, source, weight, spans))
        return place

    def _link(self, place: int, children: Sequence[int], default: int, feature: int, cut: float) -> None:
        source, weight, *_ = self._nodes[place]
        self._nodes[place] = _ShapNode(source, weight, children[0], children[1], default, feature, cut)

    def _write(self, place: int, source: int, weight: float, spans: CellRanges) -> None:
        tree = self._tree
        feature, left = tree.feature.item(source), tree.left.item(source)
        weights = weight * self._left_share[source], weight * (1 - self._left_share[source])
        missing_side = 0 if tree.missing_left.item(source) else 1
        if feature not in self._axes:
            children = self._copy(left, weights[0], spans), self._copy(left + 1, weights[1], spans)
            self._link(place, children, children[missing_side], feature, tree.threshold.item(source))
            return
        tops = self._axes[feature].tops
        runs = self._runs_of(source, *spans.get(feature, (0, len(tops))))
        n_copies = (len(runs) + 1) // 2, len(runs) // 2  # the sides alternate

        def fill(place: int, start: int, stop: int) -> None:
            """Halve the runs until each has a node. Missing values go to the first run of their side."""
            middle = (start + stop) // 2
            children = []
            for first, last in ((start, middle), (middle, stop)):
                total = sum(weights[runs[k][0]] / n_copies[k % 2] for k in range(first, last))
                if last - first == 1:
                    children.append(
                        self._copy(left + runs[first][0], total, spans | {feature: runs[first][1:]})
                    )
                else:
                    children.append(self._add(source, total))
                    fill(children[-1], first, last)
            default = children[int(runs[0][0] != missing_side) >= middle]
            cut = np.inf if runs[middle][1] == runs[middle][2] else tops.item(runs[middle][1] - 1)
            self._link(place, children, default, feature, cut)

        fill(place, 0, len(runs))

    def _runs_of(self, source: int, low: int, high: int) -> list[tuple[int, int, int]]:
        """The stretches of cells that go one way: the side, 0 for left, the first cell, and the end.

        A side that no cell takes still gets an empty run, since shap also weighs the paths not taken.
        """
        if (source, low, high) not in self._runs:
            axis = self._axes[self._tree.feature.item(source)]
            sides = (~axis.goes_left(self._tree, source)[low:high]).astype(int)
            starts = np.flatnonzero(np.diff(sides, prepend=-1))
            bounds = [*(starts + low).tolist(), high]
            runs = list(zip(sides[starts].tolist(), bounds, bounds[1:], strict=False)) or [(0, high, high)]
            self._runs[source, low, high] = runs if len(runs) > 1 else [*runs, (1 - runs[0][0], high, high)]
        return self._runs[source, low, high]


def _left_shares(tree: Tree) -> np.ndarray:
    """The share of each split's weight that goes left; a half where that is not known."""
    for sizes in (tree.weight, tree.n_rows):
        with np.errstate(invalid="ignore"):
            shares = sizes[tree.left] / (
                sizes[tree.left] + sizes[np.minimum(tree.left + 1, tree.n_nodes - 1)]
            )
        if not np.isnan(shares).all():
            break
    return np.clip(np.nan_to_num(shares, nan=0.5), MIN_SIDE_SHARE, 1 - MIN_SIDE_SHARE)
