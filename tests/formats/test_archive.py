import io
import json
import random
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from tests.formats.samples import (
    archive_of,
    assert_same_model,
    assert_walks_end_at_leaves,
    document,
    through_archive,
)
from tests.random_trees import random_model
from treesmith.formats import archive
from treesmith.formats.json.document import from_document

MODEL = random_model(3, forest=True, depth=3)
SAVED = archive_of(MODEL)
with zipfile.ZipFile(io.BytesIO(SAVED)) as saved:
    MEMBERS = {name: saved.read(name) for name in saved.namelist()}


def read(data):
    return archive.read_archive(io.BytesIO(data))


def repacked(changes, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as packed:
        for name, content in (MEMBERS | changes).items():
            if content is not None:
                packed.writestr(name, content)
    return file.getvalue()


def header_with(**changes):
    return {"header.json": json.dumps(json.loads(MEMBERS["header.json"]) | changes)}


def array_file(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_numpy_opens_the_file_without_pickle():
    with np.load(io.BytesIO(SAVED), allow_pickle=False) as arrays:
        np.testing.assert_array_equal(arrays["left"], np.concatenate([tree.left for tree in MODEL.trees]))


def test_saving_what_was_loaded_gives_the_same_bytes():
    assert archive_of(read(SAVED)) == SAVED


def test_a_file_cut_anywhere_is_refused():
    for length in range(2, len(SAVED), 7):
        with pytest.raises(ValueError, match="cut short or damaged"):
            read(SAVED[:length])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            header_with(version=4, novelty=1),
            "version is 4, and this treesmith reads up to version 3; upgrade",
        ),
        (header_with(tree_sizes=[2**31 - 1] * 1000), "kind.npy is not an array of uint8 with shape"),
        (header_with(tree_sizes=[-1]), r"tree_sizes\[0\] is -1"),
        ({"header.json": None}, "not a model that treesmith saved"),
        ({"header.json": "[]"}, "not a model that treesmith saved"),
        ({"left.npy": None}, "it has no left.npy"),
        ({"left.npy": array_file(np.array([print], object))}, "left.npy is not an array of int32"),
        ({"left.npy": MEMBERS["left.npy"][:-4]}, "left.npy is not an array of int32"),
        (
            {"left.npy": array_file(np.zeros(sum(t.n_nodes for t in MODEL.trees), np.int32))},
            "tree 0, node at",
        ),
    ],
)
def test_a_file_that_lies_is_refused_with_the_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        read(repacked(changes))


def test_a_decompression_bomb_is_refused_before_it_is_unpacked():
    bomb = repacked({"header.json": bytes(2**27)}, zipfile.ZIP_DEFLATED)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="limit of 300 times its size"):
            read(bomb)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
    with pytest.raises(ValueError, match="other than deflate"):
        read(repacked({}, zipfile.ZIP_BZIP2))


def test_a_real_model_that_is_nearly_all_zeros_is_not_taken_for_a_bomb(monkeypatch):
    monkeypatch.setattr(archive, "ALWAYS_UNPACKED_BYTES", 0)
    model = from_document(document({"is_leaf": True, "label": 0}, n_classes=2000))
    model = replace(model, trees=model.trees * 1000, is_forest=True)
    assert len(through_archive(model).trees) == 1000


def test_a_flipped_byte_is_refused_or_changes_nothing():
    rng, n_refused = random.Random(0), 0
    for _ in range(1000):
        data = bytearray(SAVED)
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        try:
            model = read(data)
        except ValueError as refusal:
            assert type(refusal) is ValueError
            n_refused += 1
        else:
            assert_same_model(model, MODEL)
    assert n_refused > 500


@pytest.mark.filterwarnings("ignore:.*(array|invalid|dtype|Data type)")
def test_a_changed_member_with_a_good_checksum_is_refused_or_else_is_sound():
    rng, n_loaded = random.Random(0), 0
    for _ in range(1000):
        name = rng.choice(list(MEMBERS))
        content = bytearray(MEMBERS[name])
        content[rng.randrange(len(content))] = rng.choice([0, 1, 2, 3, 49, 127, 255, rng.randrange(256)])
        try:
            model = read(repacked({name: bytes(content)}))
        except ValueError:
            continue
        n_loaded += 1
        assert_walks_end_at_leaves(model)
    assert 100 < n_loaded < 900
