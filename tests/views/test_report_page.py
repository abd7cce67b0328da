"""The report's page, for each kind of model and in real browsers."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treesmith
from tests.payoff_cases import LOAN_COST, OwnProfit, gains, loans
from tests.views.browsers import firefox
from treesmith import CustomDecisionTreeClassifier as Tree
from treesmith import CustomDecisionTreeRegressor as Regressor
from treesmith import CustomRandomForestClassifier as Forest
from treesmith import CustomRandomForestRegressor as RegressionForest
from treesmith import Leaf, Split, build_tree, metrics

OLD, NEW = loans(800), loans(600, 1)
ATTACK = '</style></title><img src=x onerror="alert(1)">&amp;'


def labelled(X, y, stakes):
    return X, y


def amounts(X, y, stakes):
    return X, stakes.loss * (1 + y)


def treated(X, y, stakes):
    return X, y, np.arange(len(y)) % 2


def priced(X, y, stakes):
    return X, None, pd.DataFrame({"grant": -gains(y, stakes), "refer": -0.1, "refuse": 0.0})


CASES = {
    "cost": (Tree(3, LOAN_COST, budget=0.1), lambda *rows: rows, ["Approval rate", "of a budget of 10%"]),
    "own": (Tree(2, OwnProfit), lambda X, y, s: (X, y, gains(y, s)), ["OwnProfit per row", "Calibration"]),
    "weighted": (Tree(2), lambda X, y, s: (X, y, None, s.margin), ["is weighted", "Lift"]),
    "balanced": (Tree(2, class_weight="balanced"), labelled, ["not meant to match"]),
    "deep": (Tree(None), lambda X, y, s: (X, np.arange(len(y)) % 3), ["largest of", "leaves are listed"]),
    "one leaf": (Tree(0), labelled, ["A tree of 1 leaf", "no importances"]),
    "actions": (Tree(2, metrics.Profit), priced, ["refer", "Profit per row"]),
    "forest": (Forest(3, 3), labelled, ["no picture", "ROC curve"]),
    "mean": (Regressor(2, oblique_features=2), amounts, ["Mean squared error", "mean of"]),
    "poisson": (Regressor(2, metrics.Poisson), amounts, ["Poisson estimate"]),
    "sharpe": (Regressor(1, metrics.Sharpe), lambda X, y, s: (X, gains(y, s)), ["bootstrap"]),
    "information": (Tree(2, metrics.InformationValue), labelled, ["the same probabilities"]),
    "uplift": (Regressor(1, metrics.Uplift()), treated, ["Qini curve"]),
    "uplift forest": (RegressionForest(4, 2, metrics.Uplift()), treated, ["Qini curve"]),
    "policy": (Tree(1, metrics.Policy(costs=0.01)), treated, ["net effect of 1"]),
}


def text_of(page):
    return re.sub("<style>.*</style>|<[^>]*>", "", page, flags=re.DOTALL)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_model_has_its_sections_with_and_without_the_training_rows(case):
    model, arguments, expected = CASES[case]
    model.fit(*arguments(*OLD))
    for training in (None, arguments(*OLD)):
        page = model.evaluate(*arguments(*NEW), training=training).to_html()
        assert [words for words in expected if words not in text_of(page)] == []
        assert ("cannot be shown" in page) == (training is None)
        assert not re.search(r"(?<![a-z])(nan|inf|None)\b", page)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_tree_that_has_seen_no_rows_says_what_it_lacks_until_it_is_given_them():
    model = build_tree(Split("debt", 0.5, Leaf(0), Leaf(1)))
    bare = text_of(model.evaluate(*NEW[:2]).to_html())
    assert "2 could not be compared with training" in bare
    assert "no importances" in bare
    assert "2 did as in training" in text_of(model.evaluate(*NEW[:2], training=loans(900, 1)[:2]).to_html())


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_page_warns_of_rows_that_cannot_judge_the_model():
    model = Tree(3, OwnProfit).fit(*OLD[:2], gains(*OLD[1:]))
    loaded = treesmith.load_tree(treesmith.export_tree(model))
    assert "set_params(metric=OwnProfit)" in loaded.evaluate(*NEW[:2]).to_html()
    assert "seem to be the training rows" in loaded.evaluate(*OLD[:2]).to_html()
    assert "need rows of both classes" in loaded.evaluate(NEW[0][:1], NEW[1][:1]).to_html()


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    report, file = Tree(1).fit(*OLD[:2]).evaluate(*NEW[:2]), tmp_path / "report.html"
    report.save(file)
    old = file.read_bytes()

    def fill_disk(path, text, encoding):
        path.write_bytes(b"<!doc")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_disk)
    with pytest.raises(OSError, match="No space"):
        report.save(file)
    with pytest.raises(ValueError, match=r"ends in \.html"):
        report.save(tmp_path / "report.pdf")
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], old)


@pytest.mark.parametrize("page", [{"viewport": {"width": 360, "height": 700}}], indirect=True)
def test_names_stay_text_and_fit_a_phone(visit):
    def renamed(X, y, stakes):
        X = X.assign(region=X.region + ATTACK).rename(columns={"debt": ATTACK, "income": "x" * 90})
        return X, pd.Series(np.array(["ok", ATTACK])[y], name=ATTACK)

    model = Tree(4).fit(*renamed(*OLD))
    page = visit(model.evaluate(*renamed(*NEW), training=renamed(*OLD)).to_html(ATTACK + "\udc80"))
    assert page.title().startswith(ATTACK)
    assert page.locator("img, script").count() == 0
    assert ATTACK in page.locator(".tree").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_keyboard_leads_from_the_tree_to_a_marked_leaf_and_paper_cuts_nothing_off(visit):
    model, (X, y, stakes) = Tree(2, LOAN_COST).fit(*OLD), NEW
    page = visit(model.evaluate(X, 1 - y, stakes).to_html())
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.locator(".card:has(.flag) a:focus").count():
            break
    page.keyboard.press("Enter")
    assert "Did not hold up" in page.locator(":target").inner_text()
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins
    assert page.evaluate("Math.max(...[...document.all].map(it => it.getBoundingClientRect().right))") <= 688


def test_firefox_lays_the_tree_out_from_left_to_right_within_the_page(tmp_path):
    Tree(2).fit(*OLD[:2]).evaluate(*NEW[:2]).save(file := tmp_path / "report.html")
    with firefox(tmp_path) as driver:
        driver.navigate(file.as_uri())
        root, split, leaf, *_ = (card.rect for card in driver.find_elements("css selector", ".card"))
    assert split["x"] + split["width"] < leaf["x"]
    assert leaf["x"] + leaf["width"] == pytest.approx(root["x"] + root["width"], abs=1)
