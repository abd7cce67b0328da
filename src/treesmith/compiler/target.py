"""What is computed from y whatever the metric: its ordinary impurity, and each node's shares or mean."""

import numpy as np

from treesmith.compiler.ir.graph import Node
from treesmith.compiler.statistics.by_node import COUNTS_SLOT, Ledger
from treesmith.compiler.statistics.classes import sum_over_labels
from treesmith.compiler.statistics.columns import Block, Column
from treesmith.compiler.statistics.sums import LEFT, RIGHT, WHOLE, Summer
from treesmith.compiler.tracing.rules.counting import MAX_PLAIN_LABELS

MAX_UNROLLED_CLASSES = 32


class Target:
    def __init__(self, y: Node, unit: Column, n_classes: int, ledger: Ledger) -> None:
        self.n_classes, self.y = n_classes, y
        self.classes = Block(y, tuple(map(float, range(n_classes))), unit)
        self.deviation = unit._replace(factors=(y,))
        self.weight_slot = ledger.column(unit)
        if n_classes:
            self._first_count = ledger.block(self.classes) + COUNTS_SLOT
        else:
            self._centre, self._offset = ledger.centre(y), ledger.column(self.deviation)

    def shares(self, sums: np.ndarray) -> np.ndarray:
        weight = sums[:, self.weight_slot, np.newaxis]
        with np.errstate(all="ignore"):
            if self.n_classes:
                counts = sums[:, self._first_count : self._first_count + self.n_classes]
                return np.minimum(counts / weight, 1.0)  # the two sums round differently
            return sums[:, self._centre, np.newaxis] + sums[:, self._offset, np.newaxis] / weight

    def guide(self, summer: Summer, block: Block | None) -> Node:
        """The fall in Gini impurity or in variance. `block` is the one that the other formulas read."""
        if self.n_classes <= 2:
            left, right = self._means(summer)
            gap = right - left
            n_left, n_right, n = (summer.column_sum(side, summer.unit) for side in (LEFT, RIGHT, WHOLE))
            return gap * gap * (n_left * n_right) * (max(self.n_classes, 1) / (n * n))
        # A second block would take a column for each class. With many, the metric's own row weights serve.
        is_borrowed = (
            block is not None and block[:2] == self.classes[:2] and self.n_classes > MAX_UNROLLED_CLASSES
        )
        if is_borrowed or (block in (None, self.classes) and self.n_classes > MAX_PLAIN_LABELS):
            block = block or self.classes
            counts = [summer.count_leaf(side, block) for side in (LEFT, RIGHT, WHOLE)]
            squares = [sum_over_labels(summer, count * count, self.n_classes) for count in counts]
            column = block.column
        else:
            squares, column = (
                [self._unrolled_squares(summer, side) for side in (LEFT, RIGHT, WHOLE)],
                summer.unit,
            )
        n_left, n_right, n = (summer.column_sum(side, column) for side in (LEFT, RIGHT, WHOLE))
        return (squares[0] / n_left + squares[1] / n_right - squares[2] / n) / n

    def answers(self, summer: Summer) -> list[Node]:
        """The mean of y, or the second class's share less the first's, on each side."""
        if self.n_classes:
            return [2 * mean - 1 for mean in self._means(summer)]
        return [summer.centre(self.y) + mean for mean in self._means(summer)]

    def _means(self, summer: Summer) -> list[Node]:
        return [
            (
                self._class_count(summer, side, 1)
                if self.n_classes
                else summer.column_sum(side, self.deviation)
            )
            / summer.column_sum(side, summer.unit)
            for side in (LEFT, RIGHT)
        ]

    def _class_count(self, summer: Summer, side: str, label: int) -> Node:
        mask = summer.table.mask(summer.graph.apply("equal", self.y, label))
        return summer.column_sum(side, summer.unit._replace(mask=mask))

    def _unrolled_squares(self, summer: Summer, side: str) -> Node:
        counts = [self._class_count(summer, side, label) for label in range(self.n_classes)]
        return sum((count * count for count in counts), summer.graph.zero)
