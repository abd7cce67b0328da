import json
import operator
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.random_trees import WHOLE_NUMBERS, random_model, random_rows
from tests.views.samples import (
    always_yes,
    among,
    chain,
    cut,
    leaves_of,
    model_from,
    passengers,
    uplift,
    without_figures,
)
from treesmith import CategorySplit, Leaf, build_tree, load, save, to_rules
from treesmith.data.schema import Column
from treesmith.views.rules import leaf_rules, rule_columns

COLUMNS = (
    Column("age"),
    Column(WHOLE_NUMBERS),
    Column("smoker", "boolean"),
    Column("day", "date"),
    Column("seen", "date", time_zone="Europe/Paris"),
    Column("town", "category", ("", "O'Hara", "a, b", "missing", "this and that", "{x}")),
    Column("size", "category", (-3, 1, 10)),
)
KINDS = {column.name: column for column in COLUMNS}
COMPARISONS = {"<=": operator.le, ">": operator.gt, ">=": operator.ge, "<": operator.lt}


def pieces(text, separator):
    """Split at a separator that is outside quotes and brackets."""
    parts, depth = [""], 0
    for token in re.findall(rf'"[^"]*"|{separator}|.', text):
        depth += (token == "(") - (token == ")")
        if token == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def values_of(subject, rows):
    if subject in rows:
        return rows[subject]
    total = 0.0
    for sign, weight, name in re.findall(r"([+-]?) ?(?:([\d.e-]+)·)?([a-z]+)", subject):
        total = total + float(sign + (weight or "1")) * rows[name].astype(float)
    return total


def holds(rule, rows):
    """Read a rule as a person would, on the raw table and knowing nothing of the tree."""
    if len(parts := pieces(rule, " and ")) > 1:
        return np.logical_and.reduce([holds(part, rows) for part in parts])
    if match := re.fullmatch(r"\((.*) or missing\)", rule):
        subject = re.match(r"\(?(?:[^<]* <=? (?=.* <))?(.*?) (<=?|>=?|=|!=|in|not in) ", match[1])[1]
        return holds(match[1], rows) | values_of(subject, rows).isna().to_numpy()
    if rule.startswith("("):
        return holds(rule[1:-1], rows)
    if match := re.fullmatch(
        r"(.*) is (missing|not missing|missing or unseen|a known category|anything)", rule
    ):
        values = values_of(match[1], rows)
        present = (
            values.isin(KINDS[match[1]].categories) if "categ" in rule or "unseen" in rule else values.notna()
        )
        return (match[2] == "anything") | (present.to_numpy() != match[2].startswith("missing"))
    if match := re.fullmatch(r"(.*?) (=|!=|in|not in) \{?(.*?)}?", rule):
        values = values_of(match[1], rows)
        listed = [json.loads(item) if item[0] == '"' else item for item in pieces(match[3], ", ") if item]
        inside = np.array([str(value).removesuffix(".0") in listed for value in values.tolist()])
        return values.notna().to_numpy() & (inside == (match[2] in ("=", "in")))
    low, low_sign, subject, sign, bound = re.fullmatch(r"(?:(.*) (<=?) )?(.*) (<=?|>=?) (.*)", rule).groups()
    values = values_of(subject, rows)
    read = pd.Timestamp if values.dtype.kind == "M" else float
    is_above = low is None or COMPARISONS[low_sign](read(low), values)
    return (COMPARISONS[sign](values, read(bound)) & is_above).to_numpy()


@pytest.mark.parametrize("seed", range(40))
def test_a_row_satisfies_the_rule_of_its_leaf_and_no_other(seed):
    # Few columns make conditions on one of them pile up.
    columns = COLUMNS if seed % 4 == 0 else COLUMNS[seed % 6 :][:2]
    model = random_model(seed, forest=False, depth=6, columns=columns)
    rows = random_rows(model, 200, seed)
    leaves = leaves_of(model, rows)[:, 0]
    rules = leaf_rules(model.schema, model.trees[0])
    assert len(rules) == model.trees[0].n_leaves
    for leaf, rule in rules.items():
        np.testing.assert_array_equal(holds(rule, rows), leaves == leaf, err_msg=rule)


def rules_of(model):
    return list(leaf_rules(model.schema, model.trees[0]).values())


def test_conditions_on_one_column_are_merged():
    model = model_from(cut(0, 18, [1, 0], cut(0, 40, [0, 1], [1, 0])), ["Age"])
    assert rules_of(model) == ["(Age <= 18 or missing)", "18 < Age <= 40", "Age > 40"]


def test_the_side_of_unseen_categories_is_told_by_what_it_leaves_out():
    port = Column("port", "category", ("C", "O'Hara", "S"))
    model = model_from(among(0, [0, 1], among(0, [0], [1, 0], [0, 1]), [1, 1]), [port])
    assert rules_of(model) == ["(port not in {O'Hara, S} or missing)", "port = O'Hara", "port = S"]


def test_a_lone_leaf_takes_all_rows():
    assert rules_of(model_from([1, 2], "a")) == ["all rows"]


def test_the_table_has_each_leafs_number_rows_answer_and_metric():
    table = pd.DataFrame(rule_columns(passengers()))
    assert list(table) == [
        "leaf",
        "rule",
        "rows",
        "answer",
        "metric",
        "probability_no",
        "probability_yes",
        "apply_index",
    ]
    assert table[["leaf", "rows", "answer"]].values.tolist() == [
        [4, 35, "yes"],
        [5, 324, "yes"],
        [3, 355, "no"],
    ]
    assert table["metric"][2] == pytest.approx(2 * 270 * 85 / 355**2)
    assert table["probability_yes"][2] == 85 / 355


def test_the_answer_is_the_metrics_and_not_the_majoritys():
    assert list(rule_columns(always_yes(passengers()))["answer"]) == ["yes"] * 3


def test_each_score_has_its_column_and_its_standard_error():
    columns = rule_columns(uplift())
    assert list(columns["answer_call"]) == [-0.5, 1.5]
    assert list(columns["standard_error_mail"]) == [0.03, 0.05]


def test_unknown_figures_are_nan():
    assert np.isnan(rule_columns(without_figures(passengers()))["rows"]).all()


def test_a_forest_numbers_its_trees():
    model = passengers()
    columns = rule_columns(replace(model, trees=model.trees * 2, is_forest=True))
    assert list(columns["tree"]) == [0, 0, 0, 1, 1, 1]


def test_a_very_deep_tree_has_short_rules_and_exact_numbers():
    table = pd.DataFrame(rule_columns(chain(3000)))
    assert list(table.iloc[-2][["leaf", "rule"]]) == [2**3001 - 2, "2998 < x <= 2999"]


def test_a_split_written_without_data_names_its_categories(tmp_path, capsys):
    written = build_tree(CategorySplit("housing", ["own", "mortgage"], Leaf("approve"), Leaf("refuse")))
    save(written, tmp_path / "tree.json")
    for model in (written, load(tmp_path / "tree.json")):
        assert to_rules(model)["rule"].tolist() == [
            "housing in {own, mortgage}",
            "(housing not in {own, mortgage} or missing)",
        ]
        model.print_tree()
        text = capsys.readouterr().out
        assert "housing in {own, mortgage}" in text
        assert "housing not in {own, mortgage}" in text
