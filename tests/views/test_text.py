import re
from dataclasses import replace

import numpy as np
import pytest

from tests.random_trees import random_model
from tests.views.samples import (
    always_yes,
    among,
    chain,
    cut,
    model_from,
    oblique,
    passengers,
    uplift,
    without_figures,
)
from treesmith import CustomDecisionTreeClassifier
from treesmith.data.schema import Column
from treesmith.tree.shape import numbers
from treesmith.views.text import TextOptions, tree_lines


def lines(model, **options):
    return list(tree_lines(model, 0, TextOptions(**options)))


def conditions(model, **options):
    bare = lines(model, show_delta=False, show_metric=False, show_repartition=False, **options)
    return [line.partition("] ")[2] for line in bare[1:]]


def test_the_layout_is_a_line_per_node_and_one_per_delta():
    assert lines(passengers(), digits=2, max_depth=1) == [
        "[1] -> Gini = 0.48 | repartition = [424, 290]",
        "|    Δ Gini = +0.05",
        "|   [2] Pclass <= 2.0 -> Gini = 0.49 | repartition = [154, 205]",
        "|   |    Δ Gini = +0.03",
        "|   [3] Pclass > 2.0 -> Gini = 0.36 | repartition = [270, 85]",
    ]


def test_figures_have_four_significant_digits_by_default():
    assert lines(passengers())[:2] == [
        "[1] -> Gini = 0.4824 | repartition = [424, 290]",
        "|    Δ Gini = +0.05498",
    ]


def test_digits_round_no_threshold_or_weight():
    model = model_from(cut(0, 0.123456789, oblique({0: 1.23456, 1: -1}, 1e-9, [1, 0], [0, 2]), [0, 1]), "ab")
    assert conditions(model, digits=0)[:2] == ["a <= 0.123456789", "1.23456·a - b <= 1e-09"]


def test_class_weights_are_integers_only_when_whole():
    assert lines(model_from([1.5, 49], "a"))[0].endswith("repartition = [1.5, 49]")


def test_missing_values_are_marked_on_a_column_once_they_leave_the_larger_child():
    model = model_from(cut(0, 5, cut(1, 1, [9, 0], [0, 1]), cut(0, 7, [1, 1], [9, 9]), False), "ab")
    assert conditions(model) == [
        "a <= 5.0",
        "b <= 1.0",
        "b > 1.0",
        "a > 5.0 or missing",
        "a <= 7.0 or missing",
        "a > 7.0",
    ]
    assert "b <= 1.0 or missing" in conditions(model, show_missing=True)
    assert "missing" not in "".join(conditions(model, show_missing=False))


def test_what_cannot_reach_a_split_is_not_named_there():
    port = Column("port", "category", ("C", "Q", "S"))
    model = model_from(among(0, [2], [1, 1], among(0, [0], [1, 0], [0, 1])), [port])
    assert conditions(model, show_missing=True) == [
        "port = S or missing",
        "port in {C, Q}",
        "port = C",
        "port = Q",
    ]


def test_a_hand_written_tree_shows_only_what_it_knows():
    assert lines(without_figures(model_from(cut(0, 1, [1, 3], [1, 0]), "a"))) == [
        "[1]",
        "|   [2] a <= 1.0 or missing | probabilities = [0.25, 0.75] | answer = yes",
        "|   [3] a > 1.0 | probabilities = [1, 0] | answer = no",
    ]


def test_an_answer_that_the_metric_chose_is_shown():
    assert lines(always_yes(passengers()))[-1].endswith("repartition = [270, 85] | answer = yes")


def test_a_regressor_shows_each_score_with_its_error():
    assert lines(uplift())[-1].endswith("| rows = 15 | mail = -0.125 ± 0.05 | call = 1.5 ± 0.06")


@pytest.mark.parametrize("seed", range(10))
def test_every_node_is_printed_once_under_its_number(seed):
    model = replace(random_model(seed), is_forest=False)
    printed = [int(re.search(r"\[(\d+)]", line)[1]) for line in lines(model, show_delta=False)]
    assert sorted(printed) == sorted(numbers(model.trees[0]))


def test_depth_is_not_limited_by_recursion():
    assert f"[{2**1501 - 1}] x > 1499.0" in lines(chain(1500))[-1]


def test_clipped_probabilities_never_pass_for_counts(capsys):
    rng = np.random.default_rng(0)
    X = rng.random((400, 2))
    y = np.sin(9 * X[:, 0]) + X[:, 1] + rng.normal(size=400) / 2 > 0.7
    model = CustomDecisionTreeClassifier(4).fit(X, y)
    true = {node.number: node.counts for node in model.get_node().walk()}
    model = model.refit(X, y, monotonic_cst=[0, 1])
    model.print_tree(show_delta=False)
    nodes = list(model.get_node().walk())
    printed = capsys.readouterr().out.splitlines()
    assert 1 < sum("probabilities" in line for line in printed) < len(nodes) - 1
    for node, line in zip(nodes, printed, strict=True):
        assert node.counts == true[node.number]
        assert f"repartition = {list(node.counts.values())}" in line


def test_every_leaf_can_name_its_answer(capsys):
    CustomDecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]).print_tree(show_answer=True)
    assert re.findall("answer = (.*)", capsys.readouterr().out) == ["no", "yes"]
