import numpy as np
import pytest

from tests.several_targets import shops
from treesmith import CustomDecisionTreeRegressor
from treesmith.metrics import AbsoluteError

X, Y = shops()


@pytest.mark.parametrize("metric", [None, AbsoluteError])
def test_a_tree_of_several_targets_is_built_judged_and_exported(client, metric):
    ask = client(CustomDecisionTreeRegressor(metric=metric), X, Y, held_out=shops(seed=1))
    ask("split", node="1", split=ask("splits", node="1")[0]["split"])
    fitted = CustomDecisionTreeRegressor(1, metric).fit(X, Y)
    np.testing.assert_array_equal(ask.model.predict(X), fitted.predict(X))
    assert ask("column", node="1", feature=0)["meanName"] == "mean of sales"

    ask("answer", node="2", answer="1", error="3 numbers")
    state = ask("answer", node="2", answer="1, 2, 3")
    assert state["nodes"]["2"]["answer"] == "1, 2, 3"
    assert set(Y) <= set(state["summable"])
    assert state["result"]["model"] == pytest.approx(ask.model.evaluate(*shops(seed=1)).total)

    assert ask("export", format="sql")["text"].count("CASE") == 3
    namespace = {"X": X, "y": Y}
    exec(ask("export", format="python")["text"], namespace)
    np.testing.assert_array_equal(namespace["model"].predict(X), ask.model.predict(X))
