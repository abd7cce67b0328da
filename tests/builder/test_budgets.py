"""Under a budget, a gain is what the tree then earns, and a branch grows as well as in `fit`."""

import numpy as np
import pytest

from treesmith import CustomDecisionTreeClassifier as Classifier
from treesmith import metrics
from treesmith.editing import budget_cuts

AGE, OWNER = 1, 4


def budgeted(budget=0.1, **settings):
    return Classifier(metric=metrics.Cost(fp=1, fn=6), budget=budget, **settings)


def total_cost(state):
    return state["result"]["model"] * state["result"]["rows"]


@pytest.mark.parametrize("budget", [0.1, 0.3])
def test_each_offered_split_earns_its_gain(budget, client, loans):
    ask = client(budgeted(budget), *loans[:2])
    for node in ("1", "2", "3"):
        before, offers = ask("state"), ask("splits", node=node)
        assert node != "1" or offers[0]["gain"] > 0
        for offer in offers:
            saved = total_cost(before) - total_cost(ask("split", node=node, split=offer["split"]))
            # The leaves' answers are chosen to within a hundredth of the best.
            assert offer["gain"] * before["nodes"][node]["train"][0] == pytest.approx(saved, abs=0.01 * 800)
            ask("undo")
        ask("split", node=node, split=offers[0]["split"])


@pytest.mark.parametrize("estimator", [budgeted(), Classifier(metric=metrics.Capture(budget=0.1))])
def test_the_offered_cut_is_the_best_that_fits(estimator, client, loans):
    X, bad, _ = loans
    ask = client(estimator, X, bad)
    [offer] = [offer for offer in ask("splits", node="1") if offer["feature"] == AGE]
    leads = np.where(bad, 6, -1) if estimator.budget else bad
    sides = [side for cut in range(18, 80) for side in (X["age"] <= cut, X["age"] > cut)]
    best = max(leads[side].sum() for side in sides if side.mean() <= 0.1)
    assert offer["gain"] == pytest.approx(best / len(X))
    assert max(ask("column", node="1", feature=AGE)["cuts"]["gain"]) == pytest.approx(offer["gain"])


@pytest.mark.parametrize("budget", [0.05, 0.2, 0.5])
def test_skipping_blocks_of_cuts_loses_no_gain(budget, loans, monkeypatch):
    X, bad, _ = loans
    weights = np.random.default_rng(0).uniform(0.1, 3, len(X))
    model = budgeted(budget, max_depth=2).fit(X, bad, sample_weight=weights)

    def deltas(node, cuts_per_block):
        monkeypatch.setattr(budget_cuts, "CUTS_PER_BLOCK", cuts_per_block)
        return model.alternative_splits(node, X, bad, sample_weight=weights)["delta"].tolist()

    for node in (1, 2, 3):
        assert deltas(node, 1) == deltas(node, 16) == deltas(node, len(X))


def test_a_column_of_one_value_has_no_cut(client, loans):
    ask = client(budgeted(), loans[0].assign(age=40), loans[1])
    ask("split", node="1", split={"feature": AGE}, error="No cut")


def test_a_branch_does_as_well_as_fit_with_the_budget_that_is_left(client, loans):
    X, bad, _ = loans
    ask, owns = client(budgeted(), X, bad), X["owner"]
    ask("split", node="1", split={"feature": OWNER, "categories": [0]})
    ask("answer", node="2", answer="0")
    grown = ask("grow", node="3", levels=2)
    alone = budgeted(0.1 / owns.mean(), max_depth=2).fit(X[owns], bad[owns])
    assert grown["nodes"]["3"]["train"][-1] <= -alone.score(X[owns], bad[owns]) * (1 + 1e-9)
    assert grown["budget"][0]["train"] <= 0.1
