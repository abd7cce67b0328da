"""A file as a table: named columns, and only the rows that are data."""

import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treesmith.cli.messages import listed, plural
from treesmith.cli.reading.arrow import as_mask
from treesmith.cli.reading.cells import Cells
from treesmith.cli.reading.header import TableHeader, find_header, name_key
from treesmith.cli.reading.source import Source, TextRow, open_source
from treesmith.runtime.lazy import cached_property

_TOTAL_LABEL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|average)\s*:?\s*")
_UNIT_CELL = re.compile(r"\s*(-*|\(.*\)|\[.*\])\s*")
_BRACKETED_NUMBER = re.compile(r"[(\[][\d.,]+[)\]]")  # a ledger's negative amount, not a unit


@contextmanager
def open_data(name: str, wanted: list[str], encoding: str, has_header: bool | None) -> Iterator["DataFile"]:
    """Open a file whose header should hold the `wanted` names. "-" is standard input."""
    with open_source(name, encoding) as source:
        if source.is_parquet:
            yield DataFile(source, TableHeader("", source.parquet_names(), 0, []))
        else:
            yield DataFile(source, find_header(source, wanted, has_header))


class DataFile:
    """Finds a file's columns by name, and reads its rows, refusing any that are not data."""

    def __init__(self, source: Source, header: TableHeader) -> None:
        self._source = source
        self.name = source.name
        self.header = header
        self.names = [name or f"unnamed {k + 1}" for k, name in enumerate(self.header.names)]
        self._n_read = len(self.names) + 1  # one cell more than the header has, to catch too long a row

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
        """The file's own names for those given as `--drop A,B --drop C`. A name may itself hold a comma."""
        groups = ([text] if text in self.names else filter(None, text.split(",")) for text in arguments)
        return [self.names[k] for k in self.positions([name for group in groups for name in group])]

    def batches(self, positions: Sequence[int]) -> Iterator[dict[int, Cells]]:
        """Some columns by position, a batch of rows at a time and in order. There is at least one batch."""
        positions = sorted(set(positions))
        if self._source.is_parquet:
            batches = self._source.parquet_batches(positions)
        else:
            batches = (batch.select(positions) for batch in self._data_rows())
        n_rows = 0
        for batch in batches:
            columns = zip(positions, batch.columns, strict=True)
            yield {k: Cells(self.name, self.names[k], values, n_rows) for k, values in columns}
            n_rows += len(batch)

    def whole(self, positions: Sequence[int]) -> list[Cells]:
        """Some columns with all their rows."""
        batches = list(self.batches(positions))
        columns = [
            batches[0][k]._replace(values=pa.chunked_array([batch[k].values for batch in batches]))
            for k in positions
        ]
        if not len(columns[0].values):
            raise ValueError(f"{self.name} has a header but no rows.")
        return columns

    def declared_orders(self) -> list[Cells]:
        """The categories of each column whose type puts them in order, lowest first."""
        orders = self._source.declared_orders() if self._source.is_parquet else {}
        return [Cells(self.name, self.names[k], order) for k, order in orders.items()]

    def _data_rows(self) -> Iterator[pa.RecordBatch]:
        batches = self._source.text_batches(self.header.separator, self._n_read, self.header.n_rows_above)
        n_rows = 0
        held = None
        for batch in map(_without_blank_rows, batches):
            self._check_quotes(batch, n_rows)
            self._check_rows(batch, n_rows)
            n_rows += len(batch)
            if held is None or len(batch):  # the last rows are held back, as they may be a footer
                if held is not None:
                    yield held
                held = batch
        assert held is not None
        self._check_footer(held, n_rows - len(held))
        yield held

    def _check_quotes(self, batch: pa.RecordBatch, n_before: int) -> None:
        """Refuse a cell with line breaks and separators, if it is whole rows swallowed by an open quote."""
        for column in batch.columns:
            if len(batch) and b"\n" in column.buffers()[2].to_pybytes():
                is_wide = pc.greater(pc.count_substring(column, self.header.separator), len(self.names) - 2)
                swallows = as_mask(pc.and_(is_wide, pc.match_substring(column, "\n")))
                if swallows.any() and not self._quotes_are_closed:
                    self._refuse(batch, n_before, swallows, "or a later one has a quote that is not closed.")

    @cached_property
    def _quotes_are_closed(self) -> bool:
        return self._source.quotes_are_closed(self.header.separator, self._n_read)

    def _check_rows(self, batch: pa.RecordBatch, n_before: int) -> None:
        refuse = partial(self._refuse, batch, n_before)
        width = len(self.names)
        last_named = max(k for k, name in enumerate(self.header.names) if name)
        is_short = as_mask(batch.column(last_named).is_null())
        refuse(is_short, f"has fewer cells than the header's {width}; is it a footer, or cut short?")
        problem = f"has more cells than the header's {width}; a cell that holds the separator needs quotes."
        refuse(as_mask(batch.column(width).is_valid()), problem)
        if width > 1:
            are_names = [pc.equal(batch[k], self.header.names[k]) for k in {0, last_named // 2, last_named}]
            refuse(as_mask(reduce(pc.and_, are_names)), "repeats the header; remove it.")
        if n_before == 0 and len(batch) and width > 2:
            cells = _cells_of(batch, 0)
            if all(map(_UNIT_CELL.fullmatch, cells)) and not _BRACKETED_NUMBER.search("".join(cells)):
                refuse(np.array([True]), "looks like a row of units; remove it.")

    def _check_footer(self, batch: pa.RecordBatch, n_before: int) -> None:
        if len(batch) < 2 or len(self.names) < 2:
            return
        filled = [column for column in batch.columns if (column[-1].as_py() or "").strip()]
        above, cell = filled[0][-2:].to_pylist()
        is_new = pc.index(filled[0], cell).as_py() == len(batch) - 1
        is_under_number = re.fullmatch(r"[\d.,+-]+", above or "")
        is_note = len(filled) == 1 and (":" in cell or " " in cell.strip()) and is_under_number
        if is_new and (is_note or _TOTAL_LABEL.fullmatch(cell)):
            is_last = np.arange(len(batch)) == len(batch) - 1
            self._refuse(batch, n_before, is_last, "looks like a total or a footer; remove it.")

    def _refuse(self, batch: pa.RecordBatch, n_before: int, is_bad: np.ndarray, problem: str) -> None:
        """Raise if any row is bad, quoting the first."""
        if is_bad.any():
            row = int(is_bad.argmax())
            text = self.header.quoted(_cells_of(batch, row))
            raise ValueError(f"{self.name}, data row {n_before + row + 1} ({text}) {problem}")


def _cells_of(batch: pa.RecordBatch, row: int) -> TextRow:
    return [column[row].as_py() for column in batch.columns if column[row].is_valid]


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    is_blank = np.ones(len(batch), bool)
    for column in batch.columns:
        is_blank &= ~as_mask(pc.not_equal(pc.ascii_trim_whitespace(column), ""))
        if not is_blank.any():
            return batch
    return batch.filter(~is_blank)
