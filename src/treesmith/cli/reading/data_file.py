"""A file as a table: named columns, and only the rows that are data."""

import difflib
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager

from treesmith.cli.messages import listed, plural
from treesmith.cli.reading.cells import Batch, Cells
from treesmith.cli.reading.header import TableHeader, find_header, name_key
from treesmith.cli.reading.source import Source, open_source
from treesmith.cli.reading.text_rows import load_text
from treesmith.data.schema import Category

MAX_BATCH_CELLS = 5_000_000
MAX_BATCH_ROWS = 250_000


@contextmanager
def open_data(
    name: str, wanted: list[str], encoding: str, has_header: bool | None, sheet: str | None = None
) -> Iterator["DataFile"]:
    """Open a file whose header should hold the `wanted` names. "-" is standard input."""
    with open_source(name, encoding, sheet, wanted) as source:
        if source.has_named_columns:
            header = TableHeader("", source.column_names, 0, [])
        else:
            header = find_header(source, wanted, has_header)
        yield DataFile(source, header._replace(kind=source.kind))


def split_names(arguments: Sequence[str], known: Container[str]) -> list[str]:
    """The names in `--drop A,B --drop C`. One that is `known` may itself hold a comma."""
    groups = ([text] if text in known else filter(None, text.split(",")) for text in arguments)
    return [name for group in groups for name in group]


class DataFile:
    """Finds a file's columns by name, and reads its rows, refusing any that are not data."""

    def __init__(self, source: Source, header: TableHeader) -> None:
        self._source = source
        self.name = source.name
        self.database = source.database
        self.header = header
        self.names = [name or f"unnamed {k + 1}" for k, name in enumerate(self.header.names)]

    def positions(self, names: Sequence[str]) -> list[int]:
        """Find columns by their exact names or else, where that leaves no doubt, by a looser spelling."""
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        if not self.header.is_in_file:
            are_short = {name for name in names if name.isdecimal() and name not in self.names}
            names = [f"column{name}" if name in are_short else name for name in names]  # 3 means column3
        wanted = set(names)
        for position, name in enumerate(self.names):
            exact.setdefault(name, []).append(position)
            if name not in wanted:
                loose.setdefault(name_key(name), []).append(position)
        found = [
            exact.get(name) or exact.get(name.strip()) or loose.get(name_key(name), []) for name in names
        ]
        if absent := [name for name, matches in zip(names, found, strict=True) if not matches]:
            unclaimed = [name for name in self.names if name not in wanted]
            close = difflib.get_close_matches(absent[0], unclaimed, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"its columns are {listed(self.names)}."
            raise ValueError(f"{self.name} has no {plural('column', len(absent))} {listed(absent)}; {hint}")
        for name, matches in zip(names, found, strict=True):
            if len(matches) > 1:
                raise ValueError(
                    f"{self.name} has {len(matches)} columns named {name!r}; rename all but one."
                )
        return [matches[0] for matches in found]

    def names_for(self, arguments: Sequence[str]) -> list[str]:
        """The file's own names for the columns that an option lists."""
        return [self.names[k] for k in self.positions(split_names(arguments, self.names))]

    def batches(self, positions: Sequence[int], n_columns: int) -> Iterator[dict[int, Cells]]:
        """Some columns by position, a batch of rows at a time and in order. There is at least one batch.

        `n_columns` is the width of what is made of each batch.
        """
        whole, columns = self._load(positions)
        size = min(MAX_BATCH_ROWS, max(2048, MAX_BATCH_CELLS // n_columns))
        for n_before in range(0, whole.n_rows or 1, size):
            n_rows = min(size, whole.n_rows - n_before)
            batch = whole._replace(start=whole.start + n_before, n_rows=n_rows, n_rows_before=n_before)
            yield {position: cells._replace(batch=batch) for position, cells in columns.items()}

    def whole(self, positions: Sequence[int]) -> list[Cells]:
        """Some columns with all their rows."""
        batch, columns = self._load(positions)
        if not batch.n_rows:
            raise ValueError(f"{self.name} has a header but no rows.")
        return [columns[position] for position in positions]

    def positions_to_copy(self, arguments: Sequence[str]) -> list[int]:
        names = self.names_for(arguments)
        if rounded := [name for name in self._source.rounded_columns() if name in names]:
            raise ValueError(
                f"{self.name}: {listed(rounded)} cannot be copied, as decimals of over 38 digits would be "
                "rounded; store them as text."
            )
        return self.positions(names)

    def declared_orders(self) -> dict[str, tuple[Category, ...]]:
        """The categories of each column whose type puts them in order, lowest first."""
        return {self.names[position]: order for position, order in self._source.declared_orders().items()}

    def _load(self, positions: Sequence[int]) -> tuple[Batch, dict[int, Cells]]:
        """Read the file, once. Its cells stay in the database for as long as the file is open."""
        positions = sorted(set(positions))
        if self._source.has_named_columns:
            self._source.load_columns(positions)
            start = 0
        else:
            start = load_text(self._source, self.header, positions)
        [(n_rows,)] = self.database.execute("SELECT count(*) FROM cells").fetchall()
        batch = Batch(self.database, self.name, start, n_rows - start)
        types = zip(positions, self.database.table("cells").types, strict=False)
        return batch, {k: Cells(batch, self.names[k], f"c{k}", stored.id) for k, stored in types}
