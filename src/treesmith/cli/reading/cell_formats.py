"""Which columns of an .xlsx sheet show percentages. Calamine reads a cell's value, but not its format."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

_PARTS = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/styles.xml")
_BUILT_IN_PERCENT_FORMATS = {"9": "0%", "10": "0.00%"}
# A percent sign that is quoted or escaped, as in 0"%", is only printed, and does not scale the number.
_LITERAL_TEXT = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')


class SheetPlace(NamedTuple):
    """Where a table is in a workbook."""

    path: Path
    title: str
    first_column: int

    def percent_columns(self, first_row: int) -> set[int]:
        """The table's columns whose numbers, from that row on, are all formatted as percentages."""
        if not zipfile.is_zipfile(self.path):
            return set()
        with zipfile.ZipFile(self.path) as archive:
            if not set(_PARTS) <= set(archive.namelist()):
                return set()
            workbook, links, styles = (ElementTree.fromstring(archive.read(name)) for name in _PARTS)
            percent_styles = _percent_styles(styles)
            is_percent: dict[str, bool] = {}
            for letters, row, style in _number_cells(archive, _sheet_part(workbook, links, self.title)):
                if row >= first_row:
                    is_percent[letters] = is_percent.get(letters, True) and style in percent_styles
        return {_column_index(letters) - self.first_column for letters in is_percent if is_percent[letters]}


def _percent_styles(styles: ElementTree.Element) -> set[int]:
    own = {it.get("numFmtId"): it.get("formatCode", "") for it in styles.iterfind("{*}numFmts/{*}numFmt")}
    formats = _BUILT_IN_PERCENT_FORMATS | own
    codes = (formats.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {index for index, code in enumerate(codes) if "%" in _LITERAL_TEXT.sub("", code)}


def _sheet_part(workbook: ElementTree.Element, links: ElementTree.Element, title: str) -> str:
    """The name in the archive of a sheet's XML."""
    sheet = next(it for it in workbook.iterfind("{*}sheets/{*}sheet") if it.get("name") == title)
    link_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id)
    return "xl/" + target.removeprefix("/").removeprefix("xl/")


def _number_cells(archive: zipfile.ZipFile, part: str) -> Iterator[tuple[str, int, int]]:
    """Each number's column letters, row from 0, and style. A cell without an address is passed over."""
    with archive.open(part) as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag.endswith("}row"):
                for cell in element:
                    address = re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))
                    if address and cell.get("t", "n") == "n" and cell.findtext("{*}v"):
                        yield address[1], int(address[2]) - 1, int(cell.get("s", 0))
                element.clear()


def _column_index(letters: str) -> int:
    """0 for A, and 26 for AA."""
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1])) - 1
