"""`treesmith build`."""

import os
import threading
import webbrowser
from argparse import Namespace
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from treesmith.builder.samples import Summary
from treesmith.builder.workbench import Workbench
from treesmith.cli.labelled_file import read_labelled_file
from treesmith.cli.labelled_rows import LabelledRows
from treesmith.cli.messages import tell
from treesmith.cli.metric_option import MetricChoice, choose_metric, stored_metric
from treesmith.cli.model_options import given_parameters, new_estimator
from treesmith.cli.output import check_output
from treesmith.cli.reading.data_file import split_names
from treesmith.cli.reading.header import name_key
from treesmith.cli.reading_record import ReadingRecord
from treesmith.cli.training_file import TrainingFile, read_and_report
from treesmith.editing.schemas import NO_TABLE
from treesmith.estimators.storage import load
from treesmith.estimators.trees import DecisionTree
from treesmith.fitting.arguments import Arguments
from treesmith.fitting.record import has_own_metric
from treesmith.runtime.extras import require


def run(options: Namespace) -> None:
    require("starlette", "builder")
    require("uvicorn", "builder")
    from treesmith.builder.server import Server

    bench = open_workbench(options)
    assert bench.file is not None
    server = Server(bench, options.port)
    if bench.held_out is None:
        tell("note: no rows are held out; give --validate FILE or --holdout 0.3 for held-out figures.")
    if bench.notice:
        print(f"\n{bench.notice}")
    if bench.file.may_write:
        print(f"\nEach edit is saved to {bench.file.path}")
    else:
        print(f"\n{bench.file.path} exists. Until you choose Save, edits go to {bench.file.draft.name}")
    print(f"The builder is at {server.address}\nPress Ctrl-C to stop.", flush=True)
    if not options.no_browser:  # a browser in the terminal would not return
        threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run()


def open_workbench(options: Namespace) -> Workbench:
    output = options.output or f"{Path(options.data).name.partition('.')[0].strip('-') or 'my'}.tree.json"
    check_output(output, *filter(None, [options.data, options.validate]))
    start = None if options.model is None else load(options.model)
    metric = choose_metric(options.metric) if start is None else _read_as_trained(start, options)
    data = read_and_report(options, metric)
    rows, held_out = _split_holdout(data.rows, options)
    is_from_output = start is not None and os.path.exists(output) and os.path.samefile(output, options.model)
    with metric.blamed():
        estimator = new_estimator(options, data) if start is None else _restarted(start, options, data)
        assert isinstance(estimator, DecisionTree)  # the command has no --trees
        bench = Workbench(estimator, _arguments(rows), output, is_from_output, data.annotated)
        if options.validate is not None:
            schema = bench.editor.model.schema
            held_out = read_labelled_file(options.validate, options, schema, data.metric, data.record)
        if held_out is not None:
            bench.hold_out(_arguments(held_out))
    totals, means = (_named(given, bench.training.columns) for given in (options.total, options.mean))
    bench.summarise([*bench.summaries, *Summary.listed(totals, means)])
    return bench


def _arguments(rows: LabelledRows) -> Arguments:
    return Arguments(**rows.arguments())


def _read_as_trained(start: DecisionTree, options: Namespace) -> MetricChoice:
    """Fill the options that were left out from what the model records, and return its metric."""
    model, schema, record = start.model_, start.model_.schema, ReadingRecord.of(start.model_)
    if model.is_forest:
        raise ValueError(f"{options.model} holds a forest, and the builder edits one tree.")
    metric = choose_metric(options.metric) if options.metric else stored_metric(start)
    if not metric.name and has_own_metric(model):  # a model file must never cause code to run
        raise ValueError(f"The model holds no code; give --metric {record.metric or 'FILE.py:Class'}")
    if schema.targets:
        raise ValueError("This command takes one target; open a model of several with treesmith.Builder.")
    if options.target is None and schema.target is not None:
        options.target = str(schema.target)
    options.weight = options.weight or record.weight or None
    options.task = options.task or ("regress" if schema.classes is None else "classify")
    options.missing = options.missing + record.missing
    if metric.name and not (options.metric_columns or metric.named_columns):
        options.metric_columns = record.metric_columns or [
            str(name) for name, _ in schema.metric_columns if name
        ]
    options.text = options.text + record.text_columns
    if schema.has_names:
        used = [schema.columns[j] for j in model.input_schema.usage.features]  # type: ignore[union-attr]
        options.keep = options.keep + [str(column.name) for column in used]
        texts = [column for column in used if column.kind == "category" and column.category_type == "text"]
        options.text += [str(column.name) for column in texts]
        was_fitted = "parameters" in model.settings and not model.settings.get(NO_TABLE)
        if was_fitted and not options.features:
            names = list(map(str, schema.names))
            dropped = _named(options.drop, names)
            options.features = [name for name in names if name not in dropped]
    return metric


def _named(arguments: list[str], known: Collection[str]) -> list[str]:
    """The names in an option such as `--total A,B`, each spelt as the known column that it matches."""
    by_key = {name_key(name): name for name in known}
    names = split_names(arguments, known)
    return [name if name in known else by_key.get(name_key(name), name) for name in names]


def _restarted(start: DecisionTree, options: Namespace, data: TrainingFile) -> DecisionTree:
    """The loaded tree under the options. If the file has other columns than the model, it takes those."""
    start.set_params(metric_columns=None, **given_parameters(options, data))
    model = start.model_
    schema = replace(model.schema, metric_columns=())
    if schema.has_names and set(map(str, schema.names)) != set(data.rows.X.names):
        model = replace(model, settings=model.settings | {NO_TABLE: True})
    start.model_ = replace(model, schema=schema)
    return start


def _split_holdout(rows: LabelledRows, options: Namespace) -> tuple[LabelledRows, LabelledRows | None]:
    """The training rows and those of --holdout: the latest by --time, or else random rows or groups."""
    if options.holdout is None:
        return rows, None
    keys = np.arange(len(rows.X)) if rows.groups is None else rows.groups
    if not options.time:
        keys = np.random.default_rng(options.seed).permutation(int(keys.max()) + 1)[keys]
    if 0 < options.holdout < 1:
        is_held = keys > np.quantile(keys, 1 - options.holdout, method="lower")
        if is_held.any():
            return rows.take(np.flatnonzero(~is_held)), rows.take(np.flatnonzero(is_held))
    raise ValueError(f"--holdout {options.holdout:g} must be a share that leaves rows on both sides.")
