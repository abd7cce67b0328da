"""Names and constants, as one database spells them."""

import difflib
import math
import re
from collections.abc import Collection
from datetime import datetime, timedelta

import sqlglot

from treesmith.data.scalars import EPOCH
from treesmith.formats.sql.facts import DIALECTS, Dates

_MICROSECOND = timedelta(microseconds=1)
FIRST_MOMENT, LAST_MOMENT = ((end - EPOCH) // _MICROSECOND for end in (datetime.min, datetime.max))
_PLAIN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_$]*")


class Dialect:
    """Writes small pieces of SQL. They are joined as text, which has no limit on depth."""

    def __init__(self, dialect: str) -> None:
        # sqlglot's settings may follow the name, as in "postgres, version=15".
        name, comma, settings = str(dialect).partition(",")
        self.name = name.strip().lower().replace("postgresql", "postgres")
        if self.name not in DIALECTS:
            guesses = difflib.get_close_matches(self.name, DIALECTS, n=1, cutoff=0.8)
            raise ValueError(
                f"dialect is {dialect!r}, whose SQL is not known to agree with predict; give one of "
                f"{', '.join(DIALECTS)}.{''.join(f' Did you mean {guess}?' for guess in guesses)}"
            )
        self.facts = DIALECTS[self.name]
        quoting = sqlglot.Dialect.get_or_raise(self.facts.quoting + comma + settings)
        self._generator = quoting.generator()
        self._folds = self.facts.folds_to_upper and quoting.normalization_strategy != "CASE_SENSITIVE"

    def stored_name(self, name: str) -> str:
        """What the database calls a column that was created under this name, without quotes if possible."""
        return name.upper() if self._folds and _PLAIN_NAME.fullmatch(name) else name

    def identifier(self, name: str) -> str:
        if not name and not self.facts.allows_empty_name:
            raise ValueError(
                f"A column's name is empty, which {self.name} does not allow. Give the name that it has in "
                "the database, as feature_names={'': 'name'}."
            )
        for part in self.facts.forbidden_in_names:
            if part in name:
                raise ValueError(
                    f"Column {name!r} has {part!r} in its name, which {self.name} cannot quote. "
                    "Rename it in the database, and give that name in feature_names."
                )
        escaped = name.replace("\\", self.facts.backslash_in_names)
        return self._generator.generate(sqlglot.exp.to_identifier(escaped, quoted=True))

    def constant(self, value: object) -> str:
        """A class label or a category."""
        if isinstance(value, bool):
            return self.facts.booleans[value]
        if isinstance(value, int | float):
            return str(value) if isinstance(value, int) else self.double(value)
        return self.string(str(value))

    def string(self, text: str, owner: str = "The target") -> str:
        if not text and not self.facts.has_empty_string:
            raise ValueError(
                f"{owner} has the empty string as a value, which {self.name} takes for NULL. "
                "Replace it with another value, or with a missing one, and fit again."
            )
        if re.search(self.facts.unsafe_text, text):
            return self.facts.encoded_string(text)
        return self.facts.string_prefix + self._generator.generate(sqlglot.exp.Literal.string(text))

    def double(self, value: float) -> str:
        """A literal that the database reads as exactly this float."""
        if math.isfinite(value):
            return self.facts.double(value)
        if math.isnan(value):
            return self.facts.nan
        if self.facts.infinities is None:
            raise ValueError(
                f"The model has {value} as an answer or a category, and {self.name} has no infinite numbers. "
                "Fit it with a finite value there."
            )
        return self.facts.infinities[value > 0]

    def dates(self, has_zone: bool) -> Dates:
        return self.facts.zoned_dates if has_zone else self.facts.dates

    def as_moment(self, sql: str, has_zone: bool) -> str:
        """A date column, to compare with `moment`."""
        dates = self.dates(has_zone)
        return (dates.timestamp[0] if dates.timestamp else dates.microseconds).format(sql)

    def moment(self, microseconds: int, has_zone: bool) -> str:
        timestamp = self.dates(has_zone).timestamp
        if timestamp is None:
            return str(microseconds)
        return timestamp[1].format((EPOCH + microseconds * _MICROSECOND).isoformat(" "))

    def sum_in_order(self, terms: list[str], names: Collection[str], plus: str = " + ") -> str:
        """Add from first to last, since another order would round differently."""
        if len(terms) <= self.facts.max_plain_sum:
            return f"({plus.join(terms)})"
        return self.facts.long_sum(terms, names)
