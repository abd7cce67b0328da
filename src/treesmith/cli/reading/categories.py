"""Text columns: one spelling for each category."""

import unicodedata
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from treesmith.cli.reading.cells import Levels
from treesmith.cli.reading.spelling import word_key, yes_or_no
from treesmith.data.scalars import Category
from treesmith.data.schema import Column

MAX_LEVELS_COMPARED = 50_000
RARE = 0.2  # a spelling this rare beside another is a slip; more common ones, such as mW and MW, may be meant


def learn_categories(levels: Levels, exact: bool) -> tuple[pa.Array, list[str]]:
    """Each level's category, and notes on the spellings that were merged."""
    texts = pc.utf8_trim_whitespace(levels.raw).to_pylist()
    texts = [text if text.isascii() else unicodedata.normalize("NFC", text) for text in texts]
    respelt: dict[str, str] = {}
    if not exact and len(texts) <= MAX_LEVELS_COMPARED:
        counts = Counter[str]()
        for text, count in zip(texts, levels.counts.tolist(), strict=True):
            counts[text] += count
        usual: dict[str, str] = {}
        for text, count in counts.most_common():
            word = usual.setdefault(word_key(text), text)
            is_slip = len(text) > 2 and count <= max(RARE * counts[word], counts[word] > 1)
            if word != text and (is_slip or (len(text) > 1 and yes_or_no(text) is not None)):
                respelt[text] = word
    notes = [f"{text!r} read as {word!r}" for text, word in respelt.items()]
    notes[3:] = [f"{len(notes) - 3:,} more spellings merged"] if len(notes) > 3 else []
    return pa.array([respelt.get(text, text) or None for text in texts], pa.string()), notes


class KnownCategories:
    """Finds the category of a model that a text stands for."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self._by_meaning: dict[str | bool, Category | None] = {}
        for category in column.categories:
            meaning = _meaning(str(category))
            self._by_meaning[meaning] = None if meaning in self._by_meaning else category

    def find(self, text: str) -> Category | None:
        """As `predict` would in Python, or else by the spellings that `learn_categories` merges."""
        code = self._column.codes.get(text)
        if code is None:
            code = self._column.spellings.find(text, repr(self._column.name))
        return self._by_meaning.get(_meaning(text)) if code is None else self._column.categories[code]


def _meaning(text: str) -> str | bool:
    answer = yes_or_no(text)
    return word_key(text) if answer is None else answer
