"""Text columns: one spelling for each category."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treesmith.cli.reading.cells import Levels
from treesmith.cli.reading.spelling import word_key, yes_or_no
from treesmith.data.schema import Category

MOST_LEVELS_COMPARED = 50_000
RARE = 0.2  # a spelling this rare beside another is a slip; more common ones, such as mW and MW, may be meant


def learn_categories(levels: Levels, exact: bool) -> tuple[pa.Array, list[str]]:
    """Each level's category, and notes on the spellings that were merged."""
    texts = pc.utf8_trim_whitespace(levels.raw).to_pylist()
    texts = [text if text.isascii() else unicodedata.normalize("NFC", text) for text in texts]
    respelt: dict[str, str] = {}
    if not exact and len(texts) <= MOST_LEVELS_COMPARED:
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

    def __init__(self, categories: Sequence[Category]) -> None:
        self._exact = {str(category): category for category in categories}
        self._loose: dict[Any, Category | None] = {}
        for category in categories:
            for key in self._keys(str(category), isinstance(category, str)):
                # A key that fits two categories finds neither.
                self._loose[key] = category if self._loose.get(key, category) == category else None
        self._are_text = any(isinstance(category, str) for category in categories)

    def find(self, text: str) -> Category | None:
        for spelling in (text, text.strip()):
            if spelling in self._exact:
                return self._exact[spelling]
        found = (self._loose.get(key) for key in self._keys(text, self._are_text))
        return next((category for category in found if category is not None), None)

    @staticmethod
    def _keys(text: str, is_code: bool) -> list[Any]:
        key = word_key(text)
        if is_code:  # 7.0 is the code 7, but 007 is not
            keys: list[Any] = [key.removesuffix(".0") if key.removesuffix(".0").isdigit() else key]
        else:
            try:
                keys = [int(key) if key.lstrip("-").isdigit() else float(key)]
            except ValueError:
                keys = []
        answer = yes_or_no(text)
        return keys if answer is None else [*keys, answer]
