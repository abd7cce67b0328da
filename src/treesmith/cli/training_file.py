"""Read a training file: which column plays which role, and what type each has."""

import re
from argparse import Namespace
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from treesmith.cli.identifiers import identifier_doubt, identifier_reason, unread_form
from treesmith.cli.labelled_rows import LabelledRows, metric_data
from treesmith.cli.messages import listed, tell
from treesmith.cli.metric_option import MetricChoice
from treesmith.cli.output import print_table
from treesmith.cli.reading.cells import TypedCells
from treesmith.cli.reading.columns import ColumnReader
from treesmith.cli.reading.data_file import DataFile, open_data
from treesmith.cli.reading.header import name_key
from treesmith.cli.reading.totals import refuse_totals
from treesmith.cli.reading_record import ReadingRecord
from treesmith.cli.target import read_target, refuse_missing_words
from treesmith.data.column_table import ColumnTable
from treesmith.tree.model import Model

MIN_NOTES_GAP_SHARE = 0.8


@dataclass
class TrainingFile:
    """The rows to learn from, and all that `fit` reports or records of how they were read."""

    rows: LabelledRows
    target: str
    is_classifier: bool
    metric: MetricChoice  # with its columns named as the file names them
    trends: dict[str, int]
    record: ReadingRecord
    report: list[tuple[str, str, str]]  # each column's name, role and description
    doubts: list[str]

    def annotated(self, model: Model) -> Model:
        """The model with its target's name, and the record of how this file was read."""
        return replace(self.record.added_to(model), schema=replace(model.schema, target=self.target or None))


def read_and_report(options: Namespace, metric: MetricChoice) -> TrainingFile:
    """Read the file, and print the role and the type that each column was given."""
    metric.check_receives(options.metric_columns)
    data = _read_training_file(options, metric)
    print(f"Read {len(data.rows.X):,} rows.\n")
    print_table([("column", "role", "read as"), *data.report])
    for doubt in data.doubts:
        tell(f"warning: {doubt}")
    return data


def _read_training_file(options: Namespace, metric: MetricChoice) -> TrainingFile:
    if options.target is None and metric.needs_target:
        raise ValueError("Give --target COLUMN: what to predict. Only --metric profit needs none.")
    wanted = [] if options.target is None else [options.target]
    with open_data(options.data, wanted, options.encoding, options.header, options.sheet) as file:
        _refuse_several_targets(file, options.target)
        roles = _Roles(file, options, metric)
        reader = ColumnReader(file.header, options.decimal, options.dates, options.missing)
        columns = _read_columns(file, reader, roles)
    refuse_totals(list(columns.values()))
    y, is_classifier = None, True
    if wanted:
        if roles.target not in roles.text:
            refuse_missing_words(columns[roles.target])
        task = "regress" if metric.acts_on_amounts else options.task or metric.task
        y, is_classifier = read_target(columns[roles.target], task)
    doubts = roles.leave_out_useless(columns)
    classes = (
        np.unique(y) if y is not None and is_classifier and roles.target in roles.metric_columns else None
    )
    rows = LabelledRows(
        ColumnTable({name: columns[name].as_feature() for name in roles.features}),
        y,
        metric_data(
            {name: columns[name] for name in roles.metric_columns},
            roles.target,
            classes,
            y,
            bool(metric.file),
        ),
        _weights(columns[roles.weight]) if roles.weight else None,
        _fold_keys(columns[key], bool(roles.time)) if (key := roles.time or roles.group) else None,
    )
    record = _reading_record(options, file, reader, roles, columns)
    report = [line for name in file.names if (line := roles.report(name, columns.get(name), is_classifier))]
    return TrainingFile(rows, roles.target, is_classifier, roles.metric, roles.trends, record, report, doubts)


