import os
import pickle
import threading

import pytest

from tests.formats.samples import archive_of, assert_same_model
from tests.random_trees import random_model
from treesmith.formats.model_files import read_model, write_model

TREE = random_model(0, forest=False)


@pytest.mark.parametrize(
    ("name", "start"), [("m", b"PK"), ("m.npz", b"PK"), ("m.v2", b"PK"), ("m.JSON", b"{")]
)
def test_exactly_the_given_path_is_written_and_opens_under_any_name(tmp_path, name, start):
    write_model(TREE, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert (tmp_path / name).read_bytes().startswith(start)
    assert_same_model(read_model((tmp_path / name).rename(tmp_path / "other.txt")), TREE)


def test_a_refused_model_leaves_the_old_file_whole(tmp_path):
    write_model(TREE, tmp_path / "m.json")
    with pytest.raises(ValueError, match="this is a forest"):
        write_model(random_model(0, forest=True), tmp_path / "m.json")
    assert_same_model(read_model(tmp_path / "m.json"), TREE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "the file is empty"), (b"a,b\n1,2\n", "not valid JSON"), (pickle.dumps([1]), "is a pickle")],
    ids=["empty", "csv", "pickle"],
)
def test_a_file_of_another_kind_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "model.bin").write_bytes(content)
    with pytest.raises(ValueError, match=rf"{cause}.*model\.bin"):
        read_model(tmp_path / "model.bin")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_an_archive_is_read_from_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[archive_of(TREE)], daemon=True).start()
    assert_same_model(read_model(tmp_path / "pipe"), TREE)
