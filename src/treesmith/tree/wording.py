"""The words for a split's sides, and for the numbers, dates, names and categories in them."""

import json
import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from treesmith.data.schema import Schema
from treesmith.tree.conditions import BOOLEAN_LEVELS, Condition, Subject, levels_of

# A category that, unquoted, could be read as several categories, as none, or as part of the sentence.
_AMBIGUOUS = re.compile(r'^$|^[\s"]|\s$|[,{}]|\s(and|or)(\s|$)|^missing$')
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


class Symbols(NamedTuple):
    """How comparisons are spelt. The pairs are the formats for one category and for several."""

    at_most: str
    at_least: str
    among: tuple[str, str]
    besides: tuple[str, str]


TYPED = Symbols("<=", ">=", ("= {}", "in {{{}}}"), ("!= {}", "not in {{{}}}"))
TYPESET = Symbols("≤", "≥", TYPED.among, ("≠ {}", "not in {{{}}}"))
ON_AN_EDGE = Symbols("≤", "≥", ("{}", "{}"), ("not {}", "all others"))  # beside the other side's list


def number_text(value: float) -> str:
    """The shortest text that reads back as exactly this number."""
    return repr(value + 0.0).removesuffix(".0")


def node_number_text(number: int) -> str:
    """A node's number at any depth; `str` refuses integers of more than 4,300 digits."""
    return str(number if number.bit_length() < 2000 else Decimal(number))


