from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.random_trees import random_model, random_rows
from tests.views.browsers import card
from tests.views.samples import (
    always_yes,
    among,
    balanced,
    chain,
    cut,
    leaves_of,
    model_from,
    passengers,
    uplift,
    with_arrays,
    without_figures,
)
from treesmith.data.schema import Column
from treesmith.tree.shape import numbers
from treesmith.views.cards import CardOptions
from treesmith.views.page import notebook_page, tree_page

# Fills the fields and reads the result for many rows in one call, which a round trip per field would slow.
TYPE_ROWS = """rows => rows.map(row => {
    const root = document.getElementById("treesmith").shadowRoot;
    for (const label of root.querySelectorAll(".fields label")) {
        label.control.value = row[label.firstChild.data];
    }
    root.querySelector(".fields").dispatchEvent(new Event("input"));
    return root.querySelector(".result").lastChild.textContent.trim();
})"""


def typed(value, column):
    if pd.isna(value):
        return ""
    if column.kind == "category":
        return str(column.codes.get(value, ""))
    return str(int(value) if column.kind == "boolean" else value)


@pytest.mark.parametrize("seed", range(3))
def test_a_typed_row_reaches_the_leaf_that_predict_finds(visit, seed):
    model = random_model(seed, forest=False, depth=7)
    rows = random_rows(model, 120, seed)
    columns = model.schema.columns
    texts = [
        {str(column.name): typed(row[column.name], column) for column in columns}
        for row in rows.to_dict("records")
    ]
    results = visit(tree_page(model)).evaluate(TYPE_ROWS, texts)
    number_of = numbers(model.trees[0])
    assert [result.partition(":")[0] for result in results] == [
        f"Leaf {number_of[leaf]}" for leaf in leaves_of(model, rows)[:, 0]
    ]


def test_a_typed_row_lights_its_path_and_gives_the_metrics_answer(visit):
    page = visit(tree_page(always_yes(passengers())))
    page.get_by_text("Try a row").click()
    page.get_by_label("Pclass").fill("3")
    expect(page.locator(".result strong")).to_have_text("yes")
    assert page.locator(".on-path").evaluate_all("cards => cards.map(card => card.dataset.number)") == [
        "1",
        "3",
    ]


def test_unreadable_values_are_named_and_not_routed(visit):
    noon = pd.Timestamp("2024-07-01 12:00", tz="Europe/Paris").value / 1000
    model = model_from(
        cut(0, noon, [1, 0], cut(1, 0, [1, 0], [0, 1])), [Column("at", "date", time_zone="Europe/Paris"), "x"]
    )
    cases = {
        ("2024-07-01 12:00", ""): "Leaf 2",
        ("2024-07-01 12:00:00.000001", ""): "Leaf 6",
        ("2024-07-01T10:00Z", ""): "Leaf 2",
        ("2024-10-27 02:30", ""): "at: give the offset",  # the clocks show this time twice
        ("2024-02-30", ""): "at: type a date",
        ("01/07/2024", ""): "at: type a date",
        ("", "1,5"): "x: type a number",
        ("", "0x10"): "x: type a number",
    }
    results = visit(tree_page(model)).evaluate(TYPE_ROWS, [{"at": at, "x": x} for at, x in cases])
    assert [result[: len(start)] for result, start in zip(results, cases.values(), strict=True)] == list(
        cases.values()
    )


def test_a_click_or_a_key_folds_and_unfolds_but_a_drag_only_moves(visit):
    page = visit(tree_page(passengers()))
    card(page, 2).click()
    expect(page.locator(".card")).to_have_count(3)
    card(page, 2).press("Enter")
    expect(page.locator(".card")).to_have_count(5)
    before = card(page, 2).bounding_box()
    card(page, 2).hover()
    page.mouse.down()
    page.mouse.move(before["x"] + before["width"] / 2 + 60, before["y"] + before["height"] / 2, steps=3)
    page.mouse.up()
    assert card(page, 2).bounding_box()["x"] == pytest.approx(before["x"] + 60, abs=2)
    expect(page.locator(".card")).to_have_count(5)


def test_the_buttons_and_the_wheel_zoom(visit):
    page = visit(tree_page(passengers()))
    width = card(page, 2).bounding_box()["width"]
    page.get_by_label("Zoom in", exact=True).click()
    assert card(page, 2).bounding_box()["width"] == pytest.approx(1.5 * width, abs=1)
    page.locator(".stage").dispatch_event("wheel", {"deltaY": 100, "clientX": 600, "clientY": 300})
    assert card(page, 2).bounding_box()["width"] < 1.3 * width


