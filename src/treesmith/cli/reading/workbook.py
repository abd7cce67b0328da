"""Copy a workbook's sheet to CSV, so that its title rows, header and cells are read like any other file's."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from treesmith.cli.messages import listed


def copy_sheet(path: Path, name: str, sheet: str | None, copy: Path) -> None:
    """`name` is what the user called the file."""
    try:
        with (
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as workbook,
        ):
            chosen = _chosen_sheet(workbook, name, sheet)
    except CalamineError as error:
        raise ValueError(f"{name} cannot be read as a workbook: {error}.") from None
    with copy.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows(map(_as_typed, row) for row in _rows(chosen))


def _chosen_sheet(workbook: CalamineWorkbook, name: str, sheet: str | None) -> CalamineSheet:
    """The one that the user named, or else the only one that is neither hidden nor empty."""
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
    if len(filled) > 1:
        raise ValueError(f"{name} has the sheets {listed([it.name for it in filled])}; choose with --sheet.")
    return filled[0]


def _rows(sheet: CalamineSheet) -> Iterator[list]:
    """A cell that is merged down a column holds its value only at the top, but means it for each row."""
    assert sheet.start is not None
    merged = sorted(sheet.merged_cell_ranges, reverse=True)
    last_rows: dict[int, int] = {}  # by the position in a row, which begins at the first column in use
    above: list = []
    rows: Iterator[list] = sheet.iter_rows(preserve_errors=True)
    for number, row in enumerate(rows):
        for position, last in last_rows.items():
            if number <= last:
                row[position] = above[position]
        while merged and merged[-1][0][0] == number:
            (_, left), (last, right) = merged.pop()
            if left == right and 0 <= left - sheet.start[1] < len(row):
                last_rows[left - sheet.start[1]] = last
        yield (above := row)


def _as_typed(cell: Any) -> Any:
    """A workbook keeps every number as a float, but 7.0 was typed as 7, and may be a class or a code."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 1e16 else cell
    return cell.value if type(cell) is CellError else cell
