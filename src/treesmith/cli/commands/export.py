"""`treesmith export`."""

import sys
from argparse import Namespace

import pyarrow as pa

from treesmith.cli.output import binary_output, check_output, write_tables
from treesmith.estimators.exports import to_onnx, to_sql
from treesmith.estimators.storage import load
from treesmith.views.rules import rule_columns

_SQL_FLAGS = {"dialect": "dialect", "output": "value", "label": "label", "tree_index": "tree"}  # by parameter


def run(options: Namespace) -> None:
    check_output(options.output, options.model)
    sql = {name: value for name, flag in _SQL_FLAGS.items() if (value := getattr(options, flag)) is not None}
    if sql and options.to != "sql":
        raise ValueError("--dialect, --value, --label and --tree go with --to sql.")
    if options.to == "onnx" and options.output is None and sys.stdout.isatty():
        raise ValueError("ONNX is not text; give -o model.onnx.")
    estimator = load(options.model)
    if options.to == "rules":
        columns = rule_columns(estimator.model_)
        if columns["leaf"].dtype == object:  # too large for 64 bits
            columns["leaf"] = columns["leaf"].astype(str)
        table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
        write_tables([table], options.output)
        return
    writers = {
        "onnx": lambda: to_onnx(estimator).SerializeToString(),
        "sql": lambda: f"{to_sql(estimator, **sql)}\n".encode(),
    }
    content = writers[options.to]()
    with binary_output(options.output) as file:
        file.write(content)
