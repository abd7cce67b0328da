"""The format that the ending of a file's name promises, for reading and for writing."""

from pathlib import Path
from typing import Literal

Format = Literal["text", "workbook", "json", "parquet"]

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), "workbook"),
    **dict.fromkeys((".jsonl", ".ndjson"), "json"),
}
_OTHER_FORMATS = {
    "an archive; unpack it first": (".zip", ".7z", ".tar", ".tgz", ".bz2", ".xz"),
    "in a format that is not read; save it as CSV or Parquet first": (
        *(".arff", ".xlsb", ".ods", ".numbers", ".xml", ".feather", ".arrow", ".orc", ".avro"),
        *(".pkl", ".npy", ".npz", ".h5", ".sqlite", ".sas7bdat", ".dta", ".sav", ".rds", ".rdata"),
    ),
}


def format_of(path: Path) -> Format:
    """That of the content, if the file is compressed."""
    return _FORMATS.get(content_suffix(path), "text")


def content_suffix(path: Path) -> str:
    """.csv for both a.CSV and a.csv.gz."""
    return (Path(path.stem) if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def unsupported_format(path: Path) -> str | None:
    """What the file is and what to do about it, if its format is one that no command takes."""
    suffix = path.suffix.lower()
    return next((problem for problem, suffixes in _OTHER_FORMATS.items() if suffix in suffixes), None)
