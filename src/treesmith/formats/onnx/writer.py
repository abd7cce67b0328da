"""A model as an ONNX graph over the original columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from treesmith.data.records import row_key
from treesmith.data.schema import Column, Schema
from treesmith.formats.onnx.graph import OnnxGraph
from treesmith.formats.onnx.routing import find_leaves
from treesmith.tree.model import Model

MATRIX_INPUT = "X"


def build_onnx(model: Model) -> Any:
    """An `onnx.ModelProto`."""
    schema, trees = model.schema, model.trees
    taken = set(_input_names(schema))
    graph = OnnxGraph(taken)

    def output(name: str, value: str, dtype: DTypeLike, *width: int) -> None:
        while name in taken:  # a column may well be called "label"
            name += "_"
        graph.output(value, dtype, ["rows", *width], name)

    leaves = find_leaves(graph, _encoded_matrix(graph, schema), trees, len(schema.columns))
    by_tree = graph.apply_many("Split", len(trees), graph.apply("Transpose", leaves), num_outputs=len(trees))
    scores, width = [tree.scores for tree in trees], trees[0].scores.shape[1]
    if schema.answers is None:
        prediction = _average(graph, by_tree, scores)
        if width == 1:
            output("prediction", graph.apply("Squeeze", prediction, [1]), np.float64)
        else:
            output("prediction", prediction, np.float64, width)
        return graph.finish_model()
    probabilities = _average(graph, by_tree, [tree.shares for tree in trees])
    if len(trees) == 1:
        decision = graph.apply("Squeeze", graph.apply("Gather", trees[0].decision, by_tree[0]), [0])
    else:
        means = _average(graph, by_tree, scores) if model.has_own_scores else probabilities
        decision = graph.apply("ArgMax", means, axis=1, keepdims=0)
    labels = _labels(schema.answers)
    output("label", graph.apply("Gather", labels, decision), labels.dtype)
    output("probabilities", probabilities, np.float64, trees[0].shares.shape[1])
    return graph.finish_model()


def split_inputs(matrix: np.ndarray, schema: Schema) -> dict[str, np.ndarray]:
    """The graph's inputs for the rows of an encoded matrix."""
    matrix = matrix.astype(np.float64, copy=False)
    if _takes_matrix(schema):
        return {MATRIX_INPUT: matrix}
    inputs = {}
    for name, column, values in zip(_input_names(schema), schema.columns, matrix.T, strict=True):
        if column.kind == "category":
            keys = _keys(column)
            unknown = "?" * (max(map(len, keys), default=0) + 1) if keys.dtype == object else np.nan
            values = np.append(keys, [unknown])[np.nan_to_num(values, nan=-1).astype(np.intp)]
        inputs[name] = np.ascontiguousarray(values)
    return inputs


def _takes_matrix(schema: Schema) -> bool:
    return not schema.has_names and schema.is_numeric


def _input_names(schema: Schema) -> list[str]:
    if _takes_matrix(schema):
        return [MATRIX_INPUT]
    places = zip(schema.feature_positions, schema.names, strict=True)
    names = [str(row_key(None if name == "" else name, j)) for j, name in places]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"Two columns would both be the ONNX input {repeated!r}; rename one of them.")
    return names


def _encoded_matrix(graph: OnnxGraph, schema: Schema) -> str:
    if _takes_matrix(schema):
        return graph.input(np.float64, ["rows", len(schema.columns)], MATRIX_INPUT)
    columns = []
    for name, column in zip(_input_names(schema), schema.columns, strict=True):
        if column.kind == "category":
            keys = _keys(column)
            codes = np.arange(len(keys), dtype=np.float64)
            value = graph.look_up(graph.input(keys.dtype, ["rows"], name), keys, codes, np.nan)
        else:
            value = graph.input(np.float64, ["rows"], name)
        columns.append(graph.apply("Unsqueeze", value, [0]))
    return graph.apply("Transpose", graph.apply("Concat", *columns, axis=0))


def _keys(column: Column) -> np.ndarray:
    """The categories as doubles or, where a double cannot hold them, as strings."""
    if column.category_type == "numbers":
        return np.array(column.categories, np.float64)
    return np.array([str(category) for category in column.categories], object)


def _labels(classes: np.ndarray) -> np.ndarray:
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    if labels.dtype.kind in "biuf":
        return labels
    return np.array([str(label) for label in classes], object)


def _average(graph: OnnxGraph, by_tree: Sequence[str], tables: list[np.ndarray]) -> str:
    """Add the trees' leaf values in order, as `predict` does."""
    values = graph.constant(np.concatenate(tables))
    total = graph.apply("Gather", values, by_tree[0])
    for leaves in by_tree[1:]:
        total = graph.apply("Add", total, graph.apply("Gather", values, leaves))
    return graph.apply("Squeeze", graph.apply("Div", total, np.float64(len(tables))), [0])
