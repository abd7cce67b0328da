"""Find the category that a value stands for, when it is not spelt or typed as it was in training.

`to_python` copies from this file, so it uses only the standard library and the other files that are copied.
"""

import contextlib
import decimal
import itertools
import re
import struct
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from treesmith.data.scalars import MAX_EXACT_INTEGER, Category, is_date_type, plain_category, read_moment
from treesmith.runtime.lazy import cached_property

_NUMERAL = re.compile(r"[-+]?(\d{1,40}\.?\d{0,40}|\.\d{1,40})(e[-+]?\d{1,3})?", re.ASCII)
_FLOAT_OF_WHOLE = re.compile(r"(-?\d+)\.0", re.ASCII)
_BOOLEANS = {"true": 1, "false": 0}

# Gives equal keys to values that count as one category, and None to a value that it does not apply to.
SpellingKey = Callable[[Any], Hashable | None]


class Spellings:
    """A column's categories under ever looser keys. Each index is built when a value first needs it."""

    def __init__(self, categories: Sequence[Category]) -> None:
        self._categories = categories
        self._indexes: dict[SpellingKey, dict[Hashable, list[int]]] = {}

    def find(self, level: Any, label: str) -> int | None:
        """The code of a value that is not among the categories as it stands; None if it is really new."""
        if isinstance(level, bytes):
            level = level.decode(errors="replace")
        if not isinstance(level, str):
            keys = (_moment,) if is_date_type(type(level)) else (_number, _single_precision)
            codes = self._lookup(level, *keys, evenly_spaced)
        elif codes := self._lookup(level, _folded):
            codes = self._lookup(level, evenly_spaced) or codes
        elif self._are_all_words:
            return None
        else:
            # As text, 1.10 and 1.1 may be two codes, so only a category that is a number matches by value.
            codes = self._lookup(level, _number, _moment)
            codes = [code for code in codes if self._may_be_retyped(self._categories[code], level)]
        if len(codes) > 1:
            raise ValueError(
                f"Column {label} holds {level!r}, which could be any of the model's categories "
                f"{[self._categories[code] for code in codes[:5]]}; spell it as one of them."
            )
        if codes and _has_lost_zeros(level, self._categories[codes[0]]):
            raise _other_type(label, level, self._categories[codes[0]])
        return codes[0] if codes else None

    def worth_finding(self, levels: dict[int, Any]) -> Iterable[int]:
        """The keys of the values that may be known. For speed, plain words are ruled out at once."""
        if set(map(type, levels.values())) != {str} or not self._are_all_words:
            return levels
        texts = [text.lower() for text in levels.values()]
        joined = " ".join(texts)
        if not joined.isascii() or " ".join(joined.split()) != joined:
            return levels
        return itertools.compress(levels, map(self._index(_folded).__contains__, texts))

    def check_type(self, levels: Sequence[Any], label: str) -> None:
        """Refuse values, none of them known, of a type that no category can be read as."""
        if self._categories and not any(map(self._could_be_new, levels)):
            raise _other_type(label, levels[0], self._categories[0])

    def check_digits(self, levels: Sequence[Any], label: str) -> None:
        """Refuse floats that were rounded from long whole-number categories."""
        for level in levels:
            if isinstance(level, float) and abs(level) >= MAX_EXACT_INTEGER and level in self._rounded:
                raise ValueError(
                    f"Column {label} holds floats, which have lost the last digits of categories like "
                    f"{self._rounded[level]!r}. Keep it as whole numbers (in pandas, dtype 'Int64') or text."
                )

    @cached_property
    def _rounded(self) -> dict[float, Category]:
        """The categories that no float holds exactly, by the float that they round to."""
        numbers = zip(map(_number, self._categories), self._categories, strict=True)
        return {float(exact): category for exact, category in numbers if exact and float(exact) != exact}

    @cached_property
    def _are_all_words(self) -> bool:
        return not (self._index(_number) or self._index(_moment))

    @cached_property
    def _has_text(self) -> bool:
        return any(isinstance(category, str) for category in self._categories)

    @cached_property
    def _has_one_width(self) -> bool:
        return len({len(str(category)) for category in self._categories}) == 1

    def _may_be_retyped(self, category: Category, text: str) -> bool:
        if not isinstance(category, str) or _number(text) is None:
            return True
        return self._has_one_width and _has_lost_zeros(text, category)

    def _could_be_new(self, level: Any) -> bool:
        if is_date_type(type(level)):
            return bool(self._index(_moment))
        if _number(level) is None and not isinstance(level, float):  # infinity is no numeral
            return self._has_text
        return isinstance(level, str) or bool(self._index(_number))

    def _lookup(self, level: Any, *keys: SpellingKey) -> list[int]:
        """The codes of the categories that match a value, under the first key that matches any."""
        for key in keys:
            if (found := key(level)) is not None and found in self._index(key):
                return self._index(key)[found]
        return []

    def _index(self, key: SpellingKey) -> dict[Hashable, list[int]]:
        if key not in self._indexes:
            index: dict[Hashable, list[int]] = {}
            for code, category in enumerate(self._categories):
                if (found := key(category)) is not None:
                    index.setdefault(found, []).append(code)
            self._indexes[key] = index
        return self._indexes[key]


def evenly_spaced(level: Any) -> str:
    """A key that is equal for texts that differ only in spaces or in Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(level)).split())


def _folded(level: Any) -> str:
    """A key that also ignores case, and is equal for "7" and the "7.0" that it becomes by way of a float."""
    text = evenly_spaced(level).casefold()
    return text[:-2] if text.endswith(".0") and _FLOAT_OF_WHOLE.fullmatch(text) else text


def _number(level: Any) -> decimal.Decimal | None:
    """A key that is equal for 1, 1.0, "1", True and "true"."""
    text = str(level).strip().lower()
    if text in _BOOLEANS:
        return decimal.Decimal(_BOOLEANS[text])
    return decimal.Decimal(text) if _NUMERAL.fullmatch(text) else None


def _single_precision(level: Any) -> float | None:
    """A key that is equal for a fraction in float32 and in float64."""
    if isinstance(level, float) and not level.is_integer() and abs(level) < MAX_EXACT_INTEGER:
        return struct.unpack("f", struct.pack("f", level))[0]
    return None


def _moment(level: Any) -> float | None:
    """A key that is equal for one moment in any type of date, and in the text that a category keeps."""
    if is_date_type(type(level)) or (isinstance(level, str) and level[4:5] == level[7:8] == "-"):
        with contextlib.suppress(ValueError):
            return read_moment(level)[0]
    return None


def _has_lost_zeros(level: Any, category: Category) -> bool:
    """Whether the category is a code like "007", and the value is the 7 that a spreadsheet makes of it."""
    is_padded = isinstance(category, str) and category.isdecimal() and category.startswith("0")
    return is_padded and len(str(plain_category(level))) < len(str(category))


def _other_type(label: str, level: Any, category: Category) -> ValueError:
    return ValueError(
        f"Column {label} holds values like {plain_category(level)!r}, but the model's categories are like "
        f"{category!r}; give the column the type that it had in training."
    )
