"""Check what comes with each row of a table: its target and its weight."""

from collections import Counter
from typing import Any

import numpy as np

from treesmith.data.alignment import refuse_sparse_or_masked
from treesmith.data.long_integers import has_long_numbers
from treesmith.data.schema import Name, plain_name
from treesmith.data.values import read_vector, with_levels

MAX_COUNTED_LABEL = 10_000  # whole labels below this are counted, which is quicker than sorting them
YES_OR_NO = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_ONLY_FOR_REGRESSORS = " Only the regressors take several targets; for classes, use MultiOutputClassifier."


def read_classes(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted class labels, and each row's index among them."""
    y = _vector(y, "y", n_rows)
    if y.dtype.kind in "biu" and y.min() >= 0 and y.max() < MAX_COUNTED_LABEL:
        is_class = np.bincount(y.astype(np.intp, copy=False)) > 0
        indices = (np.cumsum(is_class, dtype=np.int32) - 1).take(y)
        return np.flatnonzero(is_class).astype(y.dtype), indices
    if y.dtype.kind == "f":
        _refuse_rows(~np.isfinite(y), "y", "NaN or infinity")
        if (fractional := y != np.floor(y)).any():
            raise ValueError(
                f"Unknown label type: y is continuous ({y[fractional][0]} in row {fractional.argmax()}), "
                "but a classifier needs classes. Use a regressor."
            )
    if y.dtype.kind not in "OUT":
        classes, indices = np.unique(y, return_inverse=True)
        return classes, indices.astype(np.int32)
    values = read_vector(y, "y")
    codes = with_levels(values).array
    _refuse_rows(codes < 0, "y", "a missing value (NaN or None)")
    if values.kind in ("number", "boolean") and (typed := _as_array(y.tolist())).dtype != object:
        return read_classes(typed, n_rows)
    example_rows = np.zeros(codes.max() + 1, np.intp)
    example_rows[codes] = np.arange(n_rows)
    try:
        classes, ranks = np.unique(y[example_rows], return_inverse=True)
    except TypeError:
        raise ValueError(f"y mixes text with other labels: {y[example_rows][:10].tolist()}.") from None
    return classes, ranks.astype(np.int32)[codes]


def find_labels(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's index among the classes, or -1."""
    if labels.dtype.kind == classes.dtype.kind == "M":  # each unit of time becomes another type in Python
        unit = np.result_type(labels, classes)
        labels, classes = labels.astype(unit), classes.astype(unit)
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    return np.array([index_of.get(label, -1) for label in labels.tolist()], np.int32)


def folded_label(label: Any) -> str:
    """A label as text, without regard to letter case or the spaces around it."""
    return str(label).strip().casefold()


def index_classes(y: Any, n_rows: int, classes: np.ndarray) -> np.ndarray:
    """Each row's index among a fitted model's classes."""
    found, indices = read_classes(y, n_rows)
    positions = find_labels(found, classes)
    if unknown := found[positions < 0].tolist():
        raise ValueError(
            f"y has the labels {unknown[:10]}, but the model's classes are {classes.tolist()[:20]}."
        )
    return positions[indices]


def read_numbers(values: Any, name: str, n_rows: int) -> np.ndarray:
    return finite_floats(_vector(values, name, n_rows), name)


def target_names(y: Any) -> tuple[Name | None, ...]:
    """A name for each column of a y that has several, or None for each if they are unnamed. Else empty."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y[:1] if isinstance(y, list | tuple) else y).shape
    if len(shape) != 2 or shape[1] < 2:
        return ()
    positions = tuple(range(shape[1]))  # pandas numbers the columns that were given no names
    labels = y.column_names if hasattr(type(y), "column_names") else getattr(y, "columns", positions)
    names = tuple(map(plain_name, labels))
    if names == positions:
        return (None,) * shape[1]
    name, count = Counter(map(str, names)).most_common(1)[0]
    if count > 1:
        raise ValueError(f"y has {count} columns named {name!r}; give each target a name of its own.")
    return names


def read_targets(y: Any, n_rows: int, names: tuple[Name | None, ...]) -> np.ndarray:
    """A regressor's y: a vector, or a column for each of the `names` that `target_names` gave in training.

    The columns are matched by name if both sides have names, and otherwise by position.
    """
    found = target_names(y)
    if y is None or not (names or found):
        return read_numbers(y, "y", n_rows)
    if names and found and None not in (names[0], found[0]):
        if absent := [name for name in names if name not in found]:
            raise ValueError(f"y lacks the targets {absent[:20]}; its columns are {list(found[:20])}.")
        places = [found.index(name) for name in names]
    elif names and hasattr(y, "columns") and set(known := _numbered(names)) == set(given := _numbered(found)):
        places = [given.index(number) for number in known]  # pandas' own numbers, in another order
    elif len(found) == len(names):
        places = list(range(len(names)))
    else:
        raise ValueError(
            f"The model has {len(names) or 1} target{'s' * bool(names)}, but y has {len(found) or 1} "
            f"column{'s' * bool(found)}."
        )
    refuse_sparse_or_masked(y, "y")
    table = _as_array(y)
    labels = [f"y column {place if name is None else name!r}" for place, name in enumerate(found)]
    # Each target's values lie together in memory, as the compiler reads one column at a time.
    return np.array([read_numbers(table[:, place], labels[place], n_rows) for place in places]).T


def _numbered(names: tuple[Name | None, ...]) -> list[Name]:
    return [place if name is None else name for place, name in enumerate(names)]


def as_table(values: np.ndarray) -> np.ndarray:
    """A y or a metric's table as a plain 2-D array, in which a vector is one column."""
    return np.asarray(values).reshape(len(values), -1)


def mixed_target(y: np.ndarray) -> np.ndarray:
    """One number for each row, which differs where any target does; y itself, if that is a vector.

    It serves where rows are only told apart or spread out by y. The factors are in no simple ratio, so
    targets that add up to a constant do not cancel.
    """
    if y.ndim == 1:
        return y
    factors = np.exp(np.arange(y.shape[1]) / y.shape[1])
    mixed = np.zeros(len(y))
    for column, factor in zip(y.T, factors / factors.sum(), strict=True):  # `@` may round equal rows apart
        mixed += factor * column
    return mixed


def read_outcomes(
    y: Any,
    n_rows: int,
    name: str = "y",
    advice: str = "Pass numbers, or True for the outcome that you want, as in y == 'bought'.",
) -> np.ndarray:
    """Amounts; or yes and no, in their usual spellings, as 1 and 0."""
    y = _vector(y, name, n_rows)
    if y.dtype.kind not in "OUT":
        return finite_floats(y, name)
    outcomes = y.tolist()
    numbers = {text: _outcome(text) for text in dict.fromkeys(o for o in outcomes if isinstance(o, str))}
    if unknown := [text for text, number in numbers.items() if number is None]:
        row = next(row for row, text in enumerate(outcomes) if isinstance(text, str) and text == unknown[0])
        raise ValueError(
            f"{name} must hold amounts, or yes and no, but is {unknown[0]!r} in row {row}. {advice}"
        )
    return finite_floats(np.array([numbers[o] if isinstance(o, str) else o for o in outcomes], object), name)


def _outcome(text: str) -> float | None:
    try:
        return float(YES_OR_NO.get(folded_label(text).removesuffix("."), text))
    except ValueError:
        return None


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = read_numbers(sample_weight, "sample_weight", n_rows)
    _refuse_rows(weights < 0, "sample_weight", "a negative weight")
    return weights


def _vector(values: Any, name: str, n_rows: int) -> np.ndarray:
    if values is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    refuse_sparse_or_masked(values, name)
    array = _as_array(values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    if array.ndim != 1:
        if name != "y" or array.ndim != 2 or array.shape[1] != 1:
            is_several = name == "y" and array.ndim == 2 and array.shape[1] > 1
            raise ValueError(
                f"{name} should be a 1d array, with one value per row; its shape is {array.shape}."
                + _ONLY_FOR_REGRESSORS * is_several
            )
        from sklearn.utils import column_or_1d  # only here, as scikit-learn takes a second to import

        array = column_or_1d(array, warn=True)
    if len(array) != n_rows:
        raise ValueError(
            f"Inconsistent numbers of samples: X has {n_rows} rows, but {name} has {len(array)}."
        )
    return array


def _as_array(values: Any) -> np.ndarray:
    """Like `np.asarray`, but a list of whole numbers is not rounded to fit one type."""
    array = np.asarray(values)
    if isinstance(values, list | tuple) and array.dtype.kind == "f" and has_long_numbers(array):
        exact = np.array(values, object)
        return array if (exact == array.astype(object)).all() else exact
    return array


def finite_floats(values: np.ndarray, name: str) -> np.ndarray:
    try:
        floats = np.ascontiguousarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold only numbers, and none missing ({error}).") from None
    _refuse_rows(~np.isfinite(floats), name, "NaN or infinity")
    return floats


def _refuse_rows(is_bad: np.ndarray, name: str, fault: str) -> None:
    if is_bad.any():
        raise ValueError(f"{name} contains {fault}, first in row {is_bad.argmax()} ({is_bad.sum()} in all).")
