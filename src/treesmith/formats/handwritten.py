"""Reading the names, codes and dates that people write, whether in a JSON tree or in node objects."""

import datetime
import difflib
import reprlib
import unicodedata
import zoneinfo
from collections.abc import Iterable, Mapping
from typing import Any

from treesmith.data.scalars import EPOCH, Category
from treesmith.data.schema import Column
from treesmith.runtime.lazy import cached_property

MAX_WRITTEN_NODES = 2_000_000
MAX_WRITTEN_FEATURES = 20_000_000  # hashed text has a million columns or more
PROBABILITY_SUM_TOLERANCE = 1e-5  # lets a person write a third with six digits

_SHORT = reprlib.Repr()
_SHORT.maxlevel, _SHORT.maxlist, _SHORT.maxstring = 1, 12, 60


class NameIndex:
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


def suggestion(word: str, known: Iterable[object]) -> str:
    """The end of a message, if one of the known words is close."""
    by_lower_case = {str(item)[:200].lower(): item for item in known}
    close = difflib.get_close_matches(word[:200].lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[close[0]]!r}?" if close else ""


def shown(value: object) -> str:
    """A value as a message quotes it: short, whatever it holds."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge number"
    return _SHORT.repr(value)


def is_code(item: Category) -> bool:
    """Whether it is a whole number that a category split can list as it is."""
    return isinstance(item, int | float) and abs(item) < 2**31 and item == int(item)


def read_date_threshold(text: str, column: Column) -> float:
    """ISO text as microseconds since 1970. Text with no offset is in the column's time zone."""
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"threshold is {shown(text)}, but it should be an ISO date like 2024-01-31"
        ) from None
    if moment.tzinfo is not None and column.time_zone is None:
        raise ValueError(f"threshold {shown(text)} has a time zone, but its feature has none in time_zones")
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=_time_zone(column.time_zone))
    return float((moment - EPOCH.replace(tzinfo=datetime.UTC)) // datetime.timedelta(microseconds=1))


def _time_zone(name: str | None) -> datetime.tzinfo:
    try:
        return datetime.UTC if name is None or name == "UTC" else zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"the time zone {shown(name)} is unknown; give the threshold an offset, "
            "as in 2024-01-31T00:00+01:00"
        ) from None
