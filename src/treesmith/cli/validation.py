"""The cross-validated score that `fit` prints."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit

from treesmith.cli.messages import tell
from treesmith.cli.output import print_table
from treesmith.cli.rows import Rows
from treesmith.cli.training_file import TrainingFile
from treesmith.views.node_text import figure_text

MAX_ROWS = 100_000  # more would cost several times the fit itself, and hardly move the score
PRUNING_FOLDS = 5

Pair = tuple[np.ndarray, np.ndarray]  # rows to learn from, and rows to test on


class Folds(NamedTuple):
    pairs: list[Pair]
    description: str


class KeyedSplit:
    """A splitter that keeps rows of one key together, and tests only on later keys if they are times."""

    def __init__(self, n_splits: int, by_time: bool) -> None:
        self.n_splits, self.by_time = n_splits, by_time

    def split(self, X: Any, y: Any, groups: np.ndarray) -> Iterator[Pair]:
        keys, ranks = np.unique(groups, return_inverse=True)
        if len(keys) < 2 + self.by_time:
            need = (
                "--time needs at least 3 different times"
                if self.by_time
                else "--group needs at least 2 groups"
            )
            raise ValueError(f"{need}, but the rows have {len(keys)}.")
        if not self.by_time:
            yield from GroupKFold(min(self.n_splits, len(keys))).split(ranks, groups=ranks)
            return
        for _, test in TimeSeriesSplit(min(self.n_splits, len(keys) - 1)).split(keys):
            yield np.flatnonzero(ranks < test[0]), np.flatnonzero((ranks >= test[0]) & (ranks <= test[-1]))


def plan_folds(data: TrainingFile, options: Namespace) -> Folds | None:
    if options.cv == 1 or options.cv < 0:
        raise ValueError(f"--cv is {options.cv}; give at least 2 folds, or 0 for none.")
    n_rows, keys = len(data.rows.y), data.rows.groups
    if options.cv == 0 or n_rows < 2:
        return None
    rows = np.sort(np.random.default_rng(options.seed).choice(n_rows, min(n_rows, MAX_ROWS), replace=False))
    y = data.rows.y[rows]
    if keys is None:
        n_folds = min(options.cv, len(y))
        is_stratified = data.is_classifier and np.unique(y, return_counts=True)[1].min() >= n_folds
        splitter = (StratifiedKFold if is_stratified else KFold)(
            n_folds, shuffle=True, random_state=options.seed
        )
        splits, how = splitter.split(y, y), "shuffled folds"
    else:
        splits = KeyedSplit(options.cv, bool(options.time)).split(y, y, keys[rows])
        how = (
            f"folds in order of time ({options.time})"
            if options.time
            else f"folds by group ({options.group})"
        )
    pairs = [(rows[train], rows[test]) for train, test in splits]
    sample = f", on a sample of {len(rows):,} rows" if len(rows) < n_rows else ""
    return Folds(pairs, f"{len(pairs)} {how}{sample}")


def cross_validate(estimator: Any, data: TrainingFile, folds: Folds) -> None:
    print(f"\nCross-validated in {folds.description}:\n", flush=True)
    figures: dict[str, list[tuple[float, float, int]]] = {}
    for number, (train, test) in enumerate(folds.pairs, 1):
        if data.is_classifier and not (known := np.isin(data.rows.y[test], _classes(data.rows, train))).all():
            tell(
                f"warning: fold {number} leaves out {(~known).sum():,} of its rows, whose class it never saw."
            )
            test = test[known]
        try:
            with data.metric.blamed(), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the fit on all rows has given them already
                fitted = fit_rows(clone(estimator), data.rows.take(train))
                totals = fitted.evaluate(**data.rows.take(test).arguments()).totals
        except ValueError as error:  # such as a fold of one class, which is no reason to lose the model
            tell(f"warning: fold {number} is left out: {error}")
            continue
        for total in totals if data.metric.name else totals[:1]:
            figures.setdefault(total.measure, []).append((total.model, total.constant, len(test)))
    lines = [("measure", "model", "constant answer", "model's range over folds")]
    for measure, by_fold in figures.items():
        model, constant, sizes = np.array(by_fold).T
        means = (figure_text(float(np.average(values, weights=sizes))) for values in (model, constant))
        lines.append(
            (measure, next(means), next(means), f"{figure_text(model.min())} to {figure_text(model.max())}")
        )
    print_table(lines if figures else [("No fold could be scored.",)])


def fit_rows(estimator: Any, rows: Rows) -> Any:
    """Pruning by cross-validation must respect times and groups too."""
    needs_groups = isinstance(getattr(estimator, "cv", None), KeyedSplit)
    return estimator.fit(**rows.arguments(), **({"groups": rows.groups} if needs_groups else {}))


def _classes(rows: Rows, chosen: np.ndarray) -> list[Any]:
    return list(set(rows.y[chosen].tolist()))
