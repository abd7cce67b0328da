"""Estimators to and from files."""

import os
from typing import Any

from treesmith.estimators.base import TreeEstimator
from treesmith.estimators.restore import as_estimator, model_of
from treesmith.formats.json.document import from_document, to_document
from treesmith.formats.model_files import read_model, write_json, write_model
from treesmith.runtime.files import FilePath


def load_tree(tree_data: FilePath | dict[str, Any]) -> Any:
    """Make a fitted estimator from a JSON tree, given as a path or a dict.

    The tree may come from `export_tree`, from the obliquetree package or from a text editor. Anything wrong
    with it raises a ValueError that gives the place and the cause. A file from `save` opens too.
    """
    if not isinstance(tree_data, str | os.PathLike):
        return as_estimator(from_document(tree_data))
    if isinstance(tree_data, str) and tree_data.lstrip().startswith("{") and not os.path.exists(tree_data):
        raise ValueError("load_tree takes a path or a dict; for JSON text, use load_tree(json.loads(text)).")
    return load(tree_data)


def export_tree(model: TreeEstimator, out_file: FilePath | None = None) -> dict[str, Any]:
    """Return a fitted tree in the JSON tree format, and write it to `out_file` if that is given."""
    if out_file is None:
        return to_document(model_of(model))
    return write_json(model_of(model), out_file)


def save(model: TreeEstimator, path: FilePath) -> None:
    """Store a fitted tree or forest at exactly `path`, compactly and with no pickle.

    A path that ends in .json gets the JSON tree format instead, as from `export_tree`.
    """
    write_model(model_of(model), path)


def load(path: FilePath) -> Any:
    """Make a fitted estimator from a file that `save` or `export_tree` wrote. No code in it is run."""
    return as_estimator(read_model(path))
