"""Read a file of new rows as a model's training file was read."""

from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from treesmith.cli.messages import listed, plural, tell
from treesmith.cli.reading.cells import Cells, TypedCells
from treesmith.cli.reading.columns import ColumnReader
from treesmith.cli.reading.data_file import DataFile, open_data
from treesmith.cli.reading.header import numbered_names
from treesmith.cli.reading.numbers import expected_marks
from treesmith.cli.reading_record import ReadingRecord
from treesmith.data.column_table import ColumnTable
from treesmith.data.records import row_key
from treesmith.data.schema import Schema
from treesmith.data.values import Values
from treesmith.tree.model import Model


class NewFile:
    """A file of new rows, whose columns are read as they were in a model's training file."""

    def __init__(self, file: DataFile, options: Namespace, schema: Schema, record: ReadingRecord) -> None:
        self.file = file
        self._schema = schema
        # The reader tells columns apart by name, so those that have none get one.
        self._columns = [replace(column, name=schema.label(j)) for j, column in enumerate(schema.columns)]
        missing = options.missing + record.missing
        self.reader = ColumnReader(file.header, options.decimal, options.dates, missing)
        self.reader.units.update(record.units)
        self.reader.date_orders.update(record.date_orders)
        if options.decimal is None and record.decimal_marks:
            header = file.header._replace(names=file.names)
            self.reader.marks.update(expected_marks(header, record.decimal_marks))

    def feature_positions(self, others: Sequence[int]) -> list[int]:
        """Where the model's columns are: by name or, without names, in order among all but the `others`.

        A JSON object has no order, so there columns without names are x0, x1 and so on, as in a dict.
        """
        if self._schema.has_names or self.file.header.kind == "json":
            keys = map(row_key, self._schema.names, self._schema.feature_positions)
            return self.file.positions(list(map(str, keys)))
        positions = [position for position in range(len(self.file.names)) if position not in others]
        if len(positions) != len(self._columns):
            raise ValueError(
                f"The model's columns have no names, so {self.file.name} must hold just its "
                f"{len(self._columns)} features, in order; it has {len(positions)}."
            )
        return positions

    def worth_reading(self, model: Model, positions: Sequence[int]) -> list[int]:
        """The features that a split uses, and any whose first cell has no digit, as in a row of units."""
        assert model.input_schema.usage is not None
        first_row = next((row for row in self.file.header.sample if "".join(row).strip()), [])
        words = {k for k, cell in enumerate(first_row) if cell.strip() and not any(map(str.isdigit, cell))}
        doubted = [j for j, k in enumerate(positions) if k in words and self._columns[j].kind != "category"]
        return sorted({*model.input_schema.usage.features.tolist(), *doubted})

    def features(self, columns: Mapping[int, Cells], n_rows: int) -> ColumnTable:
        """Read some features, by index, as the types that they have in the model. The rest are blank."""
        typed = self.reader.read_all(list(columns.values()), [self._columns[j] for j in columns])
        read = {j: cells.as_feature() for j, cells in zip(columns, typed, strict=True)}
        blank = Values("number", np.full(n_rows, np.nan))
        return ColumnTable({column.name: read.get(j, blank) for j, column in enumerate(self._columns)})

    def all_features(self, columns: Sequence[Cells]) -> list[TypedCells]:
        """Read the columns at `feature_positions`, even those of text that no split uses."""
        typed = self.reader.read_all(columns, self._columns)
        return [
            self.reader.text(cells, exact=False) if column.is_ignored else read
            for cells, read, column in zip(columns, typed, self._columns, strict=True)
        ]

    def table(self, features: Sequence[TypedCells]) -> ColumnTable:
        pairs = zip(self._columns, features, strict=True)
        return ColumnTable({column.name: cells.as_feature() for column, cells in pairs})

    def tell_unseen(self) -> None:
        for column in self._columns:
            if counts := self.reader.unseen.get(str(column.name)):
                tell(
                    f"note: in {counts.total():,} {plural('row', counts.total())}, {column.name!r} is a "
                    f"category that the model never saw, such as {listed(list(counts)[:3])}; it counts as "
                    "missing."
                )


@contextmanager
def open_new_file(
    path: str, options: Namespace, schema: Schema, record: ReadingRecord, *also: str
) -> Iterator[NewFile]:
    """Open a file that should hold a model's features, and the columns named in `also`."""
    features = list(map(str, schema.names)) if schema.has_names else []
    wanted = [*features, *filter(None, also)]
    with open_data(path, wanted, options.encoding, options.header, options.sheet) as file:
        if features and not file.header.is_in_file:
            # Only its width tells which columns a file without a header has.
            trained = numbered_names(record.n_unnamed_columns)
            layouts = [features, [name for name in trained if name != schema.target], trained]
            by_width = {len(names): names for names in layouts if names}
            if len(file.names) not in by_width:
                raise ValueError(
                    f"{file.name} has {len(file.names)} columns and no header; add one, or give just the "
                    f"model's columns in their order: {listed(features)}."
                )
            file.names = by_width[len(file.names)]
        yield NewFile(file, options, schema, record)
