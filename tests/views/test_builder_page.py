"""Whole jobs in the builder, as an analyst does them: in Chromium, in Firefox and in JupyterLab."""

import json
import os
import subprocess
import sys
import threading
import time

import nbformat
import numpy as np
import pandas as pd
import pytest
from marionette_driver.keys import Keys
from playwright.sync_api import expect

import treesmith
from tests.views.browsers import card, firefox, found
from tests.views.samples import passengers
from treesmith.builder.server import Server
from treesmith.builder.workbench import Workbench
from treesmith.fitting.arguments import Arguments
from treesmith.views.page import tree_page

MARKUP = "<b id=made>north"
expect.set_options(timeout=60_000)  # the first split may have to compile the search


def loans(seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "debt": random.uniform(0, 100, 600).round(2),
            "region": random.choice([MARKUP, "south", "west"], 600),
            "age": random.integers(20, 70, 600),
        }
    )
    is_bad = random.random(600) < 0.05 + 0.6 * (X.debt > 62) + 0.3 * (X.region == "west")
    return X, pd.Series(np.where(is_bad, "bad", "good"), name="outcome")


@pytest.fixture
def address(tmp_path):
    bench = Workbench(treesmith.CustomDecisionTreeClassifier(), Arguments(*loans(0)), tmp_path / "model.json")
    bench.hold_out(Arguments(*loans(1)))
    server = Server(bench)
    thread = threading.Thread(target=server.run)
    thread.start()
    yield server.address
    server.stop()
    thread.join()


def saved_rules(tmp_path):
    return treesmith.to_rules(treesmith.load(tmp_path / "model.json")).set_index("leaf")


def test_a_tree_is_built_by_mouse_saved_and_resumed(page, address, tmp_path):
    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    X, held_out = loans(0)[0], loans(1)[0]
    page.goto(address)
    expect(page.get_by_role("option", selected=True).filter(has_text="debt")).to_be_visible()
    page.get_by_label("Cut", exact=True).fill("60")
    press("Split")
    expect(card(page, 2).locator("td.train").first).to_have_text(str((X.debt <= 60).sum()))
    expect(card(page, 2).locator("td.heldOut").first).to_have_text(str((held_out.debt <= 60).sum()))

    card(page, 2).click()
    page.locator(".categories").get_by_text(MARKUP).click()
    expect(page.locator(".verdict")).to_contain_text("region")
    press("Split")
    card(page, 4).click()
    page.get_by_label("Answer", exact=True).select_option("bad")
    expect(card(page, 4)).to_contain_text("set by hand")
    press("Columns")
    page.get_by_label("total debt").check()
    page.get_by_label("split on age").uncheck()
    press("Close")
    expect(page.locator(".ranking")).not_to_contain_text("age")
    expect(card(page, 1).locator("td.train").last).to_have_text(f"{X.debt.sum():,.0f}")

    page.get_by_text("Leaf table").click()
    press("Sort by rows, train")
    rules = saved_rules(tmp_path)
    page.locator(".leaves tbody tr").first.click()
    expect(card(page, rules.rows.idxmax())).to_have_attribute("aria-current", "true")
    assert (list(rules.index), rules.answer[4]) == ([4, 5, 3], "bad")
    expect(page.locator("#made")).to_have_count(0)

    page.reload()
    expect(page.locator(".card")).to_have_count(5)
    press("Export")
    with page.expect_download() as download:
        press("Model (JSON)")
    download.value.save_as(tmp_path / "copy.json")
    assert list(treesmith.to_rules(treesmith.load(tmp_path / "copy.json")).rule) == list(rules.rule)
    press("Copy as Python")
    assert "60" in page.get_by_label("Python code").input_value()


def test_a_tree_is_built_by_keyboard_and_a_bad_cut_is_explained(page, address, tmp_path):
    page.goto(address)
    cut = page.get_by_label("Cut", exact=True)
    cut.press_sequentially("sixty")
    cut.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("must be a number")
    cut.fill("50")
    cut.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("50")
    page.get_by_role("slider").press("ArrowRight")
    threshold = cut.input_value()
    assert 50 < float(threshold) < 52
    page.keyboard.press("Enter")
    expect(card(page, 2)).to_contain_text(f"≤ {threshold}")
    for key in ("Escape", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".ranking :focus")).to_contain_text("region")
    page.keyboard.press("Enter")
    expect(page.locator(".card")).to_have_count(5)
    expect(page.locator(".ranking")).to_contain_text("in use")  # drawn anew, without the line that had focus
    page.keyboard.press("Control+z")
    expect(page.locator(".card")).to_have_count(3)
    assert list(saved_rules(tmp_path).index) == [2, 3]


