"""Find what a name in a hand-written file stands for."""

import difflib
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any


class Names:
    """Indices by name. An accent may be one character or two, which look the same in an editor."""

    def __init__(self, indices: Mapping[Any, int]) -> None:
        self._indices = indices

    def find(self, name: Any) -> int | None:
        if name in self._indices or not isinstance(name, str):
            return self._indices.get(name)
        return self._by_composed_name.get(unicodedata.normalize("NFC", name))

    def suggest(self, name: Any) -> str:
        return suggestion(name, self._indices) if isinstance(name, str) else ""

    @cached_property
    def _by_composed_name(self) -> dict[str, int]:
        named = self._indices.items()
        return {unicodedata.normalize("NFC", name): index for name, index in named if isinstance(name, str)}


def suggestion(word: str, known: Iterable[Any]) -> str:
    """The end of a message, if one of the known words is close."""
    by_lower_case = {str(item)[:200].lower(): item for item in known}
    close = difflib.get_close_matches(word[:200].lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[close[0]]!r}?" if close else ""
