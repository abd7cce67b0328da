"""Read a training file: which column plays which role, and what type each has."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treesmith.cli import inputs
from treesmith.cli.identifiers import identifier_doubt, identifier_reason, unread_example
from treesmith.cli.metric_option import MetricChoice
from treesmith.cli.reading.cells import Cells
from treesmith.cli.reading.columns import Typed
from treesmith.cli.reading.data_file import DataFile, listed, open_data
from treesmith.cli.reading.spelling import MISSING_WORDS, yes_or_no
from treesmith.cli.reading.totals import refuse_totals
from treesmith.cli.rows import Rows, metric_data

MAX_NUMBERED_CLASSES = 20
_NO_CLASS = sorted({*MISSING_WORDS, "?", "."} - {"none"})  # "none" and "-" are often real classes


@dataclass
class TrainingFile:
    rows: Rows
    target: str
    is_classifier: bool
    metric: MetricChoice  # with its columns named as the file names them
    trends: dict[str, int]
    remembered: dict[str, Any]
    report: list[tuple[str, str, str]]  # each column's name, role and description
    doubts: list[str]


def read_training_file(options: Namespace, metric: MetricChoice) -> TrainingFile:
    with open_data(options.data, [options.target], options.encoding, options.header) as file:
        roles = _Roles(file, options, metric)
        used = [name for name in file.names if name in roles.features or name in roles.special]
        cells = dict(zip(used, file.whole(file.positions(used)), strict=True))
        declared = {name: order for name, order in file.declared_orders().items() if name in roles.features}
    reader = inputs.column_reader(file, options, {})
    orders = {
        name: pc.unique(reader.text(order, exact=True).values).drop_null() for name, order in declared.items()
    }

    def learn(name: str) -> Typed:
        is_text = name in roles.text or name in orders or (name == roles.group and name not in roles.features)
        column = reader.text(cells[name], exact=True) if is_text else reader.learn(cells[name])
        if column.kind == "number" and (row := pc.index(pc.is_inf(column.values), True).as_py()) >= 0:
            raise cells[name].error(row, "is infinite; correct it, or give --missing inf.")
        return column

    with ThreadPoolExecutor(4) as pool:
        typed = dict(zip(used, pool.map(learn, used), strict=True))
    refuse_totals([cells[name]._replace(values=column.values) for name, column in typed.items()])
    if roles.target not in roles.text:
        _refuse_missing_words(typed[roles.target], cells[roles.target])
    y, is_classifier = _read_target(typed[roles.target], cells[roles.target], options.task or metric.task)
    doubts = roles.leave_out_useless(typed)
    columns = {name: (typed[name].values, cells[name]) for name in roles.metric_columns}
    rows = Rows(
        pa.table({name: _feature(typed[name], orders.get(name)) for name in roles.features}),
        y,
        metric_data(
            columns, roles.target, np.unique(y) if is_classifier and roles.target in columns else None, y
        ),
        _weights(typed[roles.weight], cells[roles.weight]) if roles.weight else None,
        _fold_keys(typed[key], cells[key], bool(roles.time)) if (key := roles.time or roles.group) else None,
    )
    # A file without a comma in its numbers does not tell what 1,234 would have meant in it.
    has_commas = any("comma" in note for it in typed.values() if it.kind == "number" for note in it.notes)
    knows_marks = options.decimal or has_commas or "," in reader.marks.values()
    told_orders = {name: options.dates for name in used if options.dates and typed[name].kind == "date"}
    remembered = {
        "missing": options.missing,
        "units": dict(sorted(reader.units.items())),
        "decimal_marks": dict(sorted(reader.marks.items())) if knows_marks else None,
        "date_orders": dict(sorted((told_orders | reader.date_orders).items())),
        "text_columns": [name for name in roles.metric_columns if name in roles.text],
        "metric": options.metric if metric.file else None,
        "metric_columns": roles.metric_columns,
        "weight": roles.weight,
        "n_unnamed_columns": 0 if file.header.is_in_file else len(file.names),
    }
    return TrainingFile(
        rows,
        roles.target,
        is_classifier,
        roles.metric,
        roles.trends,
        {name: value for name, value in remembered.items() if value},
        [line for name in file.names if (line := roles.report(name, typed.get(name), is_classifier))],
        doubts,
    )


def _feature(column: Typed, order: pa.Array | None) -> pa.Array:
    """Text gets a categorical type, so that the library takes it for categories whatever it looks like."""
    if order is not None:
        return pa.DictionaryArray.from_arrays(pc.index_in(column.values, order), order, ordered=True)
    return column.values.dictionary_encode() if column.kind == "category" else column.values


class _Roles:
    """Columns by role, under the file's own names."""

    def __init__(self, file: DataFile, options: Namespace, metric: MetricChoice) -> None:
        def one(name: str | None) -> Any:
            return None if name is None else file.names[file.positions([name])[0]]

        def several(option: str) -> list[str]:
            return inputs.column_names(getattr(options, option), file)

        self.target, self.weight = one(options.target), one(options.weight)
        self.time, self.group = one(options.time), one(options.group)
        named = {key: one(name) for key, name in metric.named_columns.items()}
        self.metric = metric._replace(settings=metric.settings | named)
        self.metric_columns = list(dict.fromkeys([*several("metric_columns"), *named.values()]))
        self.text, self.kept = several("text"), several("keep") + several("features")
        self.trends = dict.fromkeys(several("increasing"), 1) | dict.fromkeys(several("decreasing"), -1)
        self.special = dict.fromkeys(self.metric_columns, "metric")
        roles = {self.weight: "weight", self.time: "time", self.group: "group", self.target: "target"}
        self.special |= {name: role for name, role in roles.items() if name is not None}
        self.left_out = dict.fromkeys(several("drop"), "dropped")
        if self.target in self.kept:
            raise ValueError(f"The target {self.target!r} cannot also be a feature.")
        if both := [name for name in self.kept if name in self.left_out]:
            raise ValueError(f"{listed(both)} cannot be both kept and dropped.")
        self.features = dict.fromkeys(
            name
            for name in file.names
            if name in self.kept or not (options.features or name in self.special or name in self.left_out)
        )
        self._unnamed = {name for name, own in zip(file.names, file.header.names, strict=True) if not own}

    def leave_out_useless(self, typed: dict[str, Typed]) -> list[str]:
        """Drop empty columns and identifiers. Return a warning for each feature that may be one."""
        doubts = []
        for name in [name for name in self.features if name not in self.kept]:
            if typed[name].values.null_count == len(typed[name].values):
                self.left_out[name] = "empty"
            elif reason := identifier_reason(name, typed[name]):
                self.left_out[name] = f"an identifier: {reason}; --keep learns from it anyway"
                if example := unread_example(name, typed[name]):
                    self.left_out[name] = (
                        f"text such as {example!r}, which is not read as a date or a number; if it is one, "
                        "write it as 2024-01-13 or 1234.5"
                    )
            elif doubt := identifier_doubt(name, typed[name]):
                doubts.append(f"{name!r} may be an identifier, as {doubt}; settle it with --drop or --keep.")
        self.features = dict.fromkeys(name for name in self.features if name not in self.left_out)
        if not self.features:
            causes = "".join(f" {name!r} is {why}." for name, why in list(self.left_out.items())[:5])
            raise ValueError(f"No column is left to learn from.{causes}")
        return doubts

    def report(self, name: str, column: Typed | None, is_classifier: bool) -> tuple[str, str, str] | None:
        if name in self._unnamed and self.left_out.get(name) == "empty":
            return None
        if column is None or (name in self.left_out and name not in self.special):
            return name, "left out", self.left_out.get(name, "not among --features")
        roles = ["feature"] * (name in self.features) + ([self.special[name]] if name in self.special else [])
        if name != self.target:
            return name, ", ".join(roles), _describe(column)
        if not is_classifier:
            return name, "target", f"{_describe(column)} (--task classify reads classes)"
        classes = sorted(pc.unique(column.values).to_pylist())
        if column.kind != "number":
            return (
                name,
                "target",
                "; ".join([f"{len(classes):,} classes: {listed(classes, 6)}", *column.notes]),
            )
        shown = listed([int(label) for label in classes], 6)
        return name, "target", f"{len(classes):,} classes: {shown} (--task regress reads amounts)"


