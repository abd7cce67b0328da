"""The public ways to take a model elsewhere: into a database, plain Python, an ONNX runtime or shap."""

from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from treesmith.data.encode import encode
from treesmith.estimators.base import TreeEstimator
from treesmith.estimators.display import Names, check_tree_index, names_by_position
from treesmith.estimators.restore import model_of
from treesmith.formats.onnx.writer import build_onnx, split_inputs
from treesmith.formats.python.writer import write_python
from treesmith.formats.shap.axes import place_rows
from treesmith.formats.shap.writer import build_shap
from treesmith.formats.sql.writer import write_sql
from treesmith.runtime.files import FilePath, replacing


def to_sql(
    model: TreeEstimator,
    dialect: str = "duckdb",
    *,
    output: str = "predict",
    label: Any = None,
    feature_names: Names = None,
    tree_index: int | None = None,
) -> str:
    """One SQL expression over the original columns, which agrees with the model on every row.

    Parameters
    ----------
    dialect : str
        "athena", "bigquery", "clickhouse", "databricks", "duckdb", "mariadb", "mysql", "oracle", "postgres",
        "redshift", "snowflake", "spark", "sqlite", "trino" or "tsql".
    output : {"predict", "probability", "leaf"}
        The answer, one class's probability, or the number that `print_tree` shows for the row's leaf.
    label : optional
        Whose probability, by default the second of two classes; or which score of a regressor with several.
    feature_names : list or dict, optional
        The columns' exact names in the database: all of them, or some by index or name. Columns that never
        had a name are x0, x1 and so on.
    tree_index : int, optional
        Export only this tree of a forest.
    """
    fitted = model_of(model)
    if tree_index is not None:
        check_tree_index(fitted, tree_index)
        fitted = replace(fitted, trees=(fitted.trees[tree_index],))
    return write_sql(fitted, dialect, output, label, names_by_position(fitted.schema, feature_names))


def to_python(model: TreeEstimator, out_file: FilePath | None = None) -> str:
    """Return the source of a module that agrees with the model on every row, and write it to `out_file`.

    The module imports only the standard library. Its `predict(row)` and, for a classifier, its
    `predict_proba(row)` take a dict, as the model's own methods do.
    """
    source = write_python(model_of(model))
    if out_file is not None:
        with replacing(out_file) as temporary:
            temporary.write_bytes(source.encode())
    return source


def to_onnx(model: TreeEstimator, out_file: FilePath | None = None) -> Any:
    """Return an `onnx.ModelProto` that agrees with the model on every row, and write it to `out_file`.

    It has an input per column, as `onnx_inputs` makes them; a model of unnamed numbers takes one matrix, X.
    A classifier's outputs are `label` and `probabilities`, and a regressor's is `prediction`.
    """
    graph = build_onnx(model_of(model))
    if out_file is not None:
        with replacing(out_file) as temporary:
            temporary.write_bytes(graph.SerializeToString())
    return graph


def onnx_inputs(model: TreeEstimator, X: Any) -> dict[str, np.ndarray]:
    """A table as the arrays that the model's ONNX graph takes: strings for text, and doubles for the rest."""
    schema = model_of(model).input_schema
    return split_inputs(encode(X, schema), schema)


def to_shap(model: TreeEstimator, output: str | None = None) -> dict[str, Any]:
    """The model as `shap.TreeExplainer` takes it. Pass a table with text or dates through `shap_inputs`.

    The values sum to a regressor's `predict` or a classifier's `predict_proba`; with `output="scores"`, to
    the metric's own scores, the largest of which is a classifier's answer.
    """
    return build_shap(model_of(model), output)


def shap_inputs(model: TreeEstimator, X: Any) -> Any:
    """A table as the numbers that the explainer of `to_shap(model)` takes, in the model's column order.

    A pandas DataFrame stays one, so that shap's plots show its names; anything else becomes an array.
    """
    fitted = model_of(model)
    matrix = place_rows(encode(X, fitted.input_schema), fitted)
    if not nw.dependencies.is_pandas_dataframe(X):
        return matrix
    names = fitted.schema.names
    if not fitted.schema.has_names:
        names = X.columns if X.shape == matrix.shape else X.columns[fitted.schema.feature_positions]
    return nw.dependencies.get_pandas().DataFrame(matrix, index=X.index, columns=names)
