import gzip
import io

import pyarrow as pa
import pytest
from pyarrow import parquet

from treesmith.cli.database import connect
from treesmith.cli.reading.data_file import open_data

CLEAN = 'size,name,y\n1,"Doe, Jo",a\n2,#two,b\n3,,a\n'
CELLS = {"size": ["1", "2", "3"], "name": ["Doe, Jo", "#two", ""], "y": ["a", "b", "a"]}


def read(path, names=("size", "name", "y"), encoding="utf-8"):
    with open_data(str(path), ["y"], encoding, None) as file:
        columns = file.whole(file.positions(names))
        return {name: cells.select(cells.text).tolist() for name, cells in zip(names, columns, strict=True)}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


SAME_TABLES = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": "Report, second quarter\n\n" + CLEAN,
    "padded title": "Report,,\n,,\n" + CLEAN,
    "details that name the target": "target,y\n" + CLEAN,
    "empty rows": CLEAN.replace("a\n", "a\n\n,,\n  \n"),
    "empty rows on Windows": CLEAN.replace("a\n", "a\n\n").replace("\n", "\r\n"),
    "empty rows and mixed line ends": CLEAN.replace("a\n", "a\n\r\n\n"),
    "semicolons": "sep=;\nsize;name;y\n1;Doe, Jo;a\n2;#two;b\n3;;a",
    "tabs": "size\tname\ty\n1\tDoe, Jo\ta\n2\t#two\tb\n3\t\ta\n",
    "loose header": CLEAN.replace("size,name,y", "SIZE , Name,Y "),
    "closing separators": CLEAN.replace("a\n", "a,\n").replace("b\n", "b,\n"),
}


@pytest.mark.parametrize("content", SAME_TABLES.values(), ids=SAME_TABLES)
def test_a_file_as_people_save_it_gives_the_clean_table(saved, content):
    assert read(saved(content)) == CELLS


def test_gzip_other_encodings_and_parquet_give_the_same_table(saved, tmp_path):
    assert read(saved(gzip.compress(CLEAN.encode()), "DATA.CSV.GZ")) == CELLS
    assert read(saved(CLEAN.encode("utf-16")), encoding="utf-16") == CELLS
    parquet.write_table(pa.table(CELLS), tmp_path / "data.parquet")
    assert read(tmp_path / "data.parquet") == CELLS


def test_zstandard_is_read_in_any_encoding(saved):
    assert read(saved(pa.compress(CLEAN.encode(), "zstd", asbytes=True), "data.csv.zst")) == CELLS
    packed = pa.compress(CLEAN.encode("utf-16"), "zstd", asbytes=True)
    assert read(saved(packed, "data.csv.zst"), encoding="utf-16") == CELLS