def _describe(column: Typed) -> str:
    values = column.values
    n_missing = pc.sum(values.is_null(nan_is_null=True)).as_py()
    if column.kind == "category":
        levels = pc.unique(values).drop_null()
        what = (
            f"text, {len(levels):,} categories: {listed(levels[:4].to_pylist())}{', ...' * (len(levels) > 4)}"
        )
    elif column.kind == "boolean" or n_missing == len(values):
        what = "true or false" if column.kind == "boolean" else "empty"
    else:
        ends = [end.as_py() for end in pc.min_max(values).values()]
        low, high = (f"{end:.7g}" if column.kind == "number" else str(end.date()) for end in ends)
        what = f"{column.kind}, {low} to {high}"
    return "; ".join([what, *[f"{n_missing:,} missing"] * bool(n_missing), *column.notes])


def _refuse_missing_words(target: Typed, cells: Cells) -> None:
    if target.kind == "category":
        is_missing = pc.is_in(pc.ascii_lower(target.values), pa.array(_NO_CLASS))
        if (row := pc.index(is_missing, True).as_py()) >= 0:
            raise cells.error(
                row,
                f"has {target.values[row].as_py()!r}, but every row needs a target; remove such rows or, if "
                f"that is a class, give --text {cells.name}.",
            )


def _read_target(column: Typed, cells: Cells, task: str | None) -> tuple[np.ndarray, bool]:
    """The answers, and whether they are classes."""
    y, name = inputs.complete(column.values, cells, "a target"), cells.name
    if column.kind == "date":
        raise ValueError(f"The target {name!r} holds dates; if those are classes, give --text {name}.")
    if column.kind == "category" and task == "regress":  # as for the uplift on a yes-or-no outcome
        answers = {text: yes_or_no(text) for text in set(y)}
        if None in answers.values():
            row = next(row for row, text in enumerate(y) if answers[text] is None)
            raise cells.error(row, f"has {y[row]!r}, but a regression needs numbers.")
        return np.array([answers[text] for text in y], float), False
    if column.kind == "category" and task is None and identifier_reason("", column):
        raise ValueError(f"Most rows have their own {name!r}; if those are classes, give --task classify.")
    if column.kind != "number":
        return y, task != "regress"
    is_whole = (y == np.floor(y)) & (abs(y) < 2**63)
    if task is None:
        n_values = pc.count_distinct(column.values).as_py() if is_whole.all() else np.inf
        task = "classify" if n_values <= max(2, min(MAX_NUMBERED_CLASSES, len(y) / 3)) else "regress"
    if task == "classify" and not is_whole.all():
        raise cells.error(
            int(is_whole.argmin()), f"has {y[~is_whole][0]}; if that is a class, give --text {name}."
        )
    return (y.astype(np.int64), True) if task == "classify" else (y, False)


def _weights(column: Typed, cells: Cells) -> np.ndarray:
    if column.kind != "number":
        raise ValueError(f"--weight needs numbers, but {cells.name!r} holds {_describe(column)}.")
    return inputs.complete(column.values, cells, "a weight")


def _fold_keys(column: Typed, cells: Cells, is_time: bool) -> np.ndarray:
    inputs.complete(column.values, cells, "a time" if is_time else "a group")
    if is_time and column.kind == "category":
        # Only text that starts with the year and has one width, such as 2024-03 or 2024Q1, sorts by time.
        sorts = pc.all(pc.match_substring_regex(column.values, r"^\d{4}\D*\d+$")).as_py()
        if not sorts or pc.count_distinct(pc.binary_length(column.values)).as_py() > 1:
            raise ValueError(f"--time needs dates or numbers, but {cells.name!r} holds {_describe(column)}.")
    return pc.rank(column.values, tiebreaker="dense").to_numpy()
