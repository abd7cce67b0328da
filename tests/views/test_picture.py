import itertools
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.patches import FancyBboxPatch, PathPatch

from tests.random_trees import random_model
from tests.views.samples import (
    always_yes,
    among,
    balanced,
    chain,
    cut,
    model_from,
    oblique,
    passengers,
    shown,
    uplift,
    without_figures,
)
from treesmith import visualize_tree
from treesmith.data.schema import Column
from treesmith.views.cards import CardOptions
from treesmith.views.picture import draw_tree

pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing from")  # the machine may lack a CJK font

LONG = "months_since_the_customer_last_called_support about an unpaid bill " * 5


def drawn(model, figsize=None, **options):
    return draw_tree(model, 0, CardOptions(**options), figsize)


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def wordy():
    town = Column(LONG, "category", tuple(LONG[:length] for length in range(20, 80, 10)))
    root = among(0, [0, 2, 4], oblique({1: 1 / 3, 2: -1 / 7}, 1 / 9, [1, 2], [3, 1]), [4, 4])
    return model_from(root, [town, "W" * 90, "b"], classes=(LONG, "x"))


@pytest.mark.parametrize(
    ("model", "figsize"),
    [
        *((random_model(seed, depth=4), None) for seed in range(4)),
        (wordy(), None),
        (uplift(), None),
        (balanced(16), (9, 3)),
        (chain(12), (20, 10)),
    ],
)
def test_nothing_overlaps_or_leaves_the_figure(model, figsize):
    figure = drawn(model, figsize)
    figure.set_dpi(100 if figsize is None else 200)
    FigureCanvasAgg(figure).draw()
    words = [text.get_window_extent().padded(-0.5) for text in figure.axes[0].texts if text.get_text()]
    framed = [
        patch
        for patch in figure.axes[0].patches
        if isinstance(patch, FancyBboxPatch) and patch.get_edgecolor()[3]
    ]
    frames = [patch.get_window_extent() for patch in framed]
    assert len(words) > 10
    for boxes in (words, frames):
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    for box in words:
        for around in [figure.bbox, *(frame for frame in frames if frame.overlaps(box))]:
            assert around.contains(*box.min) and around.contains(*box.max)


def test_edges_are_as_wide_as_their_share_of_rows():
    figure = drawn(passengers())
    figure.draw_without_rendering()
    widths = [patch.get_linewidth() for patch in figure.axes[0].patches if isinstance(patch, PathPatch)]
    np.testing.assert_allclose(np.array(widths) / widths[0], np.array([359, 35, 324, 355]) / 359)


@pytest.mark.parametrize("missing_left", [True, False])
def test_the_side_of_missing_values_is_marked(missing_left):
    figure = drawn(model_from(cut(0, 1, [1, 0], [0, 1], missing_left), "a"))
    x = {text.get_text(): text.get_position()[0] for text in reversed(figure.axes[0].texts)}
    assert (x["?"] < x["a"]) == missing_left


def test_each_kind_of_figure_can_be_hidden():
    for option, figure in {
        "show_metric": "Gini 0.4824",
        "show_rows": "714 rows",
        "show_value": "41% yes",
    }.items():
        assert figure in texts(drawn(passengers()))
        assert figure not in texts(drawn(passengers(), **{option: False}))


def test_leaves_show_the_metrics_answer():
    words = texts(drawn(always_yes(passengers())))
    assert (words.count("yes"), words.count("no")) == (4, 1)  # the legend has one of each
    assert "answers follow the metric, not the majority" in words


def test_a_long_metric_name_is_spelt_out_once():
    words = texts(drawn(replace(passengers(), metric_name="MeanSquaredError")))
    assert {"MSE 0.4824", "MSE: MeanSquaredError"} <= set(words)


def test_every_score_is_shown_with_its_error():
    assert {"mail: 0.25 ± 0.03", "call: -0.5 ± 0.04"} <= set(texts(drawn(uplift())))


def test_a_hand_written_tree_shows_no_unknown_figures():
    words = texts(drawn(without_figures(passengers())))
    assert {"Pclass", "≤ 17.5", "24% yes"} <= set(words)
    assert not any("nan" in word or "rows" in word or "Gini" in word for word in words)


@pytest.mark.parametrize(("options", "n_nodes"), [({}, 23), ({"max_depth": 2}, 7), ({"max_leaves": 3}, 5)])
def test_a_large_tree_is_cut_off_and_accounts_for_every_leaf(options, n_nodes):
    words = texts(drawn(balanced(1000), **options))
    assert f"showing {n_nodes} of 1,999 nodes" in words
    assert sum(int(word.split()[0]) for word in words if word.endswith("leaves below")) == 1000


def test_too_many_leaves_for_a_picture_are_refused():
    with pytest.raises(ValueError, match=r"at most 128 leaves.*\.html"):
        drawn(balanced(1000), max_leaves=500)


def test_names_come_out_intact_in_svg(tmp_path):
    names = ['P&L <"net">', "$a$", 7, Column("name", "category", ("O'Hara", "x"))]
    root = cut(0, 1, cut(1, 1, [1, 0], [0, 1]), cut(2, 1, [1, 0], among(3, [0], [1, 0], [0, 1])))
    visualize_tree(shown(model_from(root, names)), save_path=tmp_path / "tree.svg")
    assert {'P&L <"net">', "$a$", "7", "O'Hara"} <= set(
        ElementTree.parse(tmp_path / "tree.svg").getroot().itertext()
    )


def test_every_share_names_the_same_one_of_two_classes():
    shares = [word for word in texts(drawn(passengers())) if "%" in word]
    assert sorted(shares) == ["24% yes", "41% yes", "53% yes", "57% yes", "91% yes"]
    assert texts(drawn(always_yes(passengers()))).count("against the majority") == 1
