"""Read the rows on which a model is judged: their features, targets, weights and metric data."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from treesmith.cli.labelled_rows import LabelledRows, metric_data
from treesmith.cli.messages import listed
from treesmith.cli.metric_option import MetricChoice
from treesmith.cli.new_file import open_new_file
from treesmith.cli.reading.cells import Cells, TypedCells
from treesmith.cli.reading.columns import ColumnReader
from treesmith.cli.reading.totals import refuse_totals
from treesmith.cli.reading_record import ReadingRecord
from treesmith.data.schema import Column, Schema


def read_labelled_file(
    path: str, options: Namespace, schema: Schema, metric: MetricChoice, record: ReadingRecord
) -> LabelledRows:
    target_names = _target_names(options.target, schema)
    if not target_names and metric.needs_target:
        raise ValueError("The model does not name its target; give --target COLUMN.")
    if metric.acts_on_amounts:
        schema = replace(schema, classes=None)  # they are the actions, and not the target's
    weight = options.weight or record.weight
    with open_new_file(path, options, schema, record, *target_names) as new:
        names = new.file.names_for(options.metric_columns)
        if not names and metric.name and not metric.named_columns:
            names = record.metric_columns or [str(name) for name, _ in schema.metric_columns if name]
        names = [*names, *metric.named_columns]
        others = list(dict.fromkeys(filter(None, [*target_names, *names, weight])))
        positions = new.file.positions(others)
        columns = new.file.whole(positions + new.feature_positions(positions))
        cells = dict(zip(others, columns, strict=False))
        targets = [_read_targets(cells[name], schema, new.reader) for name in target_names]
        ys = [column.complete("a target") for column in targets]
        y = np.column_stack(ys) if schema.targets else next(iter(ys), None)
        features = new.all_features(columns[len(others) :])
        refuse_totals([*targets, *features] if schema.classes is None else features)
        new.tell_unseen()

        def read_for_metric(name: str) -> TypedCells:
            if name in target_names:
                return targets[target_names.index(name)]
            if name in record.text_columns:
                return new.reader.text(cells[name])
            if name in new.reader.units:
                return new.reader.read(cells[name], Column(name))
            return new.reader.learn(cells[name]._replace(name=name))

        target = next(iter(target_names), "")
        data = metric_data(
            {name: read_for_metric(name) for name in names}, target, schema.classes, y, bool(metric.file)
        )
        weights = new.reader.read(cells[weight], Column(weight)).complete("a weight") if weight else None
        return LabelledRows(new.table(features), y, data, weights)


def _target_names(given: str | None, schema: Schema) -> list[str]:
    if not schema.targets:
        return [str(name) for name in (given, schema.target) if name is not None][:1]
    names = given.split(",") if given else [str(name) for name in schema.targets if name is not None]
    if len(names) != len(schema.targets):
        raise ValueError(f"The model has {len(schema.targets)} targets; name their columns, as --target A,B.")
    return names


def _read_targets(cells: Cells, schema: Schema, reader: ColumnReader) -> TypedCells:
    if schema.classes is None:
        return reader.read(cells, Column(cells.name))
    labels = reader.read(cells, Column(cells.name, "category", tuple(schema.classes.tolist())))
    if unknown := reader.unseen.get(cells.name):
        raise ValueError(
            f"{cells.batch.file}: column {cells.name!r} has {listed(list(unknown)[:3])}, but the model's "
            f"classes are {listed(schema.classes.tolist())}."
        )
    return labels
