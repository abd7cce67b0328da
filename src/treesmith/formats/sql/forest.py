"""The ways in which databases can add a forest's trees, and pick the class with the largest score.

Floats are always added from first to last, since another order would round differently.
"""

from collections.abc import Collection

TERMS_PER_SUBQUERY = 200
MAX_ARGUMENTS = 100  # SQLite's and Trino's functions take at most 127


def sum_by_subqueries(terms: list[str], names: Collection[str]) -> str:
    """A chain of subqueries, each of which adds some terms. `names` are the table's columns."""
    total = "total"
    while total in {name.lower() for name in names}:  # it would hide that column
        total += "_"
    steps = []
    for step, addends in enumerate(batches(terms, TERMS_PER_SUBQUERY)):
        source = ""
        if step > 0:
            addends = [total, *addends]
            source = f" FROM step_{step - 1}"
        steps.append(f"step_{step} AS (SELECT {' + '.join(addends)} AS {total}{source})")
    return f"(WITH {', '.join(steps)} SELECT {total} FROM step_{len(steps) - 1})"


def sum_by_list(template: str, terms: list[str], names: Collection[str]) -> str:
    """A function that folds a list."""
    return template.format(",\n".join(terms))


def sum_by_short_lists(terms: list[str], names: Collection[str]) -> str:
    """Trino's fold. One array literal holds at most 254 values."""
    arrays = ",\n".join(f"ARRAY[{', '.join(batch)}]" for batch in batches(terms, MAX_ARGUMENTS))
    return f"REDUCE(FLATTEN(ARRAY[{arrays}]), 0e0, (total, term) -> total + term, total -> total)"


def best_by_greatest(scores: list[str], labels: list[str], function: str = "GREATEST") -> str:
    """The label of the largest score, the first if tied."""
    terms = scores
    while len(terms) > 1:
        terms = [
            f"{function}({', '.join(batch)})" if len(batch) > 1 else batch[0]
            for batch in batches(terms, MAX_ARGUMENTS)
        ]
    choices = [f"\nWHEN {score} THEN {label}" for score, label in zip(scores, labels, strict=True)]
    return f"CASE {terms[0]}{''.join(choices[:-1])}\nELSE {labels[-1]} END"


def best_by_list(template: str, scores: list[str], labels: list[str]) -> str:
    """For a database that would copy a CASE's operand into every WHEN."""
    return template.format(scores=", ".join(scores), labels=", ".join(labels))


def best_by_sorting(scores: list[str], labels: list[str]) -> str:
    """SQL Server has GREATEST only from its 2022 release."""
    rows = ",\n".join(
        f"({score}, {place}, {label})"
        for place, (score, label) in enumerate(zip(scores, labels, strict=True))
    )
    return (
        f"(SELECT TOP 1 answer FROM (VALUES {rows}) AS classes (score, place, answer)"
        " ORDER BY score DESC, place)"
    )


def batches(items: list[str], size: int) -> list[list[str]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
