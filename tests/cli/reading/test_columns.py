from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from treesmith.cli.database import connect
from treesmith.cli.reading.cells import Batch, Cells
from treesmith.cli.reading.columns import ColumnReader
from treesmith.cli.reading.header import TableHeader
from treesmith.data.schema import Column
from treesmith.data.text_columns import refuse_misread_text


def cells(values):
    database = connect()
    database.register("given", pa.table({"c0": pa.array(values)}))
    database.execute("CREATE TABLE cells AS FROM given")
    return Cells(Batch(database, "data.csv", 0, len(values)), "x", "c0", database.table("cells").types[0].id)


def listed(typed):
    values = zip(typed.as_array().tolist(), typed.is_missing, strict=True)
    return [
        None if is_missing else value.replace(tzinfo=UTC) if typed.has_zone else value
        for value, is_missing in values
    ]


def reader_of(texts, separator=",", beside="", decimal=None, dates=None, missing=()):
    header = TableHeader(separator, ["x", "z"], 1, [[text, beside] for text in texts])
    header = header._replace(kind="text" if separator else "parquet")
    return ColumnReader(header, decimal, dates, list(missing))


def learn(texts, **options):
    typed = reader_of(texts, **options).learn(cells(texts))
    return typed.kind, listed(typed)


def read(texts, column, **options):
    return listed(reader_of(texts, **options).read(cells(texts), column))


NUMBERS = [
    (["1", "2.5", "-3e2", ""], {}, [1, 2.5, -300, None]),
    ([" 1 ", "+2", "−3", "１２"], {}, [1, 2, -3, 12]),
    (["1", "N/A", "2", "#N/A", "?", "null", " NA"], {}, [1, None, 2, None, None, None, None]),
    (["1", "-999", "unknown"], {"missing": ["-999", "unknown"]}, [1, None, None]),
    (["1,5", "2", "3,125"], {"separator": ";"}, [1.5, 2, 3.125]),
    (["1,5", "2", "3,125"], {}, [1.5, 2, 3.125]),
    (["1.234,5", "1.000"], {"separator": ";"}, [1234.5, 1000]),
    (["1.234", "12"], {"separator": ";", "beside": "0,5"}, [1234, 12]),
    (["1.234", "12"], {"separator": ";", "beside": "0.5"}, [1.234, 12]),
    (["1.234", "12"], {}, [1.234, 12]),
    (["1,234", "1,234,567"], {}, [1234, 1234567]),
    (["1,234", "12"], {"decimal": ","}, [1.234, 12]),
    (["1,234", "12"], {"decimal": "."}, [1234, 12]),
    (["1\u00a0234,5", "1'000", "7"], {"separator": ";"}, [1234.5, 1000, 7]),
    (["$1,200.50", "-$3", "($4.00)", "5"], {}, [1200.5, -3, -4, 5]),
    (["2404-", "3"], {}, [-2404, 3]),
    (["1", "-999.0"], {"missing": ["-999"]}, [1, None]),
    (["12,50 €", "3 €"], {"separator": ";"}, [12.5, 3]),
    (["7.1%", "0", "100 %"], {}, [0.071, 0, 1]),
    (["+1.5", "1e16", "2 "], {}, [1.5, 1e16, 2]),
    (["0.5", "0", "00.25"], {}, [0.5, 0, 0.25]),
]


@pytest.mark.parametrize(("texts", "options", "expected"), NUMBERS)
def test_numbers_are_read_however_they_are_written(texts, options, expected):
    assert learn(texts, **options) == ("number", expected)
    if "%" not in texts[0]:
        assert read(texts, Column("x"), **options) == expected


