"""Files pass to and from the real obliquetree package, whose loader can crash and so runs in a subprocess."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.formats.samples import document, every_kind_of_split, scores_of, shares_of, split, with_arrays
from tests.random_trees import random_model, random_rows
from treesmith.data.schema import Column
from treesmith.formats.json.document import from_document
from treesmith.formats.model_files import read_model, write_json

pytest.importorskip("obliquetree")

PREDICT = """
import pathlib, numpy as np
from obliquetree.utils import load_tree
for path in pathlib.Path().glob("*.json"):
    model = load_tree(str(path))
    predict = getattr(model, "predict_proba", model.predict)
    np.save(path.stem + ".answers.npy", predict(np.load(path.stem + ".npy")))
"""
FIT = """
import numpy as np
from obliquetree import Classifier, Regressor
from obliquetree.utils import export_tree
rng = np.random.default_rng(0)
for seed, (n_classes, slanted) in enumerate((n, s) for n in (0, 2, 4) for s in (False, True)):
    X = rng.normal(size=(400, 4))
    X[:, 3] = rng.integers(0, 6, 400)
    y = X[:, 0] - X[:, 1] + (X[:, 3] % 2) + rng.normal(size=400) / 3
    if not slanted:
        X[:, :3][rng.random((400, 3)) < 0.2] = np.nan
    kind = Classifier if n_classes else Regressor
    model = kind(use_oblique=slanted, categories=[3], max_depth=7, random_state=seed)
    model.fit(X, np.digitize(y, [0, 1, 2][: n_classes - 1]) if n_classes else y)
    export_tree(model, f"{seed}.json")
    np.save(f"{seed}.npy", X)
    np.save(f"{seed}.answers.npy", getattr(model, "predict_proba", model.predict)(X))
"""


def assert_we_agree(folder, program, n_files):
    subprocess.run([sys.executable, "-c", program], cwd=folder, check=True)
    paths = list(folder.glob("*.json"))
    assert len(paths) == n_files
    for path in paths:
        model, rows = read_model(path), np.load(path.with_suffix(".npy"))
        ours = scores_of(model, rows)[:, 0] if model.schema.classes is None else shares_of(model, rows)
        np.testing.assert_allclose(ours, np.load(path.with_suffix(".answers.npy")), rtol=0, atol=2e-16)


def test_trees_that_obliquetree_fitted_give_its_answers_here(tmp_path):
    assert_we_agree(tmp_path, FIT, 6)


def test_our_files_give_our_answers_in_obliquetree(tmp_path):
    columns = (Column("a"), Column("b"), Column("select"), Column("size", "category", (-3, 1, 2, 10)))
    for seed in range(30):
        model = random_model(seed, forest=False, columns=columns)
        rows = random_rows(model, seed=seed).astype(float)
        write_json(model, tmp_path / f"{seed}.json")
        np.save(tmp_path / f"{seed}.npy", rows[rows["size"] != 99].to_numpy())  # unseen categories differ

    odd_values = [-2, -1.5, -1, -0.0, 0.5, 1, 1.5, 3, 3.0000001, 70_000, 2**32 + 1, 1e300, np.nan]
    odd_rows = np.random.default_rng(0).choice(odd_values, (500, 5))
    (tmp_path / "example.json").write_text(json.dumps(every_kind_of_split()))
    (tmp_path / "codes.json").write_text(json.dumps(document(split(category_left=[70_000, -1, 0, 3, 3]))))
    empty = {"term_start": np.zeros(4, np.int64), "terms": np.zeros(0, np.int32), "term_weights": np.zeros(0)}
    write_json(
        with_arrays(from_document(document(split(category_left=[1]))), **empty), tmp_path / "none.json"
    )
    for name in ("example", "codes", "none"):
        np.save(tmp_path / f"{name}.npy", odd_rows)
    assert_we_agree(tmp_path, PREDICT, 33)
