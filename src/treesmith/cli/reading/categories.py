"""Text columns: one spelling for each category."""

import re
import unicodedata
from collections import Counter

from treesmith.cli.reading.cells import Levels
from treesmith.data.scalars import Category
from treesmith.data.schema import Column
from treesmith.data.spelling import evenly_spaced
from treesmith.data.targets import YES_OR_NO

MAX_LEVELS_COMPARED = 50_000
# A spelling this rare beside another is a typo. More common ones, such as mW and MW, may both be meant.
MAX_TYPO_SHARE = 0.2
_TYPOGRAPHY = str.maketrans("‘’“”–—−", "''\"\"---")
_UNPADDED_NUMBER = re.compile(r"\s*(0|[1-9][0-9]*)(?:\.0)?\s*")


def word_key(text: str) -> str:
    """A key that is equal for spellings that differ in case, spacing, typography or a closing period."""
    text = evenly_spaced(text).casefold().removesuffix(".")
    return text if text.isascii() else text.translate(_TYPOGRAPHY)


def tidied(text: str) -> str:
    """A category without spaces around it, and with each accented letter as one character."""
    return unicodedata.normalize("NFC", text.strip())


def yes_or_no(text: str) -> bool | None:
    return YES_OR_NO.get(word_key(text))


def learn_categories(levels: Levels, exact: bool) -> tuple[list[str | None], list[str]]:
    """Each level's category, and notes on the spellings that were merged. If `exact`, none are merged."""
    texts = list(map(tidied, levels.raw.tolist()))
    respelt: dict[str, str] = {}
    if not exact and len(texts) <= MAX_LEVELS_COMPARED:
        counts = Counter[str]()
        for text, count in zip(texts, levels.counts.tolist(), strict=True):
            counts[text] += count
        usual: dict[str, str] = {}
        for text, count in counts.most_common():
            word = usual.setdefault(word_key(text), text)
            is_typo = len(text) > 2 and (count <= MAX_TYPO_SHARE * counts[word] or count == 1 < counts[word])
            if word != text and (is_typo or (len(text) > 1 and yes_or_no(text) is not None)):
                respelt[text] = word
    notes = [f"{text!r} read as {word!r}" for text, word in respelt.items()]
    if len(notes) > 3:
        notes[3:] = [f"{len(notes) - 3:,} more spellings merged"]
    return [respelt.get(text, text) or None for text in texts], notes


class KnownCategories:
    """Finds the category of a model that a text stands for."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self._by_meaning: dict[str | bool, Category | None] = {}  # None if several have that meaning
        for category in column.categories:
            meaning = _meaning(str(category))
            self._by_meaning[meaning] = None if meaning in self._by_meaning else category
        self.has_blank = any(not str(category).strip() for category in column.categories)
        codes = [text for text in column.categories if isinstance(text, str) and text.isdecimal()]
        self._padded_codes = {code.lstrip("0") or "0": code for code in codes if code.startswith("0")}
        # If the codes differ in width, 12 may be a new one as well as 012 without its zero.
        self.can_restore_zeros = len(set(map(len, codes))) == 1

    def find(self, text: str) -> Category | None:
        """Match as the library's `predict` does, or else by the spellings that `learn_categories` merges."""
        code = self._column.codes.get(text)
        if code is None:
            if self.can_restore_zeros and (padded := self.with_leading_zeros(text)):
                return padded
            code = self._column.spellings.find(text, repr(self._column.name))
        return self._by_meaning.get(_meaning(text)) if code is None else self._column.categories[code]

    def with_leading_zeros(self, text: str) -> str | None:
        """The category, such as 02134, that a spreadsheet saves as this text, which is no category itself."""
        number = _UNPADDED_NUMBER.fullmatch(text) if self._padded_codes else None
        if number is None or text in self._column.codes or number[1] in self._column.codes:
            return None
        return self._padded_codes.get(number[1])


def _meaning(text: str) -> str | bool:
    key = word_key(text)
    return YES_OR_NO.get(key, key)
