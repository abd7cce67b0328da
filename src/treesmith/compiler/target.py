"""What is computed from y whatever the metric: its ordinary impurity, and each node's shares or mean."""

import numpy as np

from treesmith.compiler.graph import Node
from treesmith.compiler.labels import sum_over_labels
from treesmith.compiler.node_sums import Inputs, NodeSums
from treesmith.compiler.rules.counting import MOST_PLAIN_LABELS
from treesmith.compiler.sums import LEFT, RIGHT, WHOLE, Summer
from treesmith.compiler.table import Block

MOST_UNROLLED_CLASSES = 32


class Target:
    def __init__(self, summer: Summer, n_classes: int, inputs: Inputs) -> None:
        self.summer, self.n_classes, self.y = summer, n_classes, summer.table.target
        self.classes = Block(self.y, tuple(map(float, range(n_classes))), summer.unit)
        self.deviation = summer.unit._replace(factors=(self.y,))
        if n_classes:
            inputs.keep(summer.count_leaf(WHOLE, self.classes))
        else:
            inputs.keep(summer.column_sum(WHOLE, self.deviation))

    def shares(self, sums: NodeSums, weight: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            if self.n_classes:
                return sums.counts(self.classes) / weight[:, np.newaxis]
            mean = (
                sums.centres(self.y)
                + sums.read("sum", WHOLE, self.deviation, np.arange(len(weight))) / weight
            )
        return mean[:, np.newaxis]

    def guide(self, block: Block | None) -> Node:
        """The fall in Gini impurity or in variance. `block` is the one that the other formulas read."""
        summer = self.summer
        if self.n_classes <= 2:
            left, right = self._means()
            gap = right - left
            n_left, n_right, n = (summer.column_sum(side, summer.unit) for side in (LEFT, RIGHT, WHOLE))
            return gap * gap * (n_left * n_right) * (max(self.n_classes, 1) / (n * n))
        # A second block would take a column for each class. With many, the metric's own row weights serve.
        is_borrowed = (
            block is not None and block[:2] == self.classes[:2] and self.n_classes > MOST_UNROLLED_CLASSES
        )
        if is_borrowed or (block in (None, self.classes) and self.n_classes > MOST_PLAIN_LABELS):
            block = block or self.classes
            counts = [summer.count_leaf(side, block) for side in (LEFT, RIGHT, WHOLE)]
            squares = [sum_over_labels(summer, count * count, self.n_classes) for count in counts]
            column = block.column
        else:
            squares, column = [self._unrolled_squares(side) for side in (LEFT, RIGHT, WHOLE)], summer.unit
        n_left, n_right, n = (summer.column_sum(side, column) for side in (LEFT, RIGHT, WHOLE))
        return (squares[0] / n_left + squares[1] / n_right - squares[2] / n) / n

    def answers(self) -> list[Node]:
        """The mean of y, or the second class's share less the first's, on each side."""
        if self.n_classes:
            return [2 * mean - 1 for mean in self._means()]
        return [self.summer.centre(self.y) + mean for mean in self._means()]

    def _means(self) -> list[Node]:
        summer = self.summer
        return [
            (self._class_count(side, 1) if self.n_classes else summer.column_sum(side, self.deviation))
            / summer.column_sum(side, summer.unit)
            for side in (LEFT, RIGHT)
        ]

    def _class_count(self, side: str, label: int) -> Node:
        summer = self.summer
        mask = summer.table.mask(summer.graph.apply("equal", self.y, label))
        return summer.column_sum(side, summer.unit._replace(mask=mask))

    def _unrolled_squares(self, side: str) -> Node:
        counts = [self._class_count(side, label) for label in range(self.n_classes)]
        return sum((count * count for count in counts), self.summer.graph.zero)
