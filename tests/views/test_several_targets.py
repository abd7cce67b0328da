import numpy as np
import pandas as pd
import pytest

from tests.several_targets import shops
from treesmith import CustomDecisionTreeRegressor, to_rules, visualize_tree

X, Y = shops()


def test_each_line_of_text_has_each_targets_mean(capsys):
    y = pd.DataFrame({"a": [1, 3], "b": [10, 30]})
    CustomDecisionTreeRegressor().fit([[0], [1]], y).print_tree(show_metric=False, show_delta=False)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split("rows = ")[1] for line in lines] == [
        "2 | a = 2 | b = 20",
        "1 | a = 1 | b = 10",
        "1 | a = 3 | b = 30",
    ]


@pytest.mark.parametrize(("y", "names"), [(Y, list(Y)), (Y.to_numpy(), ["target 0", "target 1", "target 2"])])
def test_rules_and_pictures_name_the_targets(y, names, tmp_path):
    model = CustomDecisionTreeRegressor(2).fit(X, y)
    rules = to_rules(model).set_index("apply_index")
    answers = rules.loc[model.apply(X), [f"answer_{name}" for name in names]]
    np.testing.assert_array_equal(answers, model.predict(X))
    for path in (tmp_path / "tree.svg", tmp_path / "tree.html"):
        visualize_tree(model, save_path=path)
        assert f"{names[2]}: {answers.iloc[0, 2]:.4g}" in path.read_text("utf-8")
