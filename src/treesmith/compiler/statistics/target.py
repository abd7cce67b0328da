"""What is computed from y whatever the metric: its ordinary impurity, and its probabilities or mean."""

import numpy as np

from treesmith.compiler.ir.graph import Expr
from treesmith.compiler.statistics.by_node import COUNTS_SLOT, SumsByNode
from treesmith.compiler.statistics.classes import MAX_PLAIN_CLASSES, sum_over_classes
from treesmith.compiler.statistics.columns import LEFT, RIGHT, WHOLE, ClassCounts, SumColumn, centre_of
from treesmith.compiler.statistics.sums import SumBuilder

MAX_UNROLLED_CLASSES = 32
_SIDES = (LEFT, RIGHT, WHOLE)


class TargetStatistics:
    """The formulas and the slots for the statistics of y. `n_classes` is 0 for regression."""

    def __init__(self, sums: SumBuilder, n_classes: int, by_node: SumsByNode) -> None:
        self.n_classes = n_classes
        self.weight_slot = by_node.column_slot(sums.unit)
        self._sums = sums
        self._y = sums.table.targets[0]  # only a regressor may have more
        self._classes = ClassCounts(self._y, tuple(map(float, range(n_classes))), sums.unit)
        self._deviations = [sums.unit._replace(factors=(y,)) for y in sums.table.targets]
        if n_classes:
            self._first_count = by_node.class_slot(self._classes) + COUNTS_SLOT
        else:
            self._centre_slots = list(map(by_node.centre_slot, sums.table.targets))
            self._deviation_slots = list(map(by_node.column_slot, self._deviations))

    def means(self, sums: np.ndarray) -> np.ndarray:
        """Each node's class probabilities, or its mean of each target, from its row of sums."""
        weight = sums[:, self.weight_slot, np.newaxis]
        with np.errstate(all="ignore"):
            if self.n_classes:
                counts = sums[:, self._first_count : self._first_count + self.n_classes]
                return np.minimum(counts / weight, 1.0)  # the two sums round differently
            return sums.take(self._centre_slots, axis=1) + sums.take(self._deviation_slots, axis=1) / weight

    def impurity_fall(self, counted: ClassCounts | None) -> Expr:
        """The fall in Gini impurity or in variance. `counted` is what the other formulas count by class."""
        sums, column = self._sums, self._sums.unit
        if self.n_classes <= 2:
            gaps = [right - left for left, right in map(self._side_means, self._deviations)]
            squared = sum((gap * gap for gap in gaps[1:]), gaps[0] * gaps[0])
            n_left, n_right, n = (sums.column_sum(side, column) for side in _SIDES)
            return squared * (n_left * n_right) * (max(self.n_classes, 1) / len(gaps) / (n * n))
        # A program counts only one column by class, so counting another takes a column for each class. Where
        # that is too many, the impurity is weighted as the metric's own counts are.
        counted = counted or self._classes
        has_same_classes = (counted.source, counted.labels) == (self._y, self._classes.labels)
        most_unrolled = MAX_PLAIN_CLASSES if counted == self._classes else MAX_UNROLLED_CLASSES
        if has_same_classes and self.n_classes > most_unrolled:
            counts = [sums.count_leaf(side, counted) for side in _SIDES]
            squares = [sum_over_classes(sums, count * count, self.n_classes) for count in counts]
            column = counted.column
        else:
            squares = [self._unrolled_squares(side) for side in _SIDES]
        n_left, n_right, n = (sums.column_sum(side, column) for side in _SIDES)
        return (squares[0] / n_left + squares[1] / n_right - squares[2] / n) / n

    def predictions(self) -> list[Expr]:
        """The mean of y, or the second class's probability less the first's, on each side."""
        means = self._side_means(self._deviations[0])
        return [2 * mean - 1 if self.n_classes else centre_of(self._y) + mean for mean in means]

    def _side_means(self, deviation: SumColumn) -> list[Expr]:
        """The second class's probability, or the mean of a target less its centre, on each side."""
        sums, means = self._sums, []
        for side in (LEFT, RIGHT):
            total = self._class_count(side, 1) if self.n_classes else sums.column_sum(side, deviation)
            means.append(total / sums.column_sum(side, sums.unit))
        return means

    def _class_count(self, side: str, label: int) -> Expr:
        mask = self._sums.table.mask(self._y.graph.apply("equal", self._y, label))
        return self._sums.column_sum(side, self._sums.unit._replace(mask=mask))

    def _unrolled_squares(self, side: str) -> Expr:
        counts = [self._class_count(side, label) for label in range(self.n_classes)]
        return sum((count * count for count in counts), self._y.graph.zero)
