import io
from dataclasses import dataclass, replace

import numpy as np
import pytest

from tests.random_trees import random_model, random_rows
from treesmith.data.encode import encode
from treesmith.editing.to_nodes import node_of
from treesmith.formats.archive import write_archive
from treesmith.formats.json.document import to_document
from treesmith.formats.json.splits import SplitKeys
from treesmith.formats.onnx.writer import build_onnx
from treesmith.formats.shap.writer import build_shap
from treesmith.formats.sql.writer import write_sql
from treesmith.formats.validation import validate_model
from treesmith.tree.builder import structure_from_splits
from treesmith.tree.inspect import importances
from treesmith.tree.monotone import split_directions
from treesmith.tree.splits import (
    SPLIT_RULES,
    AxisCut,
    CategorySet,
    ObliqueCut,
    oblique_sum,
    orders_its_sides,
    split_at,
    summed_features,
)
from treesmith.tree.tiles.nodes import pack_nodes
from treesmith.tree.tree import ALL_VALUES, AXIS
from treesmith.views.cards import CardOptions
from treesmith.views.page import tree_page
from treesmith.views.picture import draw_tree
from treesmith.views.rules import rule_columns
from treesmith.views.text import tree_lines

NEW_KIND = 9


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("seed", range(12))
def test_the_records_send_each_row_to_the_leaf_that_prediction_finds(seed, dtype):
    model = random_model(seed, forest=False)
    tree, X = model.trees[0], encode(random_rows(model, seed=seed), model.schema).astype(dtype)
    reached = np.zeros(len(X), int)
    for node in np.flatnonzero(tree.left >= 0):
        rows = np.flatnonzero(reached == node)
        reached[rows] = tree.left[node] + ~split_at(tree, node).goes_left(X[rows])
    assert np.array_equal(reached, model.predictor.leaves(X)[:, 0])


def test_a_sum_is_added_from_its_first_term_on():
    X = np.array([[1e16, 1.0, -1e16]])
    assert oblique_sum(X, [0, 1, 2], [1, 1, 1]).tolist() == [0]
    assert oblique_sum(X, [0, 2, 1], [1, 1, 1]).tolist() == [1]


def test_only_a_cut_of_one_feature_orders_its_sides_and_only_a_sum_has_terms_that_are_features():
    splits = [AxisCut(0, 1.5), CategorySet(1, (0, 1)), AxisCut(0, ALL_VALUES), CategorySet(1, (0, 2))]
    splits += [CategorySet(1, ()), ObliqueCut((2, 0), (1.0, 3.0), 0.0), None]
    structure = structure_from_splits([0] * len(splits), splits)
    assert np.flatnonzero(orders_its_sides(structure)).tolist() == [0, 1]
    assert [part.tolist() for part in summed_features(structure)] == [[5, 5], [2, 0]]


# These have a table of their own, which a new kind of split must be added to.
WITH_A_TABLE = {
    "prediction": lambda model: model.predictor,
    "tiles": lambda model: pack_nodes(model.trees[0], np.zeros(1, np.int64)),
    "validation": validate_model,
    "archive": lambda model: write_archive(model, io.BytesIO()),
    "json": to_document,
    "json keys": lambda model: SplitKeys(model.schema).write(model.trees[0], 0),
    "sql": lambda model: write_sql(model, "duckdb", "leaf", None, {}),
    "onnx": build_onnx,
    "shap": lambda model: build_shap(model, None),
    "nodes": lambda model: node_of(model, 1),
}
# These ask the split's record.
BY_THE_RECORD = {
    "text": lambda model: list(tree_lines(model)),
    "rules": rule_columns,
    "page": tree_page,
    "picture": lambda model: draw_tree(model, 0, CardOptions()),
    "importances": lambda model: importances(model.trees, len(model.schema.columns)),
    "used columns": lambda model: model.input_schema,
    "monotone": lambda model: split_directions(model.trees[0], np.ones(len(model.schema.columns))),
}


@pytest.fixture
def with_a_new_kind():
    model = random_model(0, forest=False, depth=2, kinds=(AXIS,))
    kind = model.trees[0].kind.copy()
    kind[0] = NEW_KIND
    return replace(model, trees=(replace(model.trees[0], kind=kind),))


@pytest.mark.parametrize("name", WITH_A_TABLE | BY_THE_RECORD)
def test_an_unknown_kind_of_split_is_an_error_everywhere(name, with_a_new_kind):
    with pytest.raises(ValueError, match=r"kind.* unknown"):
        (WITH_A_TABLE | BY_THE_RECORD)[name](with_a_new_kind)


def test_a_record_serves_the_views_but_prediction_and_each_export_must_be_taught(
    with_a_new_kind, monkeypatch
):
    @dataclass(frozen=True)
    class NewCut(AxisCut):
        kind = NEW_KIND

    monkeypatch.setitem(SPLIT_RULES, NEW_KIND, NewCut)
    for use in BY_THE_RECORD.values():
        use(with_a_new_kind)
    for use in WITH_A_TABLE.values():
        with pytest.raises(ValueError, match=r"kind.* unknown"):
            use(with_a_new_kind)
