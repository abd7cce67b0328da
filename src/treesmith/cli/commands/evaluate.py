"""`treesmith evaluate`."""

from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa

from treesmith.cli import inputs
from treesmith.cli.messages import tell
from treesmith.cli.metric_option import MetricChoice, choose_metric, stored_metric
from treesmith.cli.reading.cells import Cells
from treesmith.cli.reading.columns import ColumnReader
from treesmith.cli.reading.data_file import listed
from treesmith.cli.reading.totals import refuse_totals
from treesmith.cli.rows import Rows, metric_data
from treesmith.data.schema import Column
from treesmith.estimators.storage import load


def run(options: Namespace) -> None:
    estimator = load(options.model)
    remembered = inputs.remembered_settings(estimator)
    metric = choose_metric(options.metric) if options.metric else stored_metric(estimator)
    if options.metric_columns and not metric.name:
        raise ValueError("--metric-columns needs a --metric to receive them.")
    if not metric.name and "metric" in remembered:  # a model file must never cause code to run
        tell(f"note: the model holds no code; to use its own metric, give --metric {remembered['metric']}")
    rows = _read_rows(options, estimator, metric, remembered)
    with metric.blamed():
        if options.metric:
            estimator.set_params(metric=metric.build())
        print(estimator.evaluate(**rows.arguments()))


def _read_rows(options: Namespace, estimator: Any, metric: MetricChoice, remembered: dict[str, Any]) -> Rows:
    schema = estimator.model_.schema
    if options.target is None and schema.target is None:
        raise ValueError("The model does not name its target; give --target COLUMN.")
    target, weight = options.target or str(schema.target), options.weight or remembered.get("weight")
    with inputs.open_new_rows(options, schema, remembered, [target]) as file:
        names = inputs.column_names(options.metric_columns, file)
        if not names and metric.name and not metric.named_columns:
            names = remembered.get("metric_columns", [])
        names = [*names, *metric.named_columns.values()]
        others = list(dict.fromkeys([target, *names, *([weight] if weight else [])]))
        positions = file.positions(others)
        columns = file.whole(positions + inputs.feature_positions(file, schema, positions))
    reader, cells = inputs.column_reader(file, options, remembered), dict(zip(others, columns, strict=False))
    y = _read_answers(cells[target], schema.classes, reader)
    X = inputs.feature_table(columns[len(others) :], schema, reader)
    amounts = [cells[target]._replace(values=pa.array(y))] if schema.classes is None else []
    refuse_totals(amounts + [it._replace(values=X[k]) for k, it in enumerate(columns[len(others) :])])
    inputs.tell_unseen(reader, schema)

    def read_for_metric(name: str) -> Any:
        if name in remembered.get("text_columns", []):
            return reader.text(cells[name], exact=True).values
        if name in reader.units:
            return reader.read(cells[name], Column(name))
        return reader.learn(cells[name]._replace(name=name)).values

    data = {name: (pa.array(y) if name == target else read_for_metric(name), cells[name]) for name in names}
    weights = (
        inputs.complete(reader.read(cells[weight], Column(weight)), cells[weight], "a weight")
        if weight
        else None
    )
    return Rows(X, y, metric_data(data, target, schema.classes, y), weights)


def _read_answers(cells: Cells, classes: np.ndarray | None, reader: ColumnReader) -> np.ndarray:
    if classes is None:
        return inputs.complete(reader.read(cells, Column(cells.name)), cells, "a target")
    labels = reader.read(cells, Column(cells.name, "category", tuple(classes.tolist())))
    if unknown := reader.unseen.get(cells.name):
        raise ValueError(
            f"{cells.file}: column {cells.name!r} has {listed(list(unknown)[:3])}, but the model's "
            f"classes are {listed(classes.tolist())}."
        )
    return inputs.complete(labels, cells, "a target")
