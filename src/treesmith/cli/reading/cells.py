"""One column of a file: as it is stored, as its distinct texts, and once it has a type."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self
from unicodedata import normalize

import numpy as np

from treesmith.cli.database import Database, as_text, fetch, literal
from treesmith.cli.messages import plural, shortened
from treesmith.cli.reading.texts import matches
from treesmith.data.schema import Kind
from treesmith.data.values import Values, read_vector
from treesmith.runtime.lazy import cached_property

# These are missing values among numbers, dates and yes/no answers. In other text, NA may be Namibia.
MISSING_WORDS = ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n")
MISSING_SIGNS = ("?", ".", "-", "--", "–", "—")
# Such text may be a whole number, with its thousands grouped. Where a format says that it is a fraction, it
# gains a closing 0, which removes the doubt.
LIKE_THOUSANDS = r"-?[1-9]\d{0,2}\.\d{3}"
N_SAMPLED = 5000  # cells that show a column's usual texts
N_PROBED = 100  # cells that are tried first, so that a test which fails does so quickly


class Batch(NamedTuple):
    """Consecutive rows of a file that has been loaded into the database's table `cells`."""

    database: Database
    file: str
    start: int  # the first row's place in the table, which also holds the header
    n_rows: int
    n_rows_before: int = 0  # of data

    @property
    def rows(self) -> str:
        """SQL for what follows FROM."""
        return f"cells WHERE rowid >= {self.start} AND rowid < {self.start + self.n_rows}"

    def top(self, n_rows: int) -> "Batch":
        return self._replace(n_rows=min(self.n_rows, n_rows))

    def error(self, row: int | np.integer, name: str, problem: str) -> ValueError:
        return ValueError(f"{self.file}, data row {self.n_rows_before + row + 1}: column {name!r} {problem}")


class Cells(NamedTuple):
    """A column of a batch, as the database holds it."""

    batch: Batch
    name: str
    column: str  # its name in SQL
    stored_type: str = "varchar"  # DuckDB's; always text, unless the file is Parquet

    @property
    def is_text(self) -> bool:
        return self.stored_type in ("varchar", "uuid", "enum")

    @property
    def text(self) -> str:
        """SQL for the cells as text."""
        return as_text(self.column, self.stored_type)

    def select(self, expression: str, condition: str = "true") -> np.ndarray:
        return fetch(
            self.batch.database, f"SELECT {expression} AS result FROM {self.batch.rows} AND {condition}"
        )[0]

    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct texts in order of first appearance, and each row's index among them."""
        code_of: dict[str, int] = {}

        def numbered(texts: np.ndarray) -> np.ndarray:
            return np.array([code_of.setdefault(text, len(code_of)) for text in texts.tolist()], np.int32)

        codes = numbered(self._replace(batch=self.batch.top(N_SAMPLED)).select(self.text))
        if self.batch.n_rows > N_SAMPLED:
            if len(code_of) > N_SAMPLED / 2 or "\0" in "".join(code_of):  # SQL cannot spell a NUL
                codes = numbered(self.select(self.text))
            else:
                # As an ENUM, the texts seen so far are numbered without a Python string for each cell.
                code = f"enum_code(TRY_CAST({self.text} AS ENUM({', '.join(map(literal, code_of))})))"
                known = self.select(code)
                codes = np.ma.getdata(known).astype(np.int32)
                if np.ma.is_masked(known):
                    codes[np.ma.getmaskarray(known)] = numbered(self.select(self.text, f"{code} IS NULL"))
        return np.array(list(code_of), object), codes

    def typed(self, values: np.ndarray, kind: Kind, notes: Sequence[str] = ()) -> "TypedCells":
        return TypedCells(self.batch, self.name, kind, values, notes=notes)


