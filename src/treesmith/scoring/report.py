"""What `evaluate` returns, and how it prints."""

import html
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from treesmith.objective.objective import NoScore
from treesmith.runtime import extras
from treesmith.tree.wording import printable
from treesmith.views.node_text import rounded_text


class Total(NamedTuple):
    """One measure of the whole model, and of the best constant answer on the same rows."""

    measure: str
    model: float
    constant: float
    constant_answer: Any = None
    interval: tuple[float, float] | None = None
    """95% for `model`, where that is a mean over rows that are taken to be independent."""
    difference_interval: tuple[float, float] | None = None
    """Likewise for `model - constant`, from the difference on each row."""


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` found. Print it, or read its fields."""

    totals: tuple[Total, ...]
    """The first judges the answers, as `score` does. An impurity's second judges the probabilities."""
    answers_by: str
    """"metric", "majority" or "mean"."""
    columns: dict[str, np.ndarray]
    """The table of leaves; empty for a forest."""
    n_rows: int
    has_class_weight: bool = False
    """Whether the training figures count rows by `class_weight`, which the others never do."""
    notes: tuple[str, ...] = ()
    """Further lines of the summary. If there are no `totals`, the first says what the metric lacks."""

    @property
    def total(self) -> float:
        return self._first.model

    @property
    def constant(self) -> float:
        return self._first.constant

    @property
    def _first(self) -> Total:
        if not self.totals:
            raise NoScore(self.notes[0])
        return self.totals[0]

    @property
    def leaves(self) -> Any:
        """A DataFrame with a row per leaf. Columns that end in `_train` are of the training rows."""
        return extras.require("pandas", "pandas").DataFrame(self.columns)

    def summary(self) -> str:
        how = {"metric": "by the metric", "majority": "by majority", "mean": "with the mean of y"}
        lines = [f"Leaves answer {how[self.answers_by]}. On these {self.n_rows:,} rows:"]
        for measure, model, constant, answer, interval, difference in self.totals:
            rival = "the classes' shares" if answer is None else f"always answering {_cell(answer)}"
            lines.append(f"{measure}: {_cell(model)}, against {_cell(constant)} for {rival}")
            if interval and difference:
                own, gap = (" to ".join(map(_cell, ends)) for ends in (interval, difference))
                lines.append(f"95% interval: {own}; of the difference: {gap}")
        lines += self.notes
        if self.has_class_weight and self.columns:
            lines.append(
                "The _train figures count rows by class_weight, so they do not compare with the others."
            )
        return "\n".join(lines)

    def _shown(self) -> list[str]:
        return [name for name in self.columns if name != "apply_index"]  # which is for joins, not for reading

    def __repr__(self) -> str:
        names = sorted(self._shown(), key=lambda name: name == "rule")
        cells = [[name, *map(_cell, self.columns[name].tolist())] for name in names]
        padded = [[cell.rjust(width) for cell in col] for col in cells[:-1] for width in [max(map(len, col))]]
        table = ["  ".join(line) for line in zip(*padded, *cells[-1:], strict=True)]
        return "\n".join([*table, "", self.summary()]) if table else self.summary()

    def _repr_html_(self) -> str:
        names = self._shown()
        rows = [names, *zip(*(self.columns[name].tolist() for name in names), strict=True)]
        lines = ("".join(f"<td>{html.escape(_cell(cell))}</td>" for cell in row) for row in rows)
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table><pre>{html.escape(self.summary())}</pre>"


def _cell(value: Any) -> str:
    return (rounded_text(value) or "-") if isinstance(value, float) else printable(str(value))
