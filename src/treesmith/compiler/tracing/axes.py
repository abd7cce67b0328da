"""An axis of unknown length: the rows, the classes, or a few cells of which some may be left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeGuard

from treesmith.compiler.ir.graph import CLASS, POSITIVE, ROW, Expr, NeedsUnrolling, Untraceable, reachable
from treesmith.compiler.statistics.classes import vanishes_with
from treesmith.compiler.statistics.folds import AS_GIVEN, Order
from treesmith.runtime.lazy import cached_property

FEW_CELLS = 0


@dataclass(eq=False)
class TracedAxis:
    """Along ROW or CLASS one cell stands for every row or class. Each cell is present where its mask holds.

    An absent cell mostly adds 0 to a formula anyway, which `blanks` can show. Then its mask, which may need
    columns of its own, is never worked out.
    """

    over: int  # ROW, CLASS or FEW_CELLS
    key: Sequence  # equal for equal axes. It is the masks themselves, unless there is `find_masks`
    find_masks: Callable[[], list[Expr]] | None = None
    blanks: list[Expr] | None = None  # for each cell, a count that is 0 wherever the cell is absent
    n_classes: int = 0
    order: Order = AS_GIVEN  # of the rows
    # If set, the rows are those of this mask, less so many at the start; if negative, after extra rows.
    trimmed: tuple[Expr, int] | None = None

    @classmethod
    def of_rows(cls, mask: Expr, order: Order = AS_GIVEN) -> "TracedAxis":
        return cls(ROW, (mask,), order=order)

    @cached_property
    def masks(self) -> list[Expr]:
        return list(self.key) if self.find_masks is None else self.find_masks()

    def matches(self, other: "TracedAxis") -> bool:
        same_kind = (self.over, self.n_classes, self.order) == (other.over, other.n_classes, other.order)
        return self is other or (same_kind and (self.key == other.key or self.masks == other.masks))

    def masks_for(self, cells: list[Expr]) -> list[Expr]:
        """Masks under which absent cells count as 0: none, if they are 0 anyway."""
        if self.blanks is None or not all(map(vanishes_with, cells, self.blanks)):
            return self.masks
        # If the cells have divisors of their own, an absent one may be 0 times an infinity.
        divisors = {
            step.args[1] for step in reachable(cells if len(cells) > 1 else []) if step.op == "divide"
        }
        if sum(divisor.sign != POSITIVE for divisor in divisors) > 1:
            return self.masks
        return [cell.graph.true for cell in cells]

    def filtered(self, flags: list[Expr]) -> "TracedAxis":
        masks = tuple(mask & flag for mask, flag in zip(self.masks_for(flags), flags, strict=True))
        return TracedAxis(self.over, masks, n_classes=self.n_classes, order=self.order)

    @property
    def joined_masks(self) -> tuple[Expr, ...]:
        """If the rows are groups that were joined end to end, the mask of each."""
        keys = () if self.order.is_backwards else self.order.keys
        return keys[0].detail if keys and keys[0].op == "joined" else ()

    def refusal(self, reason: str) -> Untraceable:
        """For what cannot be done along a symbolic axis. It can with a cell for each class."""
        return NeedsUnrolling(reason) if self.over == CLASS else Untraceable(reason)

    @property
    def is_symbolic(self) -> bool:
        return self.over in (ROW, CLASS)


def same_length(a: TracedAxis | None, b: TracedAxis | None) -> bool:
    """Whether two dimensions with as many cells are equally long. None is a dimension of fixed length."""
    return a is b or (a is not None and b is not None and a.matches(b))


def is_of_rows(axis: TracedAxis | None) -> TypeGuard[TracedAxis]:
    return axis is not None and axis.over == ROW
