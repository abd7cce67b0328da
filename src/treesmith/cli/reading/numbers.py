"""Numbers as people write them: with decimal commas, grouped thousands, currencies and percent signs."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from treesmith.cli.reading.cells import Levels
from treesmith.cli.reading.header import TableHeader, name_key
from treesmith.cli.reading.source import TextRow
from treesmith.cli.reading.texts import any_contains, matches, replaced
from treesmith.data.long_integers import has_long_numbers
from treesmith.data.text_columns import ADDRESS, CURRENCY_CODES, UNITS

MAX_AMOUNTS_AS_CATEGORIES = 12  # so few, such as 36 months and 60 months, work well as categories
IN_DOUBT = "?"  # in place of a decimal mark: not even the point in 1.234 can be taken for one
_SIGN = r"(?:[A-Z]{1,3}\$|\p{Sc})"  # of a currency
# In these two templates, G stands for the mark that groups thousands and D for the decimal mark.
_THOUSANDS = r"[1-9]\d{0,2}(?:[G' ]\d{3})+|[1-9]\d?(?:G\d\d)+G\d{3}"  # the second is India's way
_TEMPLATE = rf"[+-]?(?:(?:(?:{_THOUSANDS}|\d+)(?:D\d*)?|D\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))"
_WITH_POINT = _TEMPLATE.replace("G", ",").replace("D", r"\.")
_WITH_COMMA = _TEMPLATE.replace("G", r"\.").replace("D", ",")
_BARE = r"[+-]?(?:(?:\d+D?\d*|D\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity|nan))"
# Replacements that leave just a sign, digits and marks.
_RESPELLINGS = {
    "−": "-",
    "’": "'",
    # Ledgers write zero as `$ -`, and a negative amount as `(12)` or `12-`.
    rf"^{_SIGN} *-$|^- *{_SIGN}$": "0",
    rf"^([(+-]?){_SIGN} *| *(?:{_SIGN}|%)(\)?)$": r"\1\2",
    r"^\(([^()+-]+)\)$|^([\d.,]+)-$": r"-\1\2",
}
_WITH_UNIT = r"[+-]?\p{Sc}?\d[\d.,]* ?(?:[\pL°/]{1,8}\d?|\p{Ll}[\pL./ ]{1,20})|[A-Z]{2,3}\$? [+-]?\d[\d.,]*"
_COMMON_UNITS = (
    f"(?i:{UNITS}|cg|µ[gm]|[kcmµ]?l|oz|in|k|sec|hrs?|d|days|mo|months|y|yrs?|years|k?wh?|hp|cc|mph|bpm|px"
    f"|{CURRENCY_CODES}|jpy|cny|inr|cad|aud)|[CF]"
)


def decimal_mark_of(rows: Sequence[TextRow], separator: str) -> str | None:
    """The mark that a file's first rows prove it to use, if they prove one and only one."""
    cells = {cell.strip(" %$€£") for row in rows for cell in row}
    cells = {cell for cell in cells if not re.fullmatch(ADDRESS, cell)}
    has_point = any(map(re.compile(f"(?!{_WITH_COMMA}$){_WITH_POINT}").fullmatch, cells))
    has_comma = any(map(re.compile(f"(?!{_WITH_POINT}$){_WITH_COMMA}").fullmatch, cells))
    if has_point != has_comma and (has_point or separator != ","):
        return "." if has_point else ","
    return None


def expected_marks(header: TableHeader, trained: Mapping[str, str]) -> Mapping[str, str]:
    """Each column's decimal mark in a new file: that of training, unless the file shows the other one."""
    shown = decimal_mark_of(header.sample, header.separator)
    if shown is None:
        return trained
    others = {name_key(name) for name, mark in trained.items() if mark != shown}
    had_other = [name_key(name) in others for name in header.names]
    if decimal_mark_of([list(compress(row, had_other)) for row in header.sample], header.separator):
        return dict.fromkeys(trained, shown)
    if shown in trained.values():  # the training file mixed the marks too
        return trained
    return dict.fromkeys(trained, IN_DOUBT)  # only columns that the model does not know show the other mark


def bare_numbers(levels: Levels, mark: str | None) -> np.ndarray | None:
    """Each level's float, if all are bare numbers or missing. None if they need `Numerals`."""
    if mark == IN_DOUBT and any_contains(levels.texts[levels.is_present], "."):
        return None
    if levels.is_present.any() and not levels.all_match(_BARE.replace("D", "," if mark == "," else r"\.")):
        return None
    texts = np.where(levels.is_present, levels.texts, "nan")
    return np.array([float(text.replace(",", ".")) for text in texts.tolist()], np.float64)


