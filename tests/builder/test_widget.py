"""The widget's side in Python."""

import pytest
from sklearn.base import clone

from treesmith import Builder, CustomDecisionTreeClassifier, CustomRandomForestClassifier


def test_messages_edit_the_model(loans, later):
    builder = Builder(CustomDecisionTreeClassifier(), *loans[:2], validation=later[:2], totals=["amount"])
    sent, before = [], builder.model
    builder.send = sent.append
    builder._handle_custom_msg({"id": 4, "request": {"op": "grow", "node": "1", "levels": 2}}, [])
    assert sent[0]["id"] == 4
    assert sent[0]["reply"]["state"]["figures"][-1]["name"] == "total amount"
    assert before.get_n_leaves() == 1
    assert builder.model.get_node() == clone(before).set_params(max_depth=2).fit(*loans[:2]).get_node()


def test_a_forest_is_refused(loans):
    with pytest.raises(TypeError, match="one treesmith tree"):
        Builder(CustomRandomForestClassifier(), *loans[:2])
