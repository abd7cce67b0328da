"""What `evaluate` returns, and how it prints."""

import html
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from treesmith.objective.objective import NoScore
from treesmith.runtime import extras
from treesmith.runtime.files import FilePath, replacing
from treesmith.scoring.estimates import Columns, Interval
from treesmith.scoring.figures import Figures
from treesmith.scoring.totals import Total
from treesmith.tree.wording import printable
from treesmith.views.node_text import rounded_text

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pd.DataFrame | None"


def check_page_name(path: FilePath) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(
            f"Cannot write {path}: the report is a web page, so give a name that ends in .html. "
            "A browser can print it to PDF."
        )


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` found. Print it, save it as a page, or read its fields.

    The fields from `interval` on are computed when first read, from the rows that `evaluate` was given.
    One that does not apply to the model is None.
    """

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
    gap_note: str = ""
    """Where missing values would go, if the rules leave them out."""
    _figures: Figures | None = field(default=None, compare=False)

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
    def leaves(self) -> Frame:
        """A DataFrame with a row per leaf. Columns that end in `_train` are of the training rows."""
        return _frame(self.columns)

    @property
    def figures(self) -> Figures:
        """The further figures as arrays, which need no pandas."""
        if self._figures is None:
            raise ValueError("A pickled or copied result holds no rows; call evaluate again for this figure.")
        return self._figures

    @property
    def interval(self) -> Interval | None:
        """95% for `total`; by the bootstrap, if that is no mean over the rows."""
        return self.figures.totals[0].interval if self.totals else None

    @property
    def difference_interval(self) -> Interval | None:
        """Likewise for `total - constant`."""
        return self.figures.totals[0].difference_interval if self.totals else None

    @property
    def nodes(self) -> Frame:
        """A DataFrame with a row per node: its figures with their intervals, and a leaf's `verdict`."""
        return _frame(self.figures.nodes)

    @property
    def answers(self) -> Frame:
        """A DataFrame of how many rows get each of a classifier's answers."""
        return _frame(self.figures.answers)

    @property
    def psi(self) -> float | None:
        """The population stability index of a tree's leaves, or of a forest's predictions."""
        return self.figures.shift.psi if self.figures.shift else None

    @property
    def stability(self) -> Frame:
        """A DataFrame of each column's PSI. It needs `evaluate(..., training=X)`."""
        return _frame(self.figures.column_shifts)

    @property
    def importances(self) -> Frame:
        """A DataFrame of each column's share of the gain in training."""
        return _frame(self.figures.importances)

    @property
    def auc(self) -> float | None:
        return self.figures.ranking.auc if self.figures.ranking else None

    @property
    def auc_interval(self) -> Interval | None:
        return self.figures.ranking.auc_interval if self.figures.ranking else None

    @property
    def ks(self) -> float | None:
        return self.figures.ranking.ks if self.figures.ranking else None

    @property
    def roc(self) -> Frame:
        return self.figures.ranking and _frame(self.figures.ranking.roc)

    @property
    def lift(self) -> Frame:
        """A DataFrame of what the likeliest tenth of the rows captures, the likeliest fifth, and so on."""
        return self.figures.ranking and _frame(self.figures.ranking.lift)

    @property
    def calibration(self) -> Frame:
        """A DataFrame of the predicted and the observed rate, in bands of probability."""
        return self.figures.ranking and _frame(self.figures.ranking.calibration)

    @property
    def approval(self) -> Frame:
        """A DataFrame of the share of the rows at or below each probability, and their rate."""
        return self.figures.ranking and _frame(self.figures.ranking.approval)

    @property
    def effects(self) -> Frame:
        """A DataFrame of each arm's effect and Qini area on these rows."""
        return self.figures.experiment and _frame(self.figures.experiment[0])

    @property
    def qini(self) -> Frame:
        """A DataFrame of the points of each arm's Qini curve."""
        return self.figures.experiment and _frame(self.figures.experiment[1])

    def to_html(self, title: str | None = None) -> str:
        """The report as one page, which needs no other file and no network."""
        from treesmith.scoring.page.document import report_page

        return report_page(self.figures, title)

    def save(self, path: FilePath, title: str | None = None) -> None:
        """Write `to_html` to a file, whole or not at all."""
        check_page_name(path)
        with replacing(path) as temporary:
            temporary.write_text(self.to_html(title), encoding="utf-8")

    def __getstate__(self) -> dict[str, Any]:
        """Without the rows, which may be private, or the metric's code."""
        return vars(self) | {"_figures": None}

    def summary(self) -> str:
        how = {"metric": "by the metric", "majority": "by majority", "mean": "with the mean of y"}
        lines = [f"Leaves answer {how[self.answers_by]}. On these {self.n_rows:,} rows:"]
        for measure, model, constant, answer, interval, difference in self.totals:
            baseline = "the classes' shares" if answer is None else f"always answering {_cell(answer)}"
            lines.append(f"{measure}: {_cell(model)}, against {_cell(constant)} for {baseline}")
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
        return "\n".join([*table, "", self._footer()]) if table else self.summary()

    def _footer(self) -> str:
        return "\n".join(filter(None, [self.summary(), self.gap_note]))

    def _repr_html_(self) -> str:
        names = self._shown()
        rows = [names, *zip(*(self.columns[name].tolist() for name in names), strict=True)]
        lines = ("".join(f"<td>{html.escape(_cell(cell))}</td>" for cell in row) for row in rows)
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table><pre>{html.escape(self._footer())}</pre>"


def _frame(columns: Columns | None) -> Frame:
    return None if columns is None else extras.require("pandas", "pandas").DataFrame(columns)


def _cell(value: object) -> str:
    return (rounded_text(value) or "-") if isinstance(value, float) else printable(str(value))
