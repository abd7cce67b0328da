"""Copy a workbook's sheet to CSV, so that its title rows, header and cells are read like any other file's."""

import csv
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from treesmith.cli.messages import listed
from treesmith.cli.reading.categories import word_key
from treesmith.cli.reading.cells import LIKE_THOUSANDS

TOP_ROWS = 20  # in which a sheet is searched for the header
_is_like_thousands = re.compile(LIKE_THOUSANDS).fullmatch


def copy_sheet(path: Path, name: str, sheet: str | None, wanted: Sequence[str], copy: Path) -> None:
    """`name` is what the user called the file, and `wanted` are some names of the table's columns."""
    try:
        with (
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as workbook,
        ):
            chosen = _chosen_sheet(workbook, name, sheet, wanted)
    except CalamineError as error:
        raise ValueError(f"{name} cannot be read as a workbook: {error}.") from None
    if _has_uncalculated_formulas(path):
        raise ValueError(f"{name} has formulas without their results; open it in a spreadsheet and save it.")
    with copy.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows(map(_as_typed, row) for row in _rows(chosen))


def _chosen_sheet(
    workbook: CalamineWorkbook, name: str, sheet: str | None, wanted: Sequence[str]
) -> CalamineSheet:
    """The one that the user named, or else the only visible one with any cells, or with the wanted names."""
    if sheet is None:
        titles = [it.name for it in workbook.sheets_metadata if it.visible == SheetVisibleEnum.Visible]
    else:
        titles = [title for title in workbook.sheet_names if title.casefold() == sheet.casefold()]
        if not titles:
            raise ValueError(f"{name} has no sheet {sheet!r}; its sheets are {listed(workbook.sheet_names)}.")
    sheets = (workbook.get_sheet_by_name(title, load_merged_cells=True) for title in titles)
    filled = [it for it in sheets if it.height]
    if not filled:
        raise ValueError(f"{name} is empty." if sheet is None else f"{name}: the sheet {sheet!r} is empty.")
    fitting = [it for it in filled if _has_header(it, wanted)] or filled
    if len(fitting) > 1:
        raise ValueError(f"{name} has the sheets {listed([it.name for it in fitting])}; choose with --sheet.")
    return fitting[0]


def _has_header(sheet: CalamineSheet, wanted: Sequence[str]) -> bool:
    keys = set(map(word_key, wanted))
    return any(keys <= {word_key(str(cell)) for cell in row} for row in sheet.to_python(nrows=TOP_ROWS))


def _has_uncalculated_formulas(path: Path) -> bool:
    """Libraries write formulas without their results, and ask a spreadsheet to calculate them."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as parts:
        names = parts.namelist()
        if "xl/workbook.xml" not in names or b'fullCalcOnLoad="1"' not in parts.read("xl/workbook.xml"):
            return False
        return any(b"</f>" in parts.read(name) for name in names if name.startswith("xl/worksheets/"))


def _rows(sheet: CalamineSheet) -> Iterator[list]:
    """A cell that is merged down a column holds its value only at the top, but means it for each row."""
    assert sheet.start is not None
    merged = sorted(sheet.merged_cell_ranges, reverse=True)
    last_rows: dict[int, int] = {}  # by the position in a row, which begins at the first column in use
    above: list = []
    rows: Iterator[list] = sheet.iter_rows(preserve_errors=True)
    for number, row in enumerate(rows):
        has_own_cells = any(cell != "" for cell in row)  # or else it is only the lower half of a tall row
        for position, last in last_rows.items():
            if number <= last and has_own_cells:
                row[position] = above[position]
        while merged and merged[-1][0][0] == number:
            (_, left), (last, right) = merged.pop()
            if left == right and 0 <= left - sheet.start[1] < len(row):
                last_rows[left - sheet.start[1]] = last
        above = row if has_own_cells else above
        yield row


def _as_typed(cell: Any) -> Any:
    """A workbook keeps every number as a float, but 7.0 was typed as 7, and may be a class or a code."""
    if type(cell) is float:
        if cell.is_integer() and abs(cell) < 1e16:
            return int(cell)
        text = repr(cell)
        return f"{text}0" if _is_like_thousands(text) else text
    return cell.value if type(cell) is CellError else cell
