"""What a model remembers of how its training file was read."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from treesmith.formats.settings import checked_setting
from treesmith.tree.model import COMMAND_LINE, Model


@dataclass(frozen=True)
class ReadingRecord:
    """How `fit` read the training file. A model keeps it, so that new files are read alike."""

    missing: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    decimal_marks: dict[str, Literal[".", ","]] = field(default_factory=dict)
    date_orders: dict[str, str] = field(default_factory=dict)
    text_columns: list[str] = field(default_factory=list)  # the metric's columns that --text named
    metric: str = ""  # the --metric option, if it named the user's own code
    metric_columns: list[str] = field(default_factory=list)
    weight: str = ""
    n_unnamed_columns: int = 0  # the file's width, if it had no header

    @classmethod
    def of(cls, model: Model) -> Self:
        return checked_setting(model, COMMAND_LINE, cls)

    def added_to(self, model: Model) -> Model:
        record = {name: value for name, value in vars(self).items() if value}
        return replace(model, settings=model.settings | {COMMAND_LINE: record})
