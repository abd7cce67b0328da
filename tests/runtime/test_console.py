import io

import pandas as pd
import pytest

from treesmith import CustomDecisionTreeClassifier


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("utf-8", ["Δ Gini", "Größe", "是"]),
        ("cp1252", ["Delta Gini", "Größe", r"\u662f"]),
        ("ascii", ["Delta Gini", r"Gr\xf6\xdfe", r"\u662f"]),
    ],
)
def test_a_tree_prints_in_any_encoding(monkeypatch, encoding, words):
    model = CustomDecisionTreeClassifier().fit(
        pd.DataFrame({"Größe": ["是", "是", "否"]}), ["是", "是", "否"]
    )
    output = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr("sys.stdout", output)
    model.print_tree()
    printed = output.buffer.getvalue().decode(encoding)
    assert all(word in printed for word in words)
