"""How one database spells names, constants and the numbers behind dates."""

import math
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Any

from treesmith.extras import require

# These keep NaN as a value, and rank it above every number.
_NAN_IS_GREATEST = ("duckdb", "postgres", "redshift", "snowflake", "spark", "spark2", "databricks", "hive")
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
FIRST_MOMENT, LAST_MOMENT = ((end - _EPOCH) // _MICROSECOND for end in (datetime.min, datetime.max))


class Dialect:
    """Writes small pieces of SQL with sqlglot. They are joined as text, which has no limit on depth."""

    def __init__(self, name: str) -> None:
        sqlglot = require("sqlglot", "sql")
        self.name = name.lower().replace("postgresql", "postgres")
        self._exp = sqlglot.exp
        self._generator = sqlglot.Dialect.get_or_raise(self.name).generator()
        self._templates: dict[str, str] = {}
        self._double_type = self._write(self._exp.DataType.build("DOUBLE"))

    def identifier(self, name: str) -> str:
        # SQLite takes an unknown name in double quotes for a string; in backticks it is an error.
        quoted = self._exp.to_identifier(name, quoted=True)
        return quoted.sql("mysql") if self.name == "sqlite" else self._write(quoted)

    def constant(self, value: Any) -> str:
        """A class label or a category."""
        if isinstance(value, bool):
            return str(int(value)) if self.name == "tsql" else self._write(self._exp.convert(value))
        if isinstance(value, int | float):
            return str(value) if isinstance(value, int) else self.double(value)
        return self._write(self._exp.Literal.string(str(value)), national=not str(value).isascii())

    def double(self, value: float) -> str:
        """A literal that the database reads as exactly this float."""
        if not math.isfinite(value):
            if self.name == "sqlite":
                return "NULL" if math.isnan(value) else "9e999" if value > 0 else "-9e999"
            return self.as_double(f"'{str(value).replace('inf', 'Infinity').replace('nan', 'NaN')}'")
        text = repr(value)
        if self.name == "sqlite":
            # Its parser rounds twice, and so may misread a decimal that lies almost between two floats.
            is_risky = abs(Fraction(text) - Fraction(value)) / Fraction(math.ulp(value)) > 0.45
            return f"{value:.17e}" if is_risky else text
        # Without an exponent it would be a DECIMAL, which only PostgreSQL always converts exactly.
        return text if "e" in text or self.name == "postgres" else text.removesuffix(".0") + "e0"

    def moment(self, microseconds: float, has_zone: bool) -> str:
        """The last timestamp that is at most `microseconds`, to compare with `as_moment`."""
        whole = min(max(math.floor(microseconds), FIRST_MOMENT), LAST_MOMENT)
        if self.name == "sqlite":
            return str(whole)
        text = (_EPOCH + whole * _MICROSECOND).isoformat(" ") + ("+00:00" if has_zone else "")
        return self.as_moment(f"'{text}'", has_zone)

    def as_double(self, sql: str) -> str:
        return f"CAST({sql} AS {self._double_type})"

    def as_integer(self, sql: str) -> str:
        return self._apply("CAST({} AS INT)", sql)

    def as_text(self, sql: str) -> str:
        return self._apply("CAST({} AS TEXT)", sql)

    def as_moment(self, sql: str, has_zone: bool) -> str:
        if self.name == "sqlite":
            return self.as_microseconds(sql, has_zone)
        return self._apply("CAST({} AS TIMESTAMPTZ)" if has_zone else "CAST({} AS TIMESTAMP)", sql)

    def as_microseconds(self, sql: str, has_zone: bool) -> str:
        if self.name == "sqlite":
            # Dates are ISO text, and strftime rounds it to milliseconds, so the fraction is read apart.
            whole = f"SUBSTR({sql}, 1, 19) || LTRIM(SUBSTR({sql}, 20), '.0123456789')"
            fraction = f"CAST('0' || SUBSTR({sql}, 20) AS REAL)"
            return f"(STRFTIME('%s', {whole}) * 1000000 + ROUND({fraction} * 1000000))"
        moment = self.as_moment(sql, has_zone)
        if self.name == "duckdb":
            return self.as_double(f"EPOCH_US({moment})")
        return self.as_double(self._apply("EPOCH({}) * 1000000", moment))

    def without_nan(self, sql: str) -> str:
        """Make NaN fail `>` and `NOT IN`, as NULL does."""
        return f"NULLIF({sql}, {self.double(math.nan)})" if self.name in _NAN_IS_GREATEST else sql

    def fails(self, condition: str) -> str:
        """True where the condition is false or NULL."""
        if self.name in ("duckdb", "postgres", "sqlite", "mysql", "bigquery"):
            return f"({condition}) IS NOT TRUE"
        return f"CASE WHEN {condition} THEN 1 ELSE 0 END = 0"

    def greatest(self, terms: list[str]) -> str:
        if len(terms) > 100:  # SQLite's functions take at most 127 arguments
            return self.greatest([self.greatest(terms[k : k + 100]) for k in range(0, len(terms), 100)])
        function = "MAX" if self.name == "sqlite" else "GREATEST"
        return terms[0] if len(terms) == 1 else f"{function}({', '.join(terms)})"

    def _apply(self, template: str, sql: str) -> str:
        """Translate a DuckDB expression with one slot, and fill the slot."""
        if template not in self._templates:
            parsed = self._exp.maybe_parse(template.format("slot__"), dialect="duckdb")
            self._templates[template] = self._write(parsed)
        return self._templates[template].replace("slot__", sql)

    def _write(self, expression: Any, national: bool = False) -> str:
        # SQL Server loses what its code page lacks, unless the string is marked as Unicode.
        return ("N" if national and self.name == "tsql" else "") + self._generator.generate(expression)