def printable(value: Any) -> str:
    """A user's name or label, with only its line breaks and control characters spelt out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def category_text(category: Any) -> str:
    text = str(category)
    return printable(json.dumps(text, ensure_ascii=False) if _AMBIGUOUS.search(text) else text)


def date_text(microseconds: float, time_zone: str | None) -> str:
    """A moment in ISO order, without the parts that are zero. A date alone means its first instant."""
    try:
        moment = datetime(1970, 1, 1) + timedelta(microseconds=math.floor(microseconds))
        if time_zone is not None:
            moment = moment.replace(tzinfo=UTC).astimezone(_zone(time_zone))
    except OverflowError:  # outside the years 1 to 9999
        return f"1970-01-01 + {number_text(microseconds)} µs"
    text = moment.isoformat(" ", "auto" if moment.second or moment.microsecond else "minutes")
    return text if time_zone else text.removesuffix(" 00:00")


@dataclass(frozen=True)
class Wording:
    """Puts conditions into words. Numbers are never rounded; a list that is cut short says so."""

    schema: Schema
    max_categories: int | None = None
    max_terms: int | None = None
    symbols: Symbols = TYPED
    threshold_text: Callable[[float], str] = number_text
    complete: frozenset[int] = frozenset()  # features that no row lacks, so `exact` omits "or missing"

    def exact(self, condition: Condition) -> str:
        """Words that are true of missing values and unseen categories too, and safe to join by "and"."""
        name = self.name(condition.subject)
        if self._names_no_value(condition):
            return f"{name} {self._presence(condition)}"
        if self._levels_of(condition) is BOOLEAN_LEVELS:
            condition = self._listing_members(condition)
        words = self._values(condition, name + " ")
        if not condition.missing or self.complete.issuperset(features_of(condition.subject)):
            return words
        return f"(({words}) or missing)" if self._has_two_parts(condition) else f"({words} or missing)"

    def side(self, condition: Condition, other: Condition, mark_missing: bool = False) -> str:
        """One side of a split in short, given the other side. An unseen category counts as missing."""
        return f"{self.name(condition.subject)} {self.outcome(condition, other, mark_missing)}"

    def outcome(self, condition: Condition, other: Condition, mark_missing: bool = False) -> str:
        """`side` without its subject: `<= 12`, `in {C, Q}`, `is missing`."""
        if self._names_no_value(condition):
            return self._presence(condition)
        if self._levels_of(condition) is not None and not self._is_partly_listed(condition):
            condition, others = self._listing_members(condition), self._listing_members(other).among
            if others and len(condition.among or ()) > max(len(others), 3):
                condition = condition._replace(among=None, besides=others)
        return self._values(condition, "") + (" or missing" if mark_missing and condition.missing else "")

    def name(self, subject: Subject) -> str:
        """A column's name, or a sum such as `Age - 0.5·Fare`."""
        if isinstance(subject, int):
            return printable(self.schema.label(subject))
        is_negated = _reads_negated(subject)
        words: list[str] = []
        for feature, weight in subject[: self.max_terms]:
            factor = "" if abs(weight) == 1 else number_text(abs(weight)) + "·"
            signs = ("+ ", "- ") if words else ("", "-")
            words.append(signs[weight < 0 and not is_negated] + factor + self.name(feature))
        if len(words) < len(subject):
            words.append(f"+ … {len(subject) - len(words)} more")
        return " ".join(words)

    def _values(self, condition: Condition, name: str) -> str:
        """The values that pass, after `name`, which is empty or ends in a space."""
        subject, low, high = condition.subject, condition.low, condition.high
        if condition.among is not None:
            return name + self._list(subject, condition.among, self.symbols.among)
        if _reads_negated(subject):
            return self._negated_range(low, high, name)
        parts = []
        if high < math.inf:
            start = f"{self._threshold(subject, low)} < " if low > -math.inf else ""
            parts.append(f"{start}{name}{self.symbols.at_most} {self._threshold(subject, high)}")
        elif low > -math.inf:
            parts.append(f"{name}> {self._threshold(subject, low)}")
        if condition.besides:
            parts.append(name + self._list(subject, condition.besides, self.symbols.besides))
        return " and ".join(parts)

    def _negated_range(self, low: float, high: float, name: str) -> str:
        """`low < sum <= high`, said of minus the sum. Negation is exact, so the same rows pass."""
        if low == -math.inf:
            return f"{name}{self.symbols.at_least} {number_text(-high)}"
        start = f"{number_text(-high)} {self.symbols.at_most} " if high < math.inf else ""
        return f"{start}{name}< {number_text(-low)}"

    def _threshold(self, subject: Subject, value: float) -> str:
        if not isinstance(subject, int):
            return number_text(value)
        column = self.schema.columns[subject]
        return date_text(value, column.time_zone) if column.kind == "date" else self.threshold_text(value)

    def _list(self, subject: Subject, codes: Collection[int], forms: tuple[str, str]) -> str:
        assert isinstance(subject, int)
        column, shown = self.schema.columns[subject], sorted(codes)[: self.max_categories]
        if (levels := levels_of(column)) is not None:
            words = [category_text(levels[code]) for code in shown]
        else:
            words = [
                date_text(code, column.time_zone) if column.kind == "date" else str(code) for code in shown
            ]
        if len(words) < len(codes):
            words.append(f"… {len(codes) - len(words)} more")
        return forms[len(codes) != 1].format(", ".join(words))

    def _names_no_value(self, condition: Condition) -> bool:
        """Whether it lets all values pass or none, and so only asks if there is one."""
        levels = self._levels_of(condition)
        listed = condition.besides if condition.among is None else condition.among
        if levels is not None:
            return not listed or (len(listed) == len(levels) and not self._is_partly_listed(condition))
        return not listed and condition.low == -math.inf and condition.high == math.inf

    def _is_partly_listed(self, condition: Condition) -> bool:
        """Whether the model knows only those of the column's categories that someone wrote in a split."""
        return isinstance(condition.subject, int) and bool(self.schema.columns[condition.subject].unlisted)

    def _presence(self, condition: Condition) -> str:
        values_pass = not condition.besides if condition.among is None else bool(condition.among)
        if values_pass == condition.missing:
            return "is anything" if values_pass else "in {}"
        if isinstance(condition.subject, int) and self.schema.columns[condition.subject].kind == "category":
            return "is a known category" if values_pass else "is missing or unseen"
        return "is not missing" if values_pass else "is missing"

    @staticmethod
    def _has_two_parts(condition: Condition) -> bool:
        return bool(condition.besides) and (condition.low > -math.inf or condition.high < math.inf)

    def _levels_of(self, condition: Condition) -> tuple[Any, ...] | None:
        return (
            levels_of(self.schema.columns[condition.subject]) if isinstance(condition.subject, int) else None
        )

    def _listing_members(self, condition: Condition) -> Condition:
        """The same known levels, as a list of those that pass."""
        if condition.among is not None:
            return condition
        codes = frozenset(range(len(self._levels_of(condition) or ())))
        return Condition(condition.subject, condition.missing, among=codes - condition.besides)


def features_of(subject: Subject) -> list[int]:
    return [subject] if isinstance(subject, int) else [feature for feature, _ in subject]


def _reads_negated(subject: Subject) -> bool:
    """`-a - b <= -5` reads better as `a + b >= 5`."""
    return not isinstance(subject, int) and all(weight < 0 for _, weight in subject)


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):  # a bare offset, or a zone unknown here: UTC is as true
        return UTC
