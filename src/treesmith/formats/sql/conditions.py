"""A split as an SQL condition on the original columns."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cache

from treesmith.data.scalars import read_moment
from treesmith.data.schema import Column
from treesmith.formats.sql.dialect import FIRST_MOMENT, LAST_MOMENT, Dialect
from treesmith.formats.sql.forest import batches
from treesmith.tree.splits import AxisCut, ByKind, CategorySet, ObliqueCut, split_at
from treesmith.tree.tree import ALL_VALUES, AXIS, CATEGORY, OBLIQUE, Tree

NEVER = "1 = 0"
_TRUTHS = ("yes", "no", "true", "false", "t", "f")
_DATETIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d{6})?([+-]\d\d:\d\d)?")  # as `str` writes one


class Conditions:
    """Writes each split as a condition that is never true of a missing value or an unseen category.

    Any two conditions can be joined by AND without brackets.
    """

    def __init__(self, dialect: Dialect, columns: Sequence[Column], names: Sequence[str]) -> None:
        self._dialect = dialect
        self._facts = dialect.facts
        self._columns = columns
        self._names = names
        self._first_names = {self._facts.name_key(name): name for name in reversed(names)}
        self._identifier = cache(self._quote)
        self._moments = cache(self._read_moments)
        self._writers = ByKind[Callable[..., str]](
            "the SQL export", {AXIS: self._axis, CATEGORY: self._categories, OBLIQUE: self._oblique}
        )

    def of(self, tree: Tree, node: int) -> str:
        """The condition for going right where missing values go left, and else for going left."""
        return self._writers[tree.kind.item(node)](split_at(tree, node))

    def _axis(self, cut: AxisCut) -> str:
        column, to_right = self._columns[cut.feature], cut.missing_left
        if column.kind == "category":
            return self._categories(cut.as_category_set(len(column.categories)))
        if column.kind == "date":
            return self._date_cut(cut.feature, cut.threshold, to_right)
        value = self._number(cut.feature)
        if to_right and column.kind == "number" and self._facts.nan_is_greatest:
            value = self._facts.without_nan.format(value)
        if cut.threshold == ALL_VALUES and self._facts.infinities is None:
            return NEVER if to_right else f"{value} IS NOT NULL"
        return f"{value} {'>' if to_right else '<='} {self._dialect.double(cut.threshold)}"

    def _categories(self, split: CategorySet) -> str:
        column, to_right = self._columns[split.feature], split.missing_left
        if column.kind == "category":
            left, codes = set(split.codes), range(len(column.categories))
            return self._among(split.feature, (code for code in codes if (code in left) != to_right))
        value = self._number(split.feature)
        if to_right and column.kind == "number":
            value = self._facts.without_nan.format(value)
        is_member = self._is_in(value, list(map(str, split.codes)))
        return f"{value} IS NOT NULL AND NOT ({is_member})" if to_right else is_member

    def _oblique(self, cut: ObliqueCut) -> str:
        double = self._dialect.double
        terms = [f"{double(weight)} * {self._number(feature)}" for feature, weight in cut.subject]
        return f"{self._dialect.sum_in_order(terms, self._names)} <= {double(cut.threshold)}"

    def _quote(self, feature: int) -> str:
        name = self._names[feature]
        first = self._first_names[self._facts.name_key(name)]
        if first != name:
            raise ValueError(
                f"Columns {first!r} and {name!r} are one name to {self._dialect.name}. "
                "Rename one of them in the database, and give that name in feature_names."
            )
        return self._dialect.identifier(name)

    def _number(self, feature: int) -> str:
        """A column as the float that the tree compares, whatever its type in the database."""
        column, value = self._columns[feature], self._identifier(feature)
        if column.kind == "date":
            value = self._dialect.dates(column.time_zone is not None).microseconds.format(value)
        elif column.kind == "boolean":
            value = self._facts.as_integer.format(value)
        elif column.kind == "category":
            choices = [f"WHEN {self._among(feature, [k])} THEN {k}" for k in range(len(column.categories))]
            value = f"CASE {' '.join(choices)} END" if choices else "NULL"
        return self._facts.as_double.format(value)

    def _date_cut(self, feature: int, threshold: float, to_right: bool) -> str:
        name, has_zone = self._identifier(feature), self._columns[feature].time_zone is not None
        last = LAST_MOMENT if threshold == ALL_VALUES else _last_integer_within(threshold)
        if not FIRST_MOMENT <= last < LAST_MOMENT:  # every date lies on one side
            return f"{name} IS NOT NULL" if (last < FIRST_MOMENT) == to_right else NEVER
        value = self._dialect.as_moment(name, has_zone)
        return f"{value} {'>' if to_right else '<='} {self._dialect.moment(last, has_zone)}"

    def _among(self, feature: int, codes: Iterable[int]) -> str:
        """Whether a column holds one of these categories, in types that the database will compare."""
        dialect, facts, name = self._dialect, self._facts, self._identifier(feature)
        categories = self._columns[feature].categories
        listed = [categories[code] for code in codes]
        types = set(map(type, categories))
        if types == {bool}:
            return self._is_in(facts.as_integer.format(name), [str(int(level)) for level in listed])
        if str not in types:
            value = facts.as_double.format(name) if float in types else name
            return self._is_in(value, [dialect.constant(level) for level in listed])
        if moments := self._moments(feature):
            has_zone = self._columns[feature].time_zone is not None or moments[str(categories[0])][1]
            constants = [dialect.moment(int(moments[str(level)][0]), has_zone) for level in listed]
            return self._is_in(dialect.as_moment(name, has_zone), constants)
        owner = f"Column {self._names[feature]!r}"
        constants = [dialect.string(f"{level}{facts.text_end}", owner) for level in listed]
        text = facts.as_text.format(name)
        if facts.reads_words_as_booleans and all(str(level).lower() in _TRUTHS for level in categories):
            # The database may have loaded yes and no as BOOLEAN, and then bare literals follow that type.
            # If it has text, the second test undoes its collation.
            is_exact = self._is_in(text, [*constants, "'true'", "'false'"])
            return f"{self._is_in(name, constants)} AND {is_exact}"
        return self._is_in(text, constants)

    def _read_moments(self, feature: int) -> dict[str, tuple[float, bool]]:
        """Dates that are categories are kept as text, which each database would spell in its own way."""
        texts = list(map(str, self._columns[feature].categories))
        if not all(map(_DATETIME.fullmatch, texts)):
            return {}
        try:
            moments = {text: read_moment(text) for text in texts}
        except ValueError:  # such as 0000-00-00, which only text can hold
            return {}
        are_distinct = len(set(moments.values())) == len(moments)
        are_alike = len({has_zone for _, has_zone in moments.values()}) == 1
        return moments if are_distinct and are_alike else {}

    def _is_in(self, value: str, constants: list[str]) -> str:
        tests = [f"{value} IN ({', '.join(batch)})" for batch in batches(constants, self._facts.max_list)]
        if len(tests) > 1:
            return f"({' OR '.join(tests)})"
        return tests[0] if tests else NEVER


def _last_integer_within(threshold: float) -> int:
    """The largest integer whose float is at most `threshold`. Far from 1970, microseconds share a float."""
    last = math.floor((Fraction(threshold) + Fraction(math.nextafter(threshold, math.inf))) / 2)
    return last if float(last) <= threshold else last - 1
