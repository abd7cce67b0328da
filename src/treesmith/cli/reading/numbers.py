"""Numbers as people write them: with decimal commas, grouped thousands, currencies and percent signs."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treesmith.cli.reading.arrow import ArrowArray, any_contains, matches, only, try_cast
from treesmith.cli.reading.cells import Levels
from treesmith.cli.reading.header import TableHeader, name_key
from treesmith.cli.reading.source import TextRow
from treesmith.data.long_integers import merged_pair
from treesmith.data.scalars import MAX_EXACT_INTEGER
from treesmith.data.text_columns import ADDRESS, CURRENCY_CODES, UNITS

IN_DOUBT = "?"  # in place of a decimal mark: not even the point in 1.234 can be taken for one
_SIGN = r"(?:[A-Z]{1,3}\$|\p{Sc})"  # of a currency
# In these two templates, G stands for the mark that groups thousands and D for the decimal mark.
_THOUSANDS = r"[1-9]\d{0,2}(?:[G' ]\d{3})+|[1-9]\d?(?:G\d\d)+G\d{3}"  # the second is India's way
_TEMPLATE = rf"[+-]?(?:(?:(?:{_THOUSANDS}|\d+)(?:D\d*)?|D\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))"
_WITH_POINT = _TEMPLATE.replace("G", ",").replace("D", r"\.")
_WITH_COMMA = _TEMPLATE.replace("G", r"\.").replace("D", ",")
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


def plain_numbers(texts: ArrowArray, mark: str | None) -> ArrowArray | None:
    """Read texts quickly if all are bare numbers or null. None if they need `Numerals`."""
    if mark in (",", IN_DOUBT) and any_contains(texts, "."):
        return None
    return try_cast(pc.replace_substring(texts, ",", ".") if mark == "," else texts, pa.float64())


class Numerals:
    """A column's texts, taken as numbers."""

    def __init__(self, levels: Levels) -> None:
        self.levels = levels
        texts = pc.replace_substring(levels.texts, "−", "-")
        self._units = pc.replace_substring_regex(texts, rf"({_SIGN}|%)|.", r"\1")
        # Ledgers write zero as `$ -`, and a negative amount as `(12)` or `12-`.
        texts = pc.replace_substring_regex(texts, rf"^{_SIGN} *-$|^- *{_SIGN}$", "0")
        texts = pc.replace_substring_regex(texts, rf"^([(+-]?){_SIGN} *| *(?:{_SIGN}|%)(\)?)$", r"\1\2")
        texts = pc.replace_substring_regex(texts, r"^\(([^()+-]+)\)$|^([\d.,]+)-$", r"-\1\2")
        self._texts = pc.replace_substring(texts, "’", "'")
        self._fits_point = matches(self._texts, _WITH_POINT)
        self._fits_comma = matches(self._texts, _WITH_COMMA)
        self.is_number = self._fits_point | self._fits_comma

    def unit(self) -> str:
        """The percent sign or currency that the column carries, if any."""
        units = np.array(self._units.to_pylist(), object)
        has_unit = self.is_number & (units != "")
        if not has_unit.any():
            return ""
        unit = units[has_unit.argmax()]
        # Beside percentages, a bare 12 could be 12% or 1200%. A currency that is left out changes nothing.
        needs_unit = self.is_number & ~matches(self._texts, r"0*[.,]?0*") if unit == "%" else has_unit
        self.levels.refuse(needs_unit & (units != unit), "but also {}; give all one unit.", has_unit)
        return str(unit)

    def decimal_mark(self, usual: str | None) -> str | None:
        """The column's own mark if it shows one, else the file's; None if it makes no difference."""
        needs_point = self._fits_point & ~self._fits_comma
        needs_comma = self._fits_comma & ~self._fits_point
        rare, common = sorted([needs_point, needs_comma], key=self.levels.n_cells)
        self.levels.refuse(rare, "but also {}; use one decimal mark throughout.", common)
        if common.any():
            return "." if needs_point.any() else ","
        if usual in (None, IN_DOUBT):
            in_doubt = self.is_number & matches(self._texts, ".*[.,].*" if usual == IN_DOUBT else ".*,.*")
            advice = "give --decimal . or --decimal ,"
            self.levels.refuse(in_doubt, f"whose mark may be for decimals or thousands; {advice}")
        return usual

    def values(self, mark: str | None, unit: str) -> pa.Array:
        texts = pc.replace_substring_regex(self._texts, "[' .]" if mark == "," else "[' ,]", "")
        texts = only(self.is_number, pc.replace_substring(texts, ",", "."))
        if unit != "%":
            return texts.cast(pa.float64())
        # Moving the point gives the float that 0.071 is; dividing 7.1 by 100 may not.
        moved = pc.replace_substring_regex(texts, r"^([-+.\d]+)$", r"\1e-2")
        return pc.divide(moved.cast(pa.float64()), pc.if_else(pc.equal(moved, texts), 100.0, 1.0))


def refuse_units(levels: Levels) -> None:
    """Refuse many different amounts with a unit, as in `12.5 kg`, which would make poor categories."""
    is_amount = levels.matching(_WITH_UNIT)
    if is_amount.sum() > 12 and levels.n_cells(is_amount) > 0.9 * levels.n_cells(levels.is_present):
        amounts = levels.texts.filter(is_amount)
        units = pc.unique(pc.replace_substring_regex(amounts, r"[-+\d., ]", ""))
        # Codes, such as the postcodes 100xx, have one length and no decimals. So may heights in cm.
        are_codes = (
            pc.count_distinct(pc.utf8_length(amounts)).as_py() == 1
            and matches(amounts, r"\d+\pL+|\pL+ \d+").all()
            and not matches(units, _COMMON_UNITS).any()
        )
        if len(units) <= 2 and not are_codes:
            levels.refuse(is_amount, "a number with a unit; remove the units, or give --text COLUMN.")


def are_long(numbers: ArrowArray) -> bool:
    """Whether some number is 2**53 or more in size, so that a float may lose its last digits."""
    return any(abs(end.as_py() or 0) >= MAX_EXACT_INTEGER for end in pc.min_max(numbers).values())


def keeping_digits(floats: ArrowArray, source: ArrowArray) -> ArrowArray:
    """The floats or, if they are long and their source is whole, integers, which the library checks."""
    if are_long(floats) and not pa.types.is_floating(source.type):
        integers = try_cast(source, pa.int64(), pa.uint64())
        return floats if integers is None else integers
    return floats


def floats_would_merge(numbers: ArrowArray, source: ArrowArray) -> bool:
    """Whether a Parquet column has whole numbers that no threshold can tell apart."""
    if pa.types.is_integer(numbers.type) and merged_pair(numbers.drop_null().to_numpy()):
        return True
    is_too_long = pa.types.is_decimal(source.type) and are_long(numbers)  # even for 64 bits
    return is_too_long and pc.count_distinct(numbers) != pc.count_distinct(source)