def _reading_record(
    options: Namespace, file: DataFile, reader: ColumnReader, roles: "_Roles", columns: dict[str, TypedCells]
) -> ReadingRecord:
    # A file without a comma in its numbers does not tell what 1,234 would have meant in it.
    knows_marks = options.decimal or reader.has_commas or "," in reader.marks.values()
    told_orders = {name: options.dates for name in columns if options.dates and columns[name].kind == "date"}
    return ReadingRecord(
        missing=options.missing,
        units=dict(sorted(reader.units.items())),
        decimal_marks=cast(dict, dict(sorted(reader.marks.items()))) if knows_marks else {},
        date_orders=dict(sorted((told_orders | reader.date_orders).items())),
        text_columns=[name for name in roles.metric_columns if name in roles.text],
        metric=options.metric if roles.metric.file else "",
        metric_columns=roles.metric_columns,
        weight=roles.weight,
        n_unnamed_columns=0 if file.header.is_in_file else len(file.names),
    )


def _refuse_several_targets(file: DataFile, target: str | None) -> None:
    """One column's name may itself hold a comma."""
    if target and "," in target and name_key(target) not in map(name_key, file.names):
        raise ValueError(
            f"--target {target} is no column of {file.name}, and the command line takes one target. Fit a "
            "model for each, or fit one regressor to several in Python."
        )


def _read_columns(file: DataFile, reader: ColumnReader, roles: "_Roles") -> dict[str, TypedCells]:
    """The columns that have a role, in the file's order."""
    used = [name for name in file.names if name in roles.features or name in roles.special]
    untyped = dict(zip(used, file.whole(file.positions(used)), strict=True))
    orders = {name: order for name, order in file.declared_orders().items() if name in roles.features}
    columns = {name: reader.ordered_text(untyped[name], order) for name, order in orders.items()}
    for name in used:
        is_only_group = name == roles.group and name not in roles.features
        if name not in columns and (name in roles.text or is_only_group):
            columns[name] = reader.text(untyped[name])
    for column in reader.learn_all([untyped[name] for name in used if name not in columns]):
        if column.values.dtype.kind == "f" and (is_infinite := np.isinf(column.values)).any():
            raise column.error(is_infinite.argmax(), "is infinite; correct it, or give --missing inf.")
        columns[column.name] = column
    return {name: columns[name] for name in used}


