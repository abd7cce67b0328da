"""`treesmith export`. Each format imports its own writer, as some are slow to load."""

import sys
from argparse import Namespace
from dataclasses import replace

import treesmith
from treesmith.cli.model_file import check_tree, open_model
from treesmith.cli.output import binary_output, check_output

_SQL_FLAGS = ("dialect", "value", "label", "tree")


def run(options: Namespace) -> None:
    check_output(options.output, options.model)
    if options.to != "sql" and any(getattr(options, flag) is not None for flag in _SQL_FLAGS):
        raise ValueError("--dialect, --value, --label and --tree go with --to sql.")
    exports = {"rules": _export_rules, "sql": _export_sql, "python": _export_python, "onnx": _export_onnx}
    exports[options.to](options)


def _export_rules(options: Namespace) -> None:
    from treesmith.cli.database import connect
    from treesmith.cli.table_output import OutputBatch, output_column, write_table
    from treesmith.views.rules import rule_columns

    columns = {
        name: output_column(values) for name, values in rule_columns(open_model(options.model)).items()
    }
    with connect() as database:
        write_table(database, [OutputBatch(columns)], options.output)


def _export_sql(options: Namespace) -> None:
    from treesmith.formats.sql.writer import write_sql

    model = open_model(options.model).without_unused_categories()
    if options.tree is not None:
        check_tree(model, options.tree)
        model = replace(model, trees=(model.trees[options.tree],))
    expression = write_sql(model, options.dialect or "duckdb", options.value or "predict", options.label, {})
    with binary_output(options.output) as file:
        file.write(f"{expression}\n".encode())


def _export_python(options: Namespace) -> None:
    from treesmith.formats.python.writer import write_python

    source = write_python(open_model(options.model))
    with binary_output(options.output) as file:
        file.write(source.encode())


def _export_onnx(options: Namespace) -> None:
    if options.output is None and sys.stdout.isatty():
        raise ValueError("ONNX is not text; give -o model.onnx.")
    content = treesmith.to_onnx(treesmith.load(options.model)).SerializeToString()
    with binary_output(options.output) as file:
        file.write(content)