def test_hovering_shows_a_nodes_figures_and_whole_rule(visit):
    page = visit(tree_page(passengers()))
    card(page, 4).hover()
    expect(page.locator(".tip .rule")).to_have_text("(Pclass ≤ 2 or missing) and Age ≤ 17.5")
    for figure in ("35 rows", "Gini0.1567", "yes32 (91%)"):
        expect(page.locator(".tip")).to_contain_text(figure)


def test_users_text_stays_text_in_a_page_and_in_a_notebook(visit):
    names = ['P&L <"net">', "</script><b id=made>$data", "<!--<script>' &amp;"]
    columns = [*names[:2], Column(names[2], "category", ("O'Hara", "<i id=made>"))]
    root = cut(0, 1, cut(1, 1, [1, 0], [0, 1]), among(2, [0], [1, 0], [0, 1]))
    model = replace(model_from(root, columns, ("<u id=made>", "é")), metric_name="<s id=made>")
    for html in (tree_page(model), "<meta charset=utf-8>" + notebook_page(model)):
        frame = visit(html).frames[-1]
        card(frame, 6).hover()
        assert set(names) <= set(frame.locator(".headline").all_text_contents())
        expect(frame.locator(".tip")).to_contain_text("≠ <i id=made>")
        expect(frame.locator("#made")).to_have_count(0)


def test_two_trees_in_one_notebook_do_not_clash(visit):
    page = visit("<meta charset=utf-8><style>.card {display: none}</style>" + notebook_page(passengers()) * 2)
    first, second = page.frames[1:]
    card(first, 1).click()
    expect(first.locator(".card")).to_have_count(1)
    expect(second.locator(".card:visible")).to_have_count(5)


def test_five_thousand_nodes_need_only_the_elements_in_view(visit):
    page = visit(tree_page(balanced(2501)))
    page.get_by_text("Unfold all").click()
    assert page.locator(".card").count() == 0
    page.get_by_label("Zoom in", exact=True).evaluate(
        "button => { for (let k = 0; k < 12; k++) button.click() }"
    )
    assert 0 < page.locator(".card").count() < 200
    assert page.evaluate(TYPE_ROWS, [{"x": "1234"}])[0].endswith("1233 < x ≤ 1234")


def test_a_very_deep_path_ends_in_view_under_its_exact_number(visit):
    page = visit(tree_page(chain(1200)))
    page.evaluate(TYPE_ROWS, [{"x": "1e9"}])
    expect(card(page, 2**1201 - 1)).to_be_in_viewport()


def test_a_page_that_leaves_nodes_out_says_so_and_gives_no_false_answer(visit):
    page = visit(tree_page(balanced(64), 0, CardOptions(max_depth=2)))
    expect(page.locator("footer")).to_contain_text("showing 7 of 127 nodes")
    assert "goes on among 16 leaves" in page.evaluate(TYPE_ROWS, [{"x": "0"}])[0]


@pytest.mark.parametrize("model", [model_from([1, 2], "a"), without_figures(passengers()), uplift()])
def test_unusual_trees_have_a_card_per_node_and_no_unknown_figures(visit, model):
    page = visit(tree_page(model))
    card(page, 1).hover()
    expect(page.locator(".card")).to_have_count(model.trees[0].n_nodes)
    assert not any(word in page.inner_text(".app").lower() for word in ("nan", "undefined", "null"))


def test_a_notebooks_output_is_bounded_for_large_trees_and_forests():
    model = balanced(30_000)
    assert "showing 5,999 of 59,999 nodes" in notebook_page(model)
    assert len(notebook_page(replace(model, trees=model.trees * 100, is_forest=True))) < 300_000


def place(page, number):
    return pytest.approx(card(page, number).bounding_box(), abs=1)