class _Roles:
    """Columns by role, under the file's own names. A role that no column has is an empty string."""

    def __init__(self, file: DataFile, options: Namespace, metric: MetricChoice) -> None:
        def one(name: str | None) -> str:
            return "" if name is None else file.names[file.positions([name])[0]]

        several = file.names_for
        self.target = one(options.target)
        self.weight = one(options.weight)
        self.time = one(options.time)
        self.group = one(options.group)
        self.metric = metric.with_columns_renamed(one)
        self.metric_columns = list(dict.fromkeys(several(options.metric_columns) + self.metric.named_columns))
        self.text = several(options.text)
        self.kept = several(options.keep) + several(options.features)
        rising, falling = several(options.increasing), several(options.decreasing)
        if both := [name for name in rising if name in falling]:
            raise ValueError(f"{listed(both)} cannot be both --increasing and --decreasing.")
        self.trends = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)
        self.special = dict.fromkeys(self.metric_columns, "metric")  # the roles other than feature
        self.special |= {self.weight: "weight", self.time: "time", self.group: "group", self.target: "target"}
        self.left_out = dict.fromkeys(several(options.drop), "dropped")  # with the reason
        if self.target in self.kept:
            raise ValueError(f"The target {self.target!r} cannot also be a feature.")
        if both := [name for name in self.kept if name in self.left_out]:
            raise ValueError(f"{listed(both)} cannot be both kept and dropped.")
        self.features = dict.fromkeys(
            name
            for name in file.names
            if name in self.kept or not (options.features or name in self.special or name in self.left_out)
        )
        self._unnamed = {name for name, cell in zip(file.names, file.header.names, strict=True) if not cell}
        self._empty: set[str] = set()

    def leave_out_useless(self, columns: dict[str, TypedCells]) -> list[str]:
        """Drop empty columns, notes and identifiers. Return a warning for each feature that is in doubt."""
        doubts = []
        for name in [name for name in self.features if name not in self.kept]:
            column = columns[name]
            if column.is_missing.all():
                self._empty.add(name)
                self.left_out[name] = "empty"
            elif name in self._unnamed and column.is_missing.mean() > MIN_NOTES_GAP_SHARE:
                self.left_out[name] = "notes beside the table: no name, and few values; --keep learns from it"
            elif reason := identifier_reason(column):
                as_identifier = f"an identifier: {reason}; --keep learns from it anyway"
                self.left_out[name] = unread_form(column) or as_identifier
            elif name not in self.text and (form := unread_form(column)):
                doubts.append(f"{name!r} holds {form}. For categories in no order, give --text.")
            elif doubt := identifier_doubt(column):
                doubts.append(f"{name!r} may be an identifier, as {doubt}; settle it with --drop or --keep.")
        self.features = dict.fromkeys(name for name in self.features if name not in self.left_out)
        if not self.features:
            causes = "".join(f" {name!r} is {why}." for name, why in list(self.left_out.items())[:5])
            raise ValueError(f"No column is left to learn from.{causes}")
        return doubts

    def report(
        self, name: str, column: TypedCells | None, is_classifier: bool
    ) -> tuple[str, str, str] | None:
        """A column's name, role and description; None for one with neither a name nor values."""
        if name in self._unnamed and name in self._empty:
            return None
        if column is None or (name in self.left_out and name not in self.special):
            return name, "left out", self.left_out.get(name, "not among --features")
        if name != self.target:
            roles = ["feature" if name in self.features else None, self.special.get(name)]
            return name, ", ".join(filter(None, roles)), _describe(column)
        if not is_classifier:
            return name, "target", f"{_describe(column)} (--task classify reads classes)"
        classes = (
            sorted(column.levels) if column.kind == "category" else np.unique(column.as_array()).tolist()
        )
        count = f"{len(classes):,} classes"
        if column.kind != "number":
            return name, "target", "; ".join([f"{count}: {listed(classes, 6)}", *column.notes])
        return name, "target", f"{count}: {listed(list(map(int, classes)), 6)} (--task regress reads amounts)"


def _describe(column: TypedCells) -> str:
    n_missing = int(column.is_missing.sum())
    if column.kind == "category":
        levels = [column.levels[code] for code in np.unique(column.present).tolist()]
        more = ", ..." if len(levels) > 4 else ""
        what = f"text, {len(levels):,} categories: {listed(levels[:4])}{more}"
    elif column.kind == "boolean" or column.is_missing.all():
        what = "true or false" if column.kind == "boolean" else "empty"
    else:
        ends = column.present.min(), column.present.max()
        low, high = (
            f"{end:.7g}" if column.kind == "number" else np.datetime_as_string(end, "D") for end in ends
        )
        what = f"{column.kind}, {low} to {high}"
    return "; ".join([f"{what}; {n_missing:,} missing" if n_missing else what, *column.notes])


def _weights(column: TypedCells) -> np.ndarray:
    if column.kind != "number":
        raise ValueError(f"--weight needs numbers, but {column.name!r} holds {_describe(column)}.")
    return column.complete("a weight")


def _fold_keys(column: TypedCells, is_time: bool) -> np.ndarray:
    column.complete("a time" if is_time else "a group")
    if is_time and column.kind == "category":
        # Only text that starts with the year and has one width, such as 2024-03 or 2024Q1, sorts by time.
        sorts = all(map(re.compile(r"\d{4}\D*\d+", re.ASCII).fullmatch, column.levels))
        if not sorts or len(set(map(len, column.levels))) > 1:
            raise ValueError(f"--time needs dates or numbers, but {column.name!r} holds {_describe(column)}.")
    if column.kind == "category":
        return np.unique(np.array(column.levels, object), return_inverse=True)[1][column.values] + 1
    return np.unique(column.values, return_inverse=True)[1] + 1