JANUARY, FEBRUARY = datetime(2024, 1, 13), datetime(2024, 2, 1)
DATES = [
    (["2024-01-13", "2024-02-01", "NA"], {}, [JANUARY, FEBRUARY, None]),
    (["13/01/2024", "01/02/2024"], {}, [JANUARY, FEBRUARY]),
    (["1/13/24", "2/1/24"], {}, [JANUARY, FEBRUARY]),
    (["13.01.2024", "2024/2/1"], {}, [JANUARY, FEBRUARY]),
    (["13-Jan-24", "February 1, 2024"], {}, [JANUARY, FEBRUARY]),
    (["2024-01-13T00", "2024-02-01 00:00"], {}, [JANUARY, FEBRUARY]),
    (["13/1/2024 0:00:00.0", "1/2/2024 12:00:00 am"], {}, [JANUARY, FEBRUARY]),
    (["01/02/2024"], {"dates": "dmy"}, [FEBRUARY]),
    (["24-02-01"], {"dates": "ymd"}, [FEBRUARY]),
    (["1/13/2024 1:05 PM", "2/1/2024 0:00"], {}, [datetime(2024, 1, 13, 13, 5), FEBRUARY]),
    (["2024-01-13 00:00:00.250000000"], {}, [datetime(2024, 1, 13, 0, 0, 0, 250_000)]),
    (
        ["2024-01-13T01:00:00+01:00", "2024-02-01 00:00Z"],
        {},
        [day.replace(tzinfo=UTC) for day in (JANUARY, FEBRUARY)],
    ),
    (
        ["2024-01-13 00:00:00 UTC", "2024-01-31 19:00:00 -0500"],
        {},
        [day.replace(tzinfo=UTC) for day in (JANUARY, FEBRUARY)],
    ),
]


@pytest.mark.parametrize(("texts", "options", "expected"), DATES)
def test_dates_are_read_however_they_are_written(texts, options, expected):
    assert learn(texts, **options) == ("date", expected)
    assert read(texts, Column("x", "date"), **options) == expected


@pytest.mark.parametrize(
    "texts",
    [
        ["007", "12", "300"],
        ["12345678901234567890", "12345678901234567891"],
        ["NA", "FR", "None"],
        ["113803", "373450", "330877", "PC 17599", "A/5 21171"],
        ["36 months", "60 months"],
        ["1.2.10", "1.3.11"],
        ["a", "A", "A", "A", "A", "A", "A"],
        ["mW", "MW"],
        ["1_000", "2_000"],
        ["it's", "{0}"],
    ],
)
def test_codes_and_words_stay_as_they_are_written(texts):
    assert learn(texts) == ("category", texts)


def test_a_code_stays_text_after_a_space():
    assert learn([" 007", " 12"]) == ("category", ["007", "12"])


def test_slips_of_spelling_join_their_category_and_are_reported():
    texts = ["male"] * 9 + ["Male", " male ", "café", "cafe\u0301"]
    typed = reader_of(texts).learn(cells(texts))
    assert listed(typed) == ["male"] * 11 + ["café"] * 2
    assert typed.notes == ["'Male' read as 'male'"]


def test_true_and_false_are_booleans_and_yes_and_no_keep_their_words():
    assert learn(["TRUE", "false", "N/A"]) == ("boolean", [True, False, None])
    assert learn(["Yes", "No", "yes", "N/A"]) == ("category", ["Yes", "No", "Yes", None])
    assert read(["yes", "N", "1", "0", ""], Column("x", "boolean")) == [True, False, True, False, None]
    assert read(["TRUE", "n"], Column("x", "category", ("No", "Yes"))) == ["Yes", "No"]


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["1", "2", "about 3"], {}, "data row 3: column 'x' has 'about 3', where a number should be"),
        (["1", "#DIV/0!", "#DIV/0!", "#DIV/0!"], {}, r"row 2.*'#DIV/0!' \(and 2 more such cells\)"),
        (["(years)", "22", "38"], {}, "row 1.*where a number should be"),
        ([*"12345", *["unknown"] * 20], {}, "--missing WORD"),
        (["1,234", "12"], {}, "decimals or thousands; give --decimal"),
        (["1.234", "12"], {"separator": ";"}, "decimals or thousands"),
        (["1.5", "2.5", "3,5"], {}, "row 3.*one decimal mark"),
        (["5%", "12"], {}, "row 2.*one unit"),
        (["$5", "€5"], {}, "row 2.*one unit"),
        ([f"{k}.5 kg" for k in range(20)], {}, "a number with a unit"),
        (["01/02/2024", "03/04/2024"], {}, "give --dates dmy or --dates mdy"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], {}, "row 3.*no date in the form"),
        (["2024-02-28", "2024-02-30"], {}, "row 2.*no date"),
        (["2024-02-28", "2024-03-01", "soon"], {}, "row 3.*where a date should be"),
        (["2024-01-01 00:00Z", "2024-01-01 00:00"], {}, "row 2.*no time zone"),
        (["13/01/55", "14/01/80"], {}, "century"),
    ],
)
def test_what_is_in_doubt_is_refused_with_its_row_and_value(texts, options, message):
    with pytest.raises(ValueError, match=message):
        learn(texts, **options)