class Numerals:
    """A column's texts, taken as numbers."""

    def __init__(self, levels: Levels) -> None:
        self.levels = levels
        self._texts = replaced(levels.texts, _RESPELLINGS)
        self._fits_point = matches(self._texts, _WITH_POINT)
        self._fits_comma = matches(self._texts, _WITH_COMMA)
        self.is_number = self._fits_point | self._fits_comma

    def unit(self) -> str:
        """The percent sign or currency that the column carries, if any."""
        units = np.full(len(self._texts), "", object)
        may_have_unit = self.is_number & (self._texts != self.levels.texts)
        units[may_have_unit] = replaced(self.levels.texts[may_have_unit], {rf"({_SIGN}|%)|[\d.,]+|.": r"\1"})
        has_unit = units != ""
        if not has_unit.any():
            return ""
        unit = units[has_unit.argmax()]
        # Beside percentages, a bare 12 could be 12% or 1200%. A currency that is left out changes nothing.
        needs_unit = self.is_number & ~matches(self._texts, r"0*[.,]?0*") if unit == "%" else has_unit
        self.levels.refuse(needs_unit & (units != unit), "but also {}; give all one unit.", has_unit)
        return str(unit)

    def decimal_mark(self, usual: str | None, is_given: bool) -> str | None:
        """The column's own mark if it shows one, else the file's; None if it makes no difference."""
        needs_point = self._fits_point & ~self._fits_comma
        needs_comma = self._fits_comma & ~self._fits_point
        rare, common = sorted([needs_point, needs_comma], key=self.levels.n_cells)
        self.levels.refuse(rare, "but also {}; use one decimal mark throughout.", common)
        if common.any():
            own = "." if needs_point.any() else ","
            if is_given and own != usual:  # a few typos must not change the other numbers a thousandfold
                fits_both = self._fits_point & self._fits_comma & matches(self._texts, ".*[.,].*")
                if self.levels.n_cells(fits_both) >= self.levels.n_cells(common):
                    self.levels.refuse(common, f"which does not fit --decimal {usual}; correct it.")
            return own
        if usual in (None, IN_DOUBT):
            in_doubt = self.is_number & matches(self._texts, ".*[.,].*" if usual == IN_DOUBT else ".*,.*")
            advice = "give --decimal . or --decimal ,"
            self.levels.refuse(in_doubt, f"whose mark may be for decimals or thousands; {advice}")
        return usual

    def values(self, mark: str | None, unit: str) -> np.ndarray:
        """Each level's float, or NaN if it is missing."""
        marks = {"[' .]" if mark == "," else "[' ,]": "", ",": "."}
        texts = np.where(self.is_number & self.levels.is_present, replaced(self._texts, marks), "nan")
        if unit != "%":
            return texts.astype(np.float64)
        # Moving the point gives the float that 0.071 is; dividing 7.1 by 100 may not.
        moved = replaced(texts, {r"^([-+.\d]+)$": r"\1e-2"})
        return moved.astype(np.float64) / np.where(moved == texts, 100, 1)


def refuse_units(levels: Levels) -> None:
    """Refuse many different amounts with a unit, as in `12.5 kg`, which would make poor categories."""
    if len(levels.texts) <= MAX_AMOUNTS_AS_CATEGORIES:
        return
    is_amount = levels.matching(_WITH_UNIT)
    if is_amount.sum() > MAX_AMOUNTS_AS_CATEGORIES and levels.n_cells(is_amount) > 0.9 * levels.n_cells(
        levels.is_present
    ):
        amounts = levels.texts[is_amount]
        units = np.array(list(set(replaced(amounts, {r"[-+\d., ]+": ""}))), object)
        # Codes, such as the postcodes 100xx, have one length and no decimals. So may heights in cm.
        are_codes = (
            len(set(map(len, amounts))) == 1
            and matches(amounts, r"\d+\pL+|\pL+ \d+").all()
            and not matches(units, _COMMON_UNITS).any()
        )
        if len(units) <= 2 and not are_codes:
            levels.refuse(is_amount, "a number with a unit; remove the units, or give --text COLUMN.")


def keeping_digits(floats: np.ndarray, levels: Levels) -> np.ndarray:
    """The levels' floats or, if those are long and whole, their integers, which the library checks."""
    if not (has_long_numbers(floats) and levels.all_match(r"[+-]?\d{1,20}(?:\.0*)?")):
        return floats
    integers = [int(text.partition(".")[0]) for text in levels.texts[levels.is_present]]
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= min(integers) and max(integers) <= np.iinfo(dtype).max:
            exact = floats.astype(object)
            exact[levels.is_present] = integers
            return exact.astype(dtype) if levels.is_present.all() else exact
    return floats
