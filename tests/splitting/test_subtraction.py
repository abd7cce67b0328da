import numpy as np
import pandas as pd
import pytest

from tests.trees import assert_same_trees
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, CustomRandomForestClassifier
from treesmith.metrics import Entropy, Uplift
from treesmith.search import greedy
from treesmith.splitting import splitter, workspace
from treesmith.splitting.columns import subtraction

N_ROWS = 6000


def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "flag": rng.random(N_ROWS) < 0.1,
            "few": np.where(rng.random(N_ROWS) < 0.1, np.nan, rng.integers(0, 7, N_ROWS)),
            "more": rng.integers(0, 300, N_ROWS),
            "all differ": rng.normal(size=N_ROWS),
            "few kinds": pd.Categorical(rng.choice(list("abcde"), N_ROWS)),
            "many kinds": pd.Categorical(rng.geometric(0.1, N_ROWS).astype(str)),
        }
    )
    signal = 2 * X["flag"] + X["few"].fillna(9) / 3 + X["more"] / 150 + X["many kinds"].cat.codes % 3
    return X, (signal + rng.normal(size=N_ROWS)).to_numpy(), rng.integers(0, 3, N_ROWS)


FITS = {
    "two classes": lambda X, y, draws: CustomDecisionTreeClassifier(None).fit(X, y > 3),
    "many classes": lambda X, y, draws: CustomDecisionTreeClassifier(7, Entropy).fit(X, y.round()),
    "whole weights": lambda X, y, draws: CustomDecisionTreeClassifier(9).fit(X, y > 3, sample_weight=draws),
    "best first": lambda X, y, draws: CustomDecisionTreeClassifier(None, max_leaf_nodes=30).fit(X, y > 3),
    "refined": lambda X, y, draws: CustomDecisionTreeClassifier(3, search="refine").fit(X, y > 3),
    "uplift": lambda X, y, draws: CustomDecisionTreeRegressor(4, Uplift(), random_state=0).fit(
        X, y > 3, draws
    ),
    "forest": lambda X, y, draws: CustomRandomForestClassifier(2, max_features=None, random_state=0).fit(
        X, y > 3
    ),
}


@pytest.mark.parametrize("most_sums", [subtraction.MAX_KEPT_SUMS, 5000])
@pytest.mark.parametrize("name", FITS)
def test_subtracting_histograms_does_not_change_the_tree(monkeypatch, name, most_sums):
    made = []

    def recording(*arguments):
        made.append(subtraction.new_kept_histograms(*arguments))
        return made[-1]

    monkeypatch.setattr(workspace, "new_kept_histograms", recording)
    monkeypatch.setattr(subtraction, "MAX_KEPT_SUMS", most_sums)
    for module in (splitter, greedy):  # so that threads share the features of large nodes
        monkeypatch.setattr(module, "MIN_SHARED_VALUES", 3000)
    subtracted = FITS[name](*table())
    assert any((kept.holders > 1).any() for kept in made)
    monkeypatch.setattr(subtraction, "MAX_KEPT_SUMS", 0)
    assert_same_trees(subtracted, FITS[name](*table()))