def test_new_rows_take_the_type_that_the_column_had_in_training():
    assert read(["007", "7", "7.0", "07"], Column("x", "category", ("007", "7"))) == ["007", "7", "7", "07"]
    assert read(["007"], Column("x")) == [7]
    assert read(["0", "10.0", "3", ""], Column("x", "category", (0, 10))) == [0, 10, None, None]
    assert read(["0", ""], Column("x", "category", (0, 10))) == [0, None]
    assert read(["MALE", "other", ""], Column("x", "category", ("female", "male"))) == ["male", "other", None]
    assert read(["", ""], Column("x", "date")) == [None, None]


def test_percentages_and_date_orders_are_held_to_those_of_training():
    reader = reader_of([])
    reader.learn(cells(["5%"]))
    assert listed(reader.read(cells(["12%"]), Column("x"))) == [0.12]
    with pytest.raises(ValueError, match="'12', but in training it had the sign %"):
        reader.read(cells(["12"]), Column("x"))
    with pytest.raises(ValueError, match="'12%', but in training it had no sign"):
        read(["12%"], Column("x"))
    reader.learn(cells(["13/01/2024"]))
    assert listed(reader.read(cells(["01/02/2024"]), Column("x", "date"))) == [FEBRUARY]


def test_parquet_types_are_kept():
    reader = reader_of([], separator="")
    assert listed(reader.learn(cells([Decimal("0.10"), Decimal("1234567.89")]))) == [
        0.1,
        1234567.89,
    ]
    assert listed(reader.learn(cells([JANUARY.date()]))) == [JANUARY]
    moment = pa.array([JANUARY], pa.timestamp("ns", "Europe/Paris"))
    assert listed(reader.learn(cells(moment))) == [JANUARY.replace(tzinfo=UTC)]
    assert listed(reader.learn(cells([2**60 + 1, None]))) == [2**60 + 1, None]
    assert reader.learn(cells(["1", "2"])).kind == "category"
    assert listed(reader.learn(cells(["1,5", None]))) == [1.5, None]
    with pytest.raises(ValueError, match="column 'x' holds list"):
        reader.learn(cells([[1]]))


@pytest.mark.parametrize(
    ("texts", "options", "has_commas"),
    [
        (["1,5", "2"], {"separator": ";"}, True),
        (["1,234.5", "2"], {}, True),
        (["1.5", "comma"], {"missing": ["comma"]}, False),
        (["Doe, Jo", "Roe, Al"], {}, False),
    ],
)
def test_only_a_comma_in_a_number_shows_what_commas_mean(texts, options, has_commas):
    reader = reader_of(texts, **options)
    reader.learn(cells(texts))
    assert reader.has_commas == has_commas


@pytest.mark.parametrize(
    "form", ["{}.5", "{},000.5", "${}", "{}%", "({})", "13 Sept 19{}", "Jan 1st, 19{}", "19{}Q1"]
)
def test_the_library_refuses_as_text_what_the_command_line_converts(form):
    texts = [form.format(number) for number in range(70, 100)]
    assert learn(texts)[0] in ("number", "date")
    with pytest.raises(ValueError, match="as text"):
        refuse_misread_text(texts, "x")


@pytest.mark.parametrize("n_repeats", [1, 10_000])
def test_a_long_column_is_read_as_a_short_one(n_repeats):
    reader = reader_of([], missing=["it's"])
    words = reader.learn(cells(["b", "it's", "", "a"] * n_repeats + ["c", "a"]))
    assert (words.levels, listed(words)) == (["b", "a", "c"], ["b", None, None, "a"] * n_repeats + ["c", "a"])
    amounts = reader.learn(cells(["1", "it's", "2"] * n_repeats + ["$3"]))
    assert listed(amounts) == [1, None, 2] * n_repeats + [3]