def test_the_keyboard_reaches_every_card_and_moves_the_tree(visit):
    page = visit(tree_page(balanced(8)))
    page.get_by_text("Unfold all").press("Enter")
    page.get_by_text("Try a row").click()
    page.locator(".stage").focus()
    for key in "++++":
        page.keyboard.press(key)
    for number in (1, 2, 4, 8, 9, 5, 10, 11, 3, 6, 12, 13, 7, 14, 15):
        page.keyboard.press("Tab")
        expect(page.locator(f'.card[data-number="{number}"]:focus')).to_be_in_viewport(ratio=0.99)
    expect(page.locator(".tip")).to_contain_text("Node 15")
    page.keyboard.press("Escape")
    expect(page.locator(".tip")).to_be_hidden()
    before = card(page, 15).bounding_box()
    page.keyboard.press("ArrowRight")
    assert before | {"x": before["x"] - 60} == place(page, 15)
    page.keyboard.press("-")
    assert card(page, 15).bounding_box()["width"] == pytest.approx(0.8 * before["width"], abs=1)
    page.keyboard.press("Tab")
    expect(page.locator(".stage:focus-within")).to_have_count(0)


def test_folding_typing_selecting_and_resizing_leave_the_view_alone(visit):
    page = visit(tree_page(passengers()))
    card(page, 2).click()
    page.locator(".stage").press("+")
    root = place(page, 1)
    for _ in range(2):
        card(page, 1).click()
        assert card(page, 1).bounding_box() == root
    page.get_by_text("Try a row").click()
    page.get_by_label("Pclass").fill("3")
    page.get_by_label("Pclass").hover()
    page.mouse.down()
    page.mouse.move(300, 300, steps=3)
    page.mouse.up()
    page.set_viewport_size({"width": 1279, "height": 720})
    page.get_by_text("Try a row").dblclick()
    expect(page.locator(".result")).to_contain_text("Leaf 3")
    expect(page.locator(".card")).to_have_count(3)
    assert card(page, 1).bounding_box() == root


@pytest.mark.parametrize(
    "page", [{"viewport": {"width": 360, "height": 700}, "has_touch": True}], indirect=True
)
def test_on_a_phone_a_tap_toggles_the_rule_a_pinch_zooms_and_a_path_is_readable(visit):
    page = visit(tree_page(passengers()))
    for is_shown in (True, False, True):
        card(page, 3).tap()
        expect(page.locator(".tip .rule")).to_be_visible(visible=is_shown)
    page.get_by_text("Try a row").tap()
    page.get_by_label("Age").fill("3")
    expect(card(page, 4)).to_be_in_viewport(ratio=0.99)
    width, stage = card(page, 4).bounding_box()["width"], page.locator(".stage").bounding_box()
    assert width > 0.84 * 152
    assert page.locator("aside").bounding_box()["y"] >= stage["y"] + stage["height"]
    fingers = page.context.new_cdp_session(page)
    for kind, reach in (("touchStart", 80), ("touchMove", 60), ("touchMove", 40), ("touchEnd", 0)):
        points = [{"x": 180 + side * reach, "y": 300} for side in (-1, 1) if reach]
        fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert card(page, 4).bounding_box()["width"] == pytest.approx(width / 2, abs=2)


def test_a_leaf_against_its_majority_is_marked_with_the_cost_of_each_answer(visit):
    costs = passengers().trees[0].shares[:, ::-1] * [5, 1]
    page = visit(tree_page(with_arrays(passengers(), scores=-costs, metric=costs.min(axis=1))))
    assert [card(page, number).locator(".badge.strong").count() for number in (3, 4, 5)] == [1, 0, 0]
    card(page, 3).hover()
    for figure in (f"cost of answering no{5 * 85 / 355:.4g}", f"cost of answering yes{270 / 355:.4g}"):
        expect(page.locator(".tip")).to_contain_text(figure)
    expect(card(page, 3)).to_contain_text("24% yes")
    expect(card(page, 4)).to_contain_text("91% yes")


def test_a_long_label_is_shown_whole_between_its_cards(visit):
    names = tuple(f"MEMBER OF THE HOUSEHOLD {k}" for k in range(5))
    columns = [Column("at", "date", time_zone="Europe/Paris"), Column("who", "category", names)]
    root = cut(0, 1704063599123456, among(1, [0, 1, 2], [1, 0], [0, 1]), [1, 1])
    page = visit(tree_page(model_from(root, columns)))
    for number in (2, 4):
        label, parent = card(page, number).locator(".outcome"), card(page, number // 2).bounding_box()
        assert label.evaluate("label => label.scrollWidth <= label.clientWidth")
        assert label.bounding_box()["y"] > parent["y"] + parent["height"]
    expect(card(page, 2)).to_contain_text("23:59:59.123456+01:00")