@dataclass(frozen=True)
class TypedCells:
    """A column of a batch that has been read, with what an error needs to point at a cell.

    Numbers and booleans are floats, with NaN for missing; whole numbers too long for a float are integers or,
    beside gaps, objects. Dates are microseconds, with NaT. Categories are codes into `levels`, with -1.
    """

    batch: Batch
    name: str
    kind: Kind
    values: np.ndarray
    levels: Sequence[Any] = ()  # all different
    is_ordered: bool = False  # whether `levels` run from the lowest to the highest
    has_zone: bool = False  # whether the dates had a time zone, and are now in UTC
    notes: Sequence[str] = ()  # tell the user how the values were read

    def noting(self, notes: Sequence[str]) -> Self:
        return replace(self, notes=[*notes, *self.notes])

    @cached_property
    def is_missing(self) -> np.ndarray:
        return self.values < 0 if self.kind == "category" else self.values != self.values

    @property
    def present(self) -> np.ndarray:
        return self.values[~self.is_missing] if self.is_missing.any() else self.values

    def as_array(self) -> np.ndarray:
        """The values themselves in place of codes. A missing category or boolean is None."""
        if self.kind not in ("category", "boolean"):
            return self.values
        levels = self.levels if self.kind == "category" else (False, True)
        codes = np.where(self.is_missing, -1, self.values).astype(np.intp)
        if self.is_missing.any() or any(isinstance(level, str) for level in levels):
            return np.array([*levels, None], object)[codes]
        typed = np.array(levels)
        return (typed if typed.tolist() == list(levels) else np.array(levels, object))[codes]

    def complete(self, role: str) -> np.ndarray:
        """`as_array`, for a column that may have no gaps."""
        if n_missing := self.is_missing.sum():
            count = f" ({n_missing:,} rows have none)" if n_missing > 1 else ""
            raise self.error(self.is_missing.argmax(), f"has no value{count}, but every row needs {role}.")
        return self.as_array()

    def as_feature(self) -> Values:
        """Text is declared categorical, so that the library takes it for that whatever it looks like."""
        if self.kind == "category":
            levels = list(self.levels)
            return Values("category", self.values, levels, is_declared=True, is_ordered=self.is_ordered)
        if self.kind == "date":
            return read_vector(self.values, self.name)._replace(time_zone="UTC" if self.has_zone else None)
        return Values(self.kind, self.values)

    def error(self, row: int | np.integer, problem: str) -> ValueError:
        return self.batch.error(row, self.name, problem)


class Levels:
    """A column's distinct texts, in order of first appearance, so that each is read only once.

    The masks that its methods take and return have an entry for each of these levels.
    """

    def __init__(self, cells: Cells, missing_words: Set[str]) -> None:
        self.cells = cells
        self.raw, self._codes = cells.distinct()
        self.counts = np.bincount(self._codes, minlength=len(self.raw))
        # Full-width digits and no-break spaces become the usual ones.
        self.texts = np.array([normalize("NFKC", text).strip() for text in self.raw.tolist()], object)
        self.is_present = np.array([text not in missing_words for text in self.texts.tolist()], bool)

    def matching(self, pattern: str) -> np.ndarray:
        return matches(self.texts, pattern)

    def all_match(self, pattern: str) -> bool:
        """Whether the column has values that are not missing, and all of them match."""
        present = self.texts[self.is_present]
        parts = [present[:N_PROBED], present] if len(present) > N_PROBED else [present]
        return len(present) > 0 and all(matches(part, pattern).all() for part in parts)

    def n_cells(self, chosen: np.ndarray) -> int:
        return int(self.counts[chosen].sum())

    def spread(self, per_level: np.ndarray, kind: Kind, notes: Sequence[str] = ()) -> TypedCells:
        """The typed column, from a value for each level."""
        return self.cells.typed(per_level[self._codes], kind, notes)

    def spread_categories(self, per_level: Sequence[Any], notes: Sequence[str] = ()) -> TypedCells:
        """The typed column, from each level's category, or None."""
        categories = [category for category in dict.fromkeys(per_level) if category is not None]
        code_of = {category: code for code, category in enumerate(categories)}
        codes = np.array([code_of.get(category, -1) for category in per_level], np.int32)
        return replace(self.spread(codes, "category", notes), levels=categories)

    def first(self, chosen: np.ndarray) -> str:
        """The first of the chosen levels, quoted for a message."""
        return repr(shortened(self.raw[int(chosen.argmax())]))

    def refuse(self, is_bad: np.ndarray, problem: str, unlike: np.ndarray | None = None) -> None:
        """Raise if any level is bad. The first of the levels in `unlike` fills the {} in `problem`."""
        if is_bad.any():
            problem = problem if unlike is None else problem.format(self.first(unlike))
            n_others = self.n_cells(is_bad) - 1
            others = f" (and {n_others:,} more such {plural('cell', n_others)})" if n_others else ""
            raise self.cells.batch.error(
                is_bad[self._codes].argmax(), self.cells.name, f"has {self.first(is_bad)}{others}, {problem}"
            )
