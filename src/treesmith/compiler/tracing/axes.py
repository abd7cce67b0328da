"""An axis of unknown length: the rows, the labels, or a few cells of which some may be left out."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from treesmith.compiler.ir.graph import LABEL, ROW, Node
from treesmith.compiler.statistics.classes import vanishes_with

CELLS = 0


class Axis:
    """Along ROW or LABEL one cell stands for every row or label. Each cell is present where its mask holds.

    `blanks` are counts that are 0 wherever a cell is absent. Most formulas give such a cell no say, and then
    its mask, which may need columns of its own, is never worked out.
    """

    def __init__(
        self,
        over: int,
        key: Any,
        find_masks: Callable[[], list[Node]] | None = None,
        blanks: list[Node] | None = None,
        n_labels: int = 0,
    ) -> None:
        self.over, self.key, self.blanks, self.n_labels = over, key, blanks, n_labels
        self._find_masks = find_masks

    @classmethod
    def of_rows(cls, mask: Node) -> "Axis":
        return cls(ROW, (mask,))

    @cached_property
    def masks(self) -> list[Node]:
        return list(self.key) if self._find_masks is None else self._find_masks()

    def matches(self, other: "Axis") -> bool:
        same_kind = (self.over, self.n_labels) == (other.over, other.n_labels)
        return self is other or (same_kind and (self.key == other.key or self.masks == other.masks))

    def masks_for(self, cells: Any) -> list[Node]:
        """Masks under which absent cells count as 0: none, if they are 0 anyway."""
        if self.blanks is not None and all(map(vanishes_with, cells, self.blanks)):
            return [cell.graph.true for cell in cells]
        return self.masks

    def filtered(self, flags: list[Node]) -> "Axis":
        masks = tuple(mask & flag for mask, flag in zip(self.masks_for(flags), flags, strict=True))
        return Axis(self.over, masks, n_labels=self.n_labels)

    @property
    def is_symbolic(self) -> bool:
        return self.over in (ROW, LABEL)
