"""Read a training file's target, as classes or as amounts."""

import numpy as np

from treesmith.cli.identifiers import identifier_reason
from treesmith.cli.reading.categories import yes_or_no
from treesmith.cli.reading.cells import MISSING_WORDS, TypedCells

MAX_NUMBERED_CLASSES = 20
_NO_CLASS = {*MISSING_WORDS, "?", "."} - {"none"}  # "none" and "-" are often real classes


def refuse_missing_words(target: TypedCells) -> None:
    for code, word in enumerate(target.levels):
        if word.lower() in _NO_CLASS and (is_word := target.values == code).any():
            advice = f"remove such rows or, if that is a class, give --text {target.name}"
            raise target.error(is_word.argmax(), f"has {word!r}, but every row needs a target; {advice}.")


def read_target(column: TypedCells, task: str | None) -> tuple[np.ndarray, bool]:
    """The target's values, and whether they are classes."""
    y = column.complete("a target")
    name = column.name
    if column.kind == "date":
        raise ValueError(f"The target {name!r} holds dates; if those are classes, give --text {name}.")
    if column.kind == "category" and task == "regress":  # as for the uplift on a yes-or-no outcome
        answers = {text: yes_or_no(text) for text in set(y)}
        if None in answers.values():
            row = next(row for row, text in enumerate(y) if answers[text] is None)
            raise column.error(row, f"has {y[row]!r}, but a regression needs numbers.")
        return np.array([answers[text] for text in y], float), False
    if column.kind == "category" and task is None and identifier_reason(column):
        raise ValueError(f"Most rows have their own {name!r}; if those are classes, give --task classify.")
    if column.kind != "number":
        return y, task != "regress"
    is_whole = (y == np.floor(y)) & (abs(y) < 2**63)
    if task is None:
        n_values = len(np.unique(y)) if is_whole.all() else np.inf
        task = "classify" if n_values <= max(2, min(MAX_NUMBERED_CLASSES, len(y) / 3)) else "regress"
    if task == "classify" and not is_whole.all():
        row = int(is_whole.argmin())
        raise column.error(row, f"has {y[row]}; if that is a class, give --text {name}.")
    return (y.astype(np.int64), True) if task == "classify" else (y, False)
