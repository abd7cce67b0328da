import numpy as np
import pandas as pd
import pytest

from tests.views.samples import among, cut, model_from, oblique
from treesmith.data.schema import Column
from treesmith.tree.conditions import Condition
from treesmith.tree.splits import split_at
from treesmith.tree.tree import ALL_VALUES
from treesmith.tree.wording import (
    Wording,
    category_text,
    date_text,
    node_number_text,
    number_text,
    printable,
)

COLUMNS = [
    "Age",
    "Fare",
    Column("smoker", "boolean"),
    Column("day", "date"),
    Column("port", "category", tuple("ABCDEFGH")),
]
LEAVES = ([1, 0], [0, 1])


@pytest.mark.parametrize(
    ("split", "words"),
    [
        (cut(0, 12, *LEAVES), "Age <= 12"),
        (cut(0, 0.1 + 0.2, *LEAVES), "Age <= 0.30000000000000004"),
        (cut(0, ALL_VALUES, *LEAVES, missing_left=False), "Age is not missing"),
        (cut(2, 0.5, *LEAVES), "smoker = False"),
        (cut(3, 86_400e6, *LEAVES), "day <= 1970-01-02"),
        (cut(4, 1.5, *LEAVES), "port in {A, B}"),
        (among(4, [2], *LEAVES), "port = C"),
        (among(4, range(7), *LEAVES), "port != H"),
        (among(0, [1, 3], *LEAVES), "Age in {1, 3}"),
        (oblique({0: 1, 1: -0.5}, 12, *LEAVES), "Age - 0.5·Fare <= 12"),
        (oblique({1: -1, 0: 1e-9}, -3, *LEAVES), "-Fare + 1e-09·Age <= -3"),
        (oblique({0: -1, 1: -58}, -24.24, *LEAVES), "Age + 58·Fare >= 24.24"),
    ],
)
def test_each_kind_of_split_has_its_words(split, words):
    model = model_from(split, COLUMNS)
    assert Wording(model.schema).side(*split_at(model.trees[0], 0).conditions(model.schema)) == words


def test_a_shortened_list_says_how_much_is_left_out():
    model = model_from(among(4, [0, 1, 2], oblique({0: 2, 1: 3, 2: 4}, 1, *LEAVES), [1, 1]), COLUMNS)
    wording = Wording(model.schema, max_categories=1, max_terms=2)
    sides = [wording.side(*split_at(model.trees[0], node).conditions(model.schema)) for node in (0, 1)]
    assert sides == ["port in {A, … 2 more}", "2·Age + 3·Fare + … 1 more <= 1"]


def test_numbers_read_back_exactly():
    rng = np.random.default_rng(0)
    for value in (rng.normal(size=500) * 10.0 ** rng.integers(-300, 300, 500)).tolist():
        assert float(number_text(value)) == value


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York", "+05:30"])
def test_pandas_reads_dates_back_exactly(zone):
    rng = np.random.default_rng(0)
    for unit in (1, 10**6, 60 * 10**6, 86_400 * 10**6):
        for moment in (rng.integers(-(10**15), 4 * 10**15, 20) // unit * unit).tolist():
            assert pd.Timestamp(date_text(float(moment), zone)).value == moment * 1000


def test_a_date_beyond_the_calendar_is_still_told():
    assert date_text(1e300, None) == "1970-01-01 + 1e+300 µs"


def test_only_categories_that_could_be_misread_are_quoted():
    assert [category_text(level) for level in ("O'Hara", "New York", 7)] == ["O'Hara", "New York", "7"]
    for level in ("", "a, b", " a", "R and D", "missing"):
        assert category_text(level) == f'"{level}"'


def test_a_name_cannot_break_a_line_or_command_a_terminal():
    assert printable("a\nb\x1b[2J é") == r"a\nb\x1b[2J é"


def test_a_node_number_may_have_more_digits_than_str_allows():
    assert node_number_text(10**5000 + 1) == "1" + "0" * 4999 + "1"


def test_a_sum_of_negative_weights_keeps_its_open_and_closed_ends_when_it_is_turned_round():
    wording, subject = Wording(model_from(cut(0, 1, *LEAVES), COLUMNS).schema), ((0, -1.0), (1, -2.0))
    assert wording.exact(Condition(subject, False, -9, -4)) == "4 <= Age + 2·Fare < 9"
    assert wording.exact(Condition(subject, True, low=0)) == "(Age + 2·Fare < 0 or missing)"