def test_standard_input_is_read(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert read("-") == CELLS


def test_a_quoted_cell_may_hold_what_looks_like_rows(saved):
    assert read(saved(CLEAN + '4,"a,b,c\nd,e,f",b\n'))["name"][-1] == "a,b,c\nd,e,f"


def test_decimal_commas_are_not_taken_for_separators(saved):
    assert read(saved("x;y\n1,5;2,5\n3,5;4,1\n"), ["x"]) == {"x": ["1,5", "3,5"]}


@pytest.mark.parametrize(
    "name", ["d[a]ta.csv", "d?ta.csv", "*.csv", "it's.csv", "y=c/data.csv", "file:/data.csv"]
)
def test_a_name_is_only_ever_that_of_one_local_file(saved, name, tmp_path, monkeypatch):
    saved("size,name,y\n9,other,c\n")
    saved(CLEAN, name)
    monkeypatch.chdir(tmp_path)
    assert read(name) == CELLS


def test_duckdb_may_fetch_no_extension():
    settings = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert connect().execute(settings).fetchall() == [("false",), ("false",)]


def test_what_changes_late_in_a_long_file_is_still_read(saved):
    table = read(saved("size,name,y\n" + "1,plain,a\n" * 150_000 + '2,"quoted, ""late""",b\r\n3,last,a\n'))
    assert len(table["name"]) == 150_002
    assert table["name"][-3:] == ["plain", 'quoted, "late"', "last"]


@pytest.mark.parametrize("name", ["plain", "two\n0,lines,a"])
def test_rows_keep_their_order_in_a_file_that_threads_could_share(saved, monkeypatch, name):
    monkeypatch.setattr("treesmith.cli.reading.source.MAX_ROW_BYTES", 3000)
    names = ["plain"] * 3000 + [name] * 3000
    table = read(saved("size,name,y\n" + "".join(f'{k},"{text}",a\n' for k, text in enumerate(names))))
    assert (table["size"], table["name"]) == (list(map(str, range(6000))), names)


def test_thousands_of_columns_are_read(saved):
    header, row = ",".join(f"x{k}" for k in range(5000)), ",".join(map(str, range(5000)))
    assert read(saved(f"{header},y\n{row},a\n"), ["x4999", "y"]) == {"x4999": ["4999"], "y": ["a"]}


FAULTS = {
    "": "data.csv is empty",
    "size,name,y\n": "a header but no rows",
    CLEAN + "4,Roe, Al,b\n": "data row 4 .* more cells than the header's 3",
    CLEAN + "4,Roe, Al,b,c,d\n": "more cells than the header",
    CLEAN + "4,Roe, Al,\n": "data row 4 .* more cells",
    CLEAN + "4,cut": r"data row 4 \('4,cut'\) has fewer cells",
    CLEAN + "Total,,\n": "data row 4 .* total or a footer",
    CLEAN + "Source: the ledger,,\n": "data row 4 .* total or a footer",
    CLEAN.replace("y\n", "y\n(cm),,-\n"): "data row 1 .* a row of units",
    CLEAN + CLEAN: "data row 4 .* repeats the header",
    CLEAN + '4,four,"b\n5,five,a\n': "data row 4 .* quote that is not closed",
    CLEAN + '"4,four,b\n5,five,a\n': "data row 4 .* quote that is not closed",
    CLEAN + '4,four,"b\n5,"five",a\n': "data row 4 .* quote that is not closed",
    CLEAN.replace("\n", "\r\n", 2) + '4,four,"b\n5,five,a\n': "data row 4 .* quote that is not closed",
    CLEAN + '"3"0,four,b\n': "line 5: a quoted cell does not end with its closing quote",
    CLEAN.replace("\n", "\r\n", 2) + '4,"Heat" (1995),b\n': "line 5: a quoted cell does not end",
    CLEAN + '4,"a \\"b\\"",b\n': "line 5: a quoted cell does not end",
    CLEAN.replace("name", "size"): "no column 'name'",
    CLEAN.replace("name", "nmae"): "did you mean 'nmae'",
    "size,name,y,y\n1,a,b,c\n": "2 columns named 'y'",
    CLEAN.replace("Jo", "Zoë").encode("latin-1"): "not utf-8.*--encoding",
    CLEAN.encode("utf-16"): "not utf-8.*--encoding",
}


@pytest.mark.parametrize(("content", "message"), FAULTS.items(), ids=range(len(FAULTS)))
def test_a_file_that_cannot_be_read_rightly_is_refused_with_the_cause(saved, content, message):
    with pytest.raises(ValueError, match=message):
        read(saved(content))


@pytest.mark.parametrize("cut", [30, 20_000])
def test_a_gzip_file_that_is_cut_short_is_refused(saved, cut):
    packed = gzip.compress(("size,name,y\n" + "".join(f"{k},n,a\n" for k in range(50_000))).encode())
    with pytest.raises(ValueError, match=r"data\.csv\.gz"):
        read(saved(packed[:-cut], "data.csv.gz"))


def test_another_format_is_named_as_such(saved):
    with pytest.raises(ValueError, match="save it as CSV or Parquet"):
        read(saved(b"PK\x03\x04", "data.numbers"))
