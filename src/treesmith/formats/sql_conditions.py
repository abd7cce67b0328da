"""A split as an SQL condition on the original columns."""

from collections.abc import Iterable, Sequence

from treesmith.data.schema import Column
from treesmith.formats.sql_dialect import LAST_MOMENT, Dialect
from treesmith.tree.tree import CATEGORY, OBLIQUE, Tree

# DuckDB and SQLite refuse expressions more than 1,000 deep, and each addition is one level.
LONGEST_PLAIN_SUM = 800
TERMS_PER_SUBQUERY = 200
NEVER = "1 = 0"
_TRUTHS = ("yes", "no", "true", "false", "t", "f")


class Conditions:
    """Writes each split as a condition that is never true of a missing value or an unseen category."""

    def __init__(self, dialect: Dialect, columns: Sequence[Column], names: Sequence[str]) -> None:
        self._dialect = dialect
        self._columns = columns
        self._names = [dialect.identifier(name) for name in names]
        self._spellings: dict[int, tuple[str, list[str]]] = {}
        self._running_total = "total"
        while self._running_total in {name.lower() for name in names}:  # it would hide that column
            self._running_total += "_"

    def of(self, tree: Tree, node: int) -> str:
        """The condition for going right where missing values go left, and else for going left."""
        kind, feature, threshold = tree.kind.item(node), tree.feature.item(node), tree.threshold.item(node)
        if kind == OBLIQUE:
            return f"{self._projection(tree, node)} <= {self._dialect.double(threshold)}"
        column, to_right = self._columns[feature], tree.missing_left.item(node)
        members = tree.terms_of(node)[0].tolist()
        if column.kind == "category":
            codes = range(len(column.categories))
            left = set(members) if kind == CATEGORY else {code for code in codes if code <= threshold}
            return self._among(feature, (code for code in codes if (code in left) != to_right))
        if column.kind == "date" and kind != CATEGORY:
            return self._date_cut(feature, threshold, to_right)
        value = self._number(feature)
        if to_right and column.kind == "number":  # NaN fails the other tests as it is
            value = self._dialect.without_nan(value)
        if kind != CATEGORY:
            return f"{value} {'>' if to_right else '<='} {self._dialect.double(threshold)}"
        if not members:
            return f"{value} IS NOT NULL" if to_right else NEVER
        return f"{value} {'NOT IN' if to_right else 'IN'} ({', '.join(map(str, members))})"

    def sum_in_order(self, terms: list[str], plus: str = " + ") -> str:
        """Add from first to last, since another order would round differently."""
        if len(terms) <= LONGEST_PLAIN_SUM:
            return f"({plus.join(terms)})"
        total, steps = self._running_total, list[str]()
        for step, start in enumerate(range(0, len(terms), TERMS_PER_SUBQUERY)):
            addends = [total] * (step > 0) + terms[start : start + TERMS_PER_SUBQUERY]
            source = f" FROM step_{step - 1}" if step else ""
            steps.append(f"step_{step} AS (SELECT {plus.join(addends)} AS {total}{source})")
        return f"(WITH {', '.join(steps)} SELECT {total} FROM step_{len(steps) - 1})"

    def _projection(self, tree: Tree, node: int) -> str:
        features, weights = (array.tolist() for array in tree.terms_of(node))
        terms = zip(map(self._dialect.double, weights), map(self._number, features), strict=True)
        return self.sum_in_order([f"{weight} * {value}" for weight, value in terms])

    def _number(self, feature: int) -> str:
        """A column as the float that the tree compares, whatever its type in the database."""
        dialect, column, name = self._dialect, self._columns[feature], self._names[feature]
        if column.kind == "date":
            return dialect.as_microseconds(name, column.time_zone is not None)
        if column.kind == "category":
            codes = range(len(column.categories))
            name = f"CASE {' '.join(f'WHEN {self._among(feature, [k])} THEN {k}' for k in codes)} END"
        return dialect.as_double(dialect.as_integer(name) if column.kind == "boolean" else name)

    def _date_cut(self, feature: int, threshold: float, to_right: bool) -> str:
        name, has_zone = self._names[feature], self._columns[feature].time_zone is not None
        if threshold >= LAST_MOMENT:
            return NEVER if to_right else f"{name} IS NOT NULL"
        value = self._dialect.as_moment(name, has_zone)
        return f"{value} {'>' if to_right else '<='} {self._dialect.moment(threshold, has_zone)}"

    def _among(self, feature: int, codes: Iterable[int]) -> str:
        if feature not in self._spellings:
            self._spellings[feature] = self._spell_categories(feature)
        value, constants = self._spellings[feature]
        listed = ", ".join(constants[code] for code in codes)
        return f"{value} IN ({listed})" if listed else NEVER

    def _spell_categories(self, feature: int) -> tuple[str, list[str]]:
        """A category column, and each of its categories, in types that the database will compare."""
        dialect, categories, name = self._dialect, self._columns[feature].categories, self._names[feature]
        if all(isinstance(category, bool) for category in categories):
            return dialect.as_integer(name), [str(int(category)) for category in categories]
        if not any(isinstance(category, str) for category in categories):
            return name, [dialect.constant(category) for category in categories]
        # An ENUM cannot be compared with a string that it lacks, hence the cast. But a database may have
        # loaded yes and no as BOOLEAN, and then the literals must be left to follow its type.
        are_truths = all(str(category).lower() in _TRUTHS for category in categories)
        constants = [dialect.constant(str(category)) for category in categories]
        return (name if are_truths else dialect.as_text(name)), constants
