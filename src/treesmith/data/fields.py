"""How one value of each kind of column becomes the number that a tree compares.

`to_python` copies from this file, so it uses only the standard library and the other files that are copied.
"""

from collections.abc import Collection, Sequence
from math import nan
from typing import Any

from treesmith.data.scalars import (
    Category,
    exact_number,
    is_date_type,
    is_missing,
    is_period,
    plain_category,
    read_moment,
)
from treesmith.data.spelling import Spellings


class Field:
    """A column that the model uses. `read` gives a value's number, or NaN if it is missing."""

    categories: Sequence[Category] = ()
    ready_type: type | None = None  # a value of this type needs no reading
    expected = ""

    def __init__(self, name: str | int) -> None:
        self.name = name

    def read(self, value: Any) -> float:
        raise NotImplementedError

    def _is_blank(self, value: Any) -> bool:
        refuse_collection(value, self.name)
        return is_missing(value)

    def _refusal(self, value: Any) -> ValueError:
        return ValueError(f"Column {self.name!r} should hold {self.expected}, but it has {value!r:.100}.")


class NumberField(Field):
    """A boolean is 0 or 1. `long_thresholds` are those of 2**53 or more, where floats skip whole numbers."""

    ready_type = float
    expected = "numbers or booleans"

    def __init__(self, name: str | int, long_thresholds: Collection[float] = ()) -> None:
        super().__init__(name)
        self.long_thresholds = long_thresholds

    def read(self, value: Any) -> float:
        if type(value) is not int and type(value) is not bool:
            if value is None or self._is_blank(value):
                return nan
            if is_date_type(type(value)):
                raise self._refusal(value)
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            raise self._refusal(value) from None
        if self.long_thresholds and number in self.long_thresholds and exact_number(value, number) != number:
            raise ValueError(
                f"Column {self.name!r} holds {value}, which is too long to be told apart from a threshold as "
                "a float (the limit is 2**53)."
            )
        return number


class DateField(Field):
    """A date is its microseconds since 1970, in UTC if the column has a time zone."""

    expected = "dates, such as '2024-01-31' or '2024-01-31T13:05:00'"

    def __init__(self, name: str | int, has_zone: bool = False) -> None:
        super().__init__(name)
        self.has_zone = has_zone

    def read(self, value: Any) -> float:
        if type(value) is not str:
            if value is None or self._is_blank(value):
                return nan
            if not (isinstance(value, str) or is_date_type(type(value)) or is_period(value)):
                raise self._refusal(value)
        try:
            moment, has_zone = read_moment(value)
        except (ValueError, OverflowError):
            raise self._refusal(value) from None
        if has_zone != self.has_zone:
            raise ValueError(
                f"Column {self.name!r} holds {value!r}, but the model expects dates "
                f"{'without' if has_zone else 'with'} a time zone."
            )
        return float(moment)


class CategoryField(Field):
    """A category is its index. One that the model never saw counts as missing."""

    def __init__(self, name: str | int, categories: Sequence[Category]) -> None:
        super().__init__(name)
        self.categories = categories
        self._codes = {category: float(code) for code, category in enumerate(categories)}
        self._spellings = Spellings(categories)

    def read(self, value: Any) -> float:
        if type(value) is not str and type(value) is not int:
            if value is None or self._is_blank(value):
                return nan
            if not is_date_type(type(value)):
                self._spellings.check_digits([value], repr(self.name))
                value = value if isinstance(value, bytes) else plain_category(value)
        code = self._codes.get(value)
        return self._respelt(value) if code is None else code

    def _respelt(self, value: Any) -> float:
        code = self._spellings.find(value, repr(self.name))
        if code is None:
            self._spellings.check_type([value], repr(self.name))
            return nan
        return float(code)


def refuse_collection(value: Any, name: Any) -> None:
    if isinstance(value, Collection) and not isinstance(value, str | bytes):
        raise ValueError(
            f"Column {name!r} holds a whole {type(value).__name__}, where one value should be. A dict is one "
            "row; for several rows, make a dict of each."
        )
