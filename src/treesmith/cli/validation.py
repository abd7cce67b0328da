"""The cross-validated score that `fit` prints."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit

from treesmith.cli.labelled_rows import LabelledRows
from treesmith.cli.messages import tell
from treesmith.cli.output import print_table
from treesmith.cli.training_file import TrainingFile
from treesmith.estimators.base import TreeEstimator
from treesmith.views.node_text import rounded_text

MAX_VALIDATED_ROWS = 100_000  # more would cost several times the fit itself, and hardly move the score
PRUNING_FOLDS = 5

Fold = tuple[np.ndarray, np.ndarray]  # rows to learn from, and rows to test on


class FoldPlan(NamedTuple):
    """The folds of a cross-validation, and the words that tell the user how they were made."""

    folds: list[Fold]
    description: str


class KeyedSplit:
    """A splitter that keeps rows of one key together, and tests only on later keys if they are times."""

    def __init__(self, n_splits: int, by_time: bool) -> None:
        self.n_splits = n_splits
        self.by_time = by_time

    def split(self, X: object, y: object, groups: np.ndarray) -> Iterator[Fold]:
        keys, ranks = np.unique(groups, return_inverse=True)
        if self.by_time and len(keys) < 3:
            raise ValueError(f"--time needs at least 3 different times, but the rows have {len(keys)}.")
        if len(keys) < 2:
            raise ValueError(f"--group needs at least 2 groups, but the rows have {len(keys)}.")
        if not self.by_time:
            yield from GroupKFold(min(self.n_splits, len(keys))).split(ranks, groups=ranks)
            return
        for _, test in TimeSeriesSplit(min(self.n_splits, len(keys) - 1)).split(keys):
            yield np.flatnonzero(ranks < test[0]), np.flatnonzero((ranks >= test[0]) & (ranks <= test[-1]))


def plan_folds(data: TrainingFile, options: Namespace) -> FoldPlan | None:
    if options.cv == 1 or options.cv < 0:
        raise ValueError(f"--cv is {options.cv}; give at least 2 folds, or 0 for none.")
    n_rows = len(data.rows.X)
    if options.cv == 0 or n_rows < 2:
        return None
    rng = np.random.default_rng(options.seed)
    rows = np.sort(rng.choice(n_rows, min(n_rows, MAX_VALIDATED_ROWS), replace=False))
    y = rows if data.rows.y is None else data.rows.y[rows]  # without a target, no fold is stratified
    if data.rows.groups is None:
        n_folds = min(options.cv, len(y))
        is_stratified = data.is_classifier and np.unique(y, return_counts=True)[1].min() >= n_folds
        splitter = StratifiedKFold if is_stratified else KFold
        splits = splitter(n_folds, shuffle=True, random_state=options.seed).split(y, y)
        how = "shuffled folds"
    else:
        splits = KeyedSplit(options.cv, bool(options.time)).split(y, y, data.rows.groups[rows])
        order = "in order of time" if options.time else "by group"
        how = f"folds {order} ({options.time or options.group})"
    folds = [(rows[train], rows[test]) for train, test in splits]
    sample = f", on a sample of {len(rows):,} rows" if len(rows) < n_rows else ""
    return FoldPlan(folds, f"{len(folds)} {how}{sample}")


def cross_validate(estimator: TreeEstimator, data: TrainingFile, plan: FoldPlan) -> None:
    print(f"\nCross-validated in {plan.description}:\n", flush=True)
    scores: dict[str, list[tuple[float, float, int]]] = {}
    for number, (train, test) in enumerate(plan.folds, 1):
        if data.is_classifier and data.rows.y is not None:
            known = test[np.isin(data.rows.y[test], list(set(data.rows.y[train].tolist())))]
            if n_new := len(test) - len(known):
                tell(f"warning: fold {number} leaves out {n_new:,} of its rows, whose class it never saw.")
            test = known
        try:
            with data.metric.blamed(), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the fit on all rows has given them already
                fitted = fit_rows(clone(estimator), data.rows.take(train))
                report = fitted.evaluate(**data.rows.take(test).arguments())
        except ValueError as error:  # such as a fold of one class, which is no reason to lose the model
            tell(f"warning: fold {number} is left out: {error}")
            continue
        if not report.totals:  # no other fold would have a score either
            print_table([[report.notes[0]]])
            return
        for total in report.totals if data.metric.name else report.totals[:1]:
            scores.setdefault(total.measure, []).append((total.model, total.constant, len(test)))
    lines = [["measure", "model", "constant answer", "model's range over folds"]]
    for measure, by_fold in scores.items():
        model, constant, sizes = np.array(by_fold).T
        means = [rounded_text(float(np.average(values, weights=sizes))) for values in (model, constant)]
        lines.append([measure, *means, f"{rounded_text(model.min())} to {rounded_text(model.max())}"])
    print_table(lines if scores else [["No fold could be scored."]])


def fit_rows(estimator: TreeEstimator, rows: LabelledRows) -> TreeEstimator:
    """Fit, passing the times or groups if pruning by cross-validation must respect them."""
    needs_groups = isinstance(getattr(estimator, "cv", None), KeyedSplit)
    return estimator.fit(**rows.arguments(), groups=rows.groups if needs_groups else None)
