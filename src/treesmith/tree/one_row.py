"""Send one row down one tree in Python, which is done before a kernel's arguments could be prepared."""

from collections.abc import Callable, Sequence
from operator import itemgetter

import numpy as np

from treesmith.tree.splits import AxisCut, ByKind, CategorySet, ObliqueCut, split_at
from treesmith.tree.tree import AXIS, CATEGORY, LEAF, OBLIQUE, Tree

Numbers = list[float]  # a row's values of the features that the tree uses
Measure = Callable[[Numbers], float]
# A row goes to the left child if its measure is at most the threshold. The last entry is the child for NaN.
Step = tuple[Measure, float, int, int]


class RowPredictor:
    """The methods of `Predictor`, for a row that holds only these features, in this order.

    A node is prepared when a row first reaches it, so a large tree gives its first answer at once.
    """

    def __init__(self, tree: Tree, features: Sequence[int]) -> None:
        self._tree = tree
        self._place = {feature: place for place, feature in enumerate(features)}
        self._is_split = (tree.kind != LEAF).tolist()
        self._steps: dict[int, Step] = {}

    def leaves(self, row: Numbers, n_threads: int) -> np.ndarray:
        return np.array([[self._leaf(row)]], np.int64)

    def shares(self, row: Numbers, n_threads: int) -> np.ndarray:
        return self._tree.shares[self._leaf(row), None].copy()

    def scores(self, row: Numbers, n_threads: int) -> np.ndarray:
        return self._tree.scores[self._leaf(row), None].copy()

    def answers(self, row: Numbers, labels: np.ndarray, n_threads: int) -> np.ndarray:
        leaf = self._leaf(row)
        return labels[self._tree.decision[leaf : leaf + 1]]

    def _leaf(self, row: Numbers) -> int:
        node, is_split, steps = 0, self._is_split, self._steps
        while is_split[node]:
            try:
                measure, threshold, left, if_missing = steps[node]
            except KeyError:
                measure, threshold, left, if_missing = steps[node] = self._step(node)
            value = measure(row)
            node = left if value <= threshold else left + 1 if value > threshold else if_missing
        return node

    def _step(self, node: int) -> Step:
        split, left = split_at(self._tree, node), self._tree.left.item(node)
        places = [self._place[feature] for feature in split.features]
        measure, threshold = _TESTS[split.kind](split, places)
        return measure, threshold, left, left if split.missing_left else left + 1


def _axis_test(cut: AxisCut, places: list[int]) -> tuple[Measure, float]:
    return itemgetter(*places), cut.threshold


def _category_test(split: CategorySet, places: list[int]) -> tuple[Measure, float]:
    [place], codes = places, frozenset(split.codes)

    def is_outside(row: Numbers) -> float:
        value = row[place]
        return value if value != value else 0.0 if value in codes else 1.0

    return is_outside, 0.5


def _oblique_test(cut: ObliqueCut, places: list[int]) -> tuple[Measure, float]:
    terms = list(zip(cut.weights, places, strict=True))

    def total(row: Numbers) -> float:
        result = 0.0
        for weight, place in terms:  # the built-in `sum` rounds in another way
            result += weight * row[place]
        return result

    return total, cut.threshold


_TESTS = ByKind[Callable[..., tuple[Measure, float]]](
    "prediction", {AXIS: _axis_test, CATEGORY: _category_test, OBLIQUE: _oblique_test}
)
