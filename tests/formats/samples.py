"""Trees and comparisons that the tests of the file formats share."""

import dataclasses
import io

import numpy as np

from tests.random_trees import random_rows
from treesmith.data.encode import encode
from treesmith.formats.archive import read_archive, write_archive
from treesmith.formats.json.document import from_document, to_document
from treesmith.formats.json.text import parse, serialise
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import Structure, Tree


def leaf(value=0.5, **keys):
    return {"is_leaf": True, "value": value, **keys}


def split(left=None, right=None, feature_idx=0, **keys):
    rule = keys if "category_left" in keys else {"threshold": 0.5, **keys}
    children = {"left": left or leaf(0.25), "right": right or leaf(0.75)}
    return {"is_leaf": False, "is_oblique": False, "feature_idx": feature_idx, **rule, **children}


def oblique(left=None, right=None, **keys):
    rule = {"features": [0, 1], "weights": [-1.0, 0.5], "threshold": 0.0, **keys}
    return {"is_leaf": False, "is_oblique": True, **rule, "left": left or leaf(), "right": right or leaf()}


def document(tree, **params):
    return {"params": {"task": False, "n_classes": 2, "n_features": 5, **params}, "tree": tree}


def every_kind_of_split():
    """The worked example of obliquetree's format."""
    by_category = split(leaf(0.9), leaf(0.3), 2, category_left=[1, 3, 5], missing_go_left=True)
    return document(oblique(by_category, split(leaf(0.7), leaf(0.1), 4, missing_go_left=False)))


def chain(depth):
    tree = leaf()
    for level in range(depth):
        tree = split(leaf(level / depth), tree, threshold=-float(level))
    return document(tree)


def through_json(model):
    return from_document(parse(serialise(to_document(model), indent=2)))


def archive_of(model):
    file = io.BytesIO()
    write_archive(model, file)
    return file.getvalue()


def through_archive(model):
    return read_archive(io.BytesIO(archive_of(model)))


def with_arrays(model, **arrays):
    """The model with some arrays of its last tree replaced."""
    last = model.trees[-1]
    structure = Structure(**{name: arrays.pop(name, array) for name, array in last.routing.items()})
    changed = Tree.of(structure, **last.statistics | arrays)
    return dataclasses.replace(model, trees=(*model.trees[:-1], changed))


def shares_of(model, rows):
    return Predictor(model.trees).shares(encode(rows, model.schema))


def scores_of(model, rows):
    return Predictor(model.trees).scores(encode(rows, model.schema))


def assert_walks_end_at_leaves(model):
    rows = np.random.default_rng(0).integers(-1, 6, (20, len(model.schema.columns))).astype(float)
    rows[::3] = np.nan
    for tree, leaves in zip(model.trees, Predictor(model.trees).leaves(rows).T, strict=True):
        assert (tree.left[leaves] == -1).all()


def assert_same_model(found, expected):
    # repr tells 1 from 1.0 and True, and finds NaN equal to itself.
    for name in ("is_forest", "metric_name", "score_names", "settings"):
        assert repr(getattr(found, name)) == repr(getattr(expected, name))
    for name in ("columns", "classes", "target"):
        assert repr(getattr(found.schema, name)) == repr(getattr(expected.schema, name))
    for tree, original in zip(found.trees, expected.trees, strict=True):
        for field in dataclasses.fields(Tree):
            arrays = getattr(tree, field.name), getattr(original, field.name)
            np.testing.assert_array_equal(*arrays, strict=True, err_msg=field.name)


def assert_same_predictions(found, expected):
    rows = random_rows(expected)
    assert shares_of(found, rows).tobytes() == shares_of(expected, rows).tobytes()
    assert scores_of(found, rows).tobytes() == scores_of(expected, rows).tobytes()
