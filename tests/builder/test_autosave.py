"""Work is never lost, and no other file is replaced unasked."""

import pytest

import treesmith
from treesmith import CustomDecisionTreeClassifier as Classifier

CUT = {"feature": 1, "threshold": 30}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def test_each_edit_is_saved_and_the_same_job_resumes(client, loans, path):
    ask = client(Classifier(), *loans[:2], path=path)
    assert not path.exists()
    ask("split", node="1", split=CUT)
    ask("lock", node="1")
    ask("exclude", features=[0])
    before = ask("summaries", summaries=[{"column": "amount", "how": "sum"}])
    assert treesmith.load(path).get_node() == ask.model.get_node()
    again = client(Classifier(), *loans[:2], path=path)
    after = again("state")
    assert "Resumed" in after["notice"]
    assert "unlock node 1 and collapse node 1" in after["notice"]
    assert all(after[key] == before[key] for key in ("nodes", "columns", "summaries", "saved"))
    assert again("split", node="2", split={"feature": 2})["saved"]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("is_other_job", [False, True])
def test_another_file_is_replaced_only_when_asked(is_other_job, client, loans, later, path):
    if is_other_job:
        client(Classifier(), *later[:2], path=path)("grow", node="1")
    else:
        path.write_text("notes")
    content = path.read_bytes()
    assert not client(Classifier(), *loans[:2], path=path)("split", node="1", split=CUT)["saved"]
    ask = client(Classifier(), *loans[:2], path=path)
    assert ask("lock", node="2")["nodes"]["1"]["split"]["threshold"] == 30
    assert "Replace it?" in ask("save")
    assert path.read_bytes() == content
    assert ask("save", overwrite=True)["saved"]
    assert treesmith.load(path).get_node().threshold == 30
    assert list(path.parent.iterdir()) == [path]


def test_a_file_that_changes_meanwhile_is_left_alone(client, loans, path):
    ask = client(Classifier(), *loans[:2], path=path)
    ask("split", node="1", split=CUT)
    path.write_text("changed")
    assert not ask("grow", node="2")["saved"]
    assert path.read_text() == "changed"


def test_two_runs_on_one_file_both_keep_their_work(client, loans, path):
    first, second = (client(Classifier(), *loans[:2], path=path) for _ in range(2))
    first("split", node="1", split=CUT)
    second("grow", node="1")
    first("grow", node="2")
    assert sorted(treesmith.load(file).get_n_leaves() for file in path.parent.iterdir()) == [2, 3]


def test_an_edit_that_cannot_be_saved_stands_with_a_warning(client, loans, tmp_path):
    ask = client(Classifier(), *loans[:2], path=tmp_path / "absent" / "model.json")
    assert len(ask("split", node="1", split=CUT)["nodes"]) == 3
    assert "not saved" in ask.reply["warnings"][0]
