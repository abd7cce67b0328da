"""One column of a file, and the distinct texts in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treesmith.cli.messages import plural, shortened
from treesmith.cli.reading.arrow import ArrowArray, as_mask, matches
from treesmith.data.schema import Kind

# These are missing values among numbers, dates and yes/no answers. In other text, NA may be Namibia.
MISSING_WORDS = ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n")
MISSING_SIGNS = ("?", ".", "-", "--", "–", "—")


class Cells(NamedTuple):
    """A column of a file, or a batch of its rows, with what an error needs to point at a cell."""

    file: str
    name: str
    values: ArrowArray  # at first always text, unless the file is Parquet
    n_rows_before: int = 0
    kind: Kind | None = None  # None until a `ColumnReader` has learned it
    notes: Sequence[str] = ()  # tell the user how the values were read

    def typed(self, values: ArrowArray, kind: Kind, notes: Sequence[str] = ()) -> "Cells":
        return self._replace(values=values, kind=kind, notes=notes)

    def complete(self, role: str) -> np.ndarray:
        """The values as a NumPy array, for a column that may have no gaps."""
        is_missing = as_mask(self.values.is_null(nan_is_null=True))
        if is_missing.any():
            count = f" ({is_missing.sum():,} rows have none)" if is_missing.sum() > 1 else ""
            raise self.error(is_missing.argmax(), f"has no value{count}, but every row needs {role}.")
        return self.values.to_numpy(zero_copy_only=False)

    @property
    def is_text(self) -> bool:
        return pa.types.is_string(self.values.type) or pa.types.is_large_string(self.values.type)

    def error(self, row: int | np.integer, problem: str) -> ValueError:
        number = self.n_rows_before + row + 1
        return ValueError(f"{self.file}, data row {number}: column {self.name!r} {problem}")


class Levels:
    """A column's distinct texts, in order of first appearance, so that each is read only once.

    The masks that its methods take and return have an entry for each of these levels.
    """

    def __init__(self, cells: Cells, missing_words: pa.Array) -> None:
        self.cells = cells
        values = cells.values.cast(pa.large_string()).fill_null("")
        whole = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        encoded = whole.dictionary_encode()
        self.raw = encoded.dictionary
        self._codes = encoded.indices.to_numpy()
        self.counts = np.bincount(self._codes, minlength=len(self.raw))
        # Full-width digits and no-break spaces become the usual ones.
        self.texts = pc.utf8_trim_whitespace(pc.utf8_normalize(self.raw, "NFKC"))
        self.is_present = ~as_mask(pc.is_in(self.texts, missing_words))

    def matching(self, pattern: str) -> np.ndarray:
        return matches(self.texts, pattern)

    def all_match(self, pattern: str) -> bool:
        """Whether the column has values that are not missing, and all of them match."""
        return bool(self.is_present.any() and self.matching(pattern)[self.is_present].all())

    def n_cells(self, chosen: np.ndarray) -> int:
        return int(self.counts[chosen].sum())

    def spread(self, per_level: pa.Array, kind: Kind, notes: Sequence[str] = ()) -> Cells:
        """The typed column, from a value for each level."""
        return self.cells.typed(per_level.take(self._codes), kind, notes)

    def first(self, chosen: np.ndarray) -> str:
        """The first of the chosen levels, quoted for a message."""
        return repr(shortened(self.raw[int(chosen.argmax())].as_py()))

    def refuse(self, is_bad: np.ndarray, problem: str, unlike: np.ndarray | None = None) -> None:
        """Raise if any level is bad. The first of the levels in `unlike` fills the {} in `problem`."""
        if is_bad.any():
            problem = problem if unlike is None else problem.format(self.first(unlike))
            n_others = self.n_cells(is_bad) - 1
            others = f" (and {n_others:,} more such {plural('cell', n_others)})" if n_others else ""
            raise self.cells.error(
                is_bad[self._codes].argmax(), f"has {self.first(is_bad)}{others}, {problem}"
            )