def test_the_viewer_and_the_builder_work_in_firefox(address, tmp_path):
    (tmp_path / "tree.html").write_text(tree_page(passengers()), encoding="utf-8")
    with firefox(tmp_path) as driver:
        driver.navigate((tmp_path / "tree.html").as_uri())
        found(driver, ".stage").send_keys(Keys.TAB, Keys.TAB, Keys.ENTER)
        found(driver, ".card.stacked", "2 leaves")
        found(driver, "button", "Try a row").click()
        found(driver, "input").send_keys("3")
        found(driver, ".result", "Leaf 3")

        driver.navigate(address)
        chart = found(driver, ".node:not(.stale) .chart")
        drag = driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        drag.pointer_move(50, 0, origin=chart).pointer_down().pointer_move(-100, 0, origin=chart)
        drag.pointer_up().perform()
        threshold = found(driver, ".cut").get_property("value")
        assert 15 < float(threshold) < 35
        found(driver, ".primary", "Split").click()
        found(driver, ".card.leaf", f"> {threshold}").click()
        found(driver, "h2", "Leaf 3")
        found(driver, "button", "Grow").click()
        found(driver, ".card", "#12")
    assert {2, 12} <= set(saved_rules(tmp_path).index)


@pytest.fixture
def lab(tmp_path):
    """The address of a notebook in a JupyterLab that has no settings of the user's and fetches no news."""
    X, y = loans(0)
    X.assign(outcome=y).to_csv(tmp_path / "loans.csv", index=False)
    cells = [
        "import pandas as pd, treesmith as ts\nX = pd.read_csv('loans.csv')\ny = X.pop('outcome')\n"
        "builder = ts.Builder(ts.CustomDecisionTreeClassifier(), X, y)\nbuilder",
        "print('rule:', ts.to_rules(builder.model).rule.iloc[0])",
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel)
    nbformat.write(notebook, tmp_path / "job.ipynb")
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--LabApp.news_url=None"]
    options += [
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = os.environ | dict.fromkeys(folders, str(tmp_path / "jupyter"))
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment
    ) as server:
        try:
            while not list(tmp_path.glob("jupyter/jpserver-*-open.html")):
                assert server.poll() is None
                time.sleep(0.1)
            running = json.loads(next(tmp_path.glob("jupyter/jpserver-*.json")).read_text())
            yield f"{running['url']}lab/tree/job.ipynb?token={running['token']}"
        finally:
            server.terminate()


@pytest.mark.parametrize("page", [{"viewport": {"width": 1400, "height": 1200}}], indirect=True)
def test_the_widget_edits_the_model_in_jupyterlab(lab, page):
    page.goto(lab)
    expect(page.get_by_text("| Idle")).to_be_visible()
    page.locator(".jp-Cell .cm-content").first.press("Shift+Enter")
    page.get_by_label("Cut", exact=True).fill("60")
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("debt <= 60")
    page.get_by_role("button", name="Split", exact=True).press("Enter")
    card(page, 3).press("a")  # outside the widget, this key adds a cell
    card(page, 3).press("Enter")
    expect(page.locator(".node h2")).to_have_text("Leaf 3")
    expect(page.locator(".jp-Cell")).to_have_count(2)
    page.locator(".jp-Cell .cm-content").last.press("Control+Enter")
    expect(page.locator(".jp-OutputArea").last).to_contain_text("debt <= 60")


def test_a_leaf_that_is_not_drawn_is_edited_from_the_table(page, address, monkeypatch):
    monkeypatch.setattr("treesmith.views.page.MAX_PAGE_LEAVES", 2)
    page.goto(address)
    page.get_by_role("button", name="Grow", exact=True).click()
    page.get_by_text("Leaf table (4)").click()
    page.get_by_role("button", name="#5", exact=True).click()
    expect(page.locator(".node-head")).to_contain_text("Not drawn: it is below node 2")
    expect(card(page, 2)).to_have_attribute("aria-current", "true")
    page.get_by_label("Answer", exact=True).select_option("bad")
    expect(page.locator(".leaves tr[aria-current=true]")).to_contain_text("bad set by hand")
    expect(page.locator(".node:not(.stale)")).to_be_visible()
    page.get_by_role("button", name="Split", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("leaf 5 is dropped")
    expect(page.locator(".leaves tr.below")).to_have_count(2)
