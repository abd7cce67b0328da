"""Batch prediction beside the fastest peers: shallow and deep forests, real tables, and oblique splits.

Each library predicts all the rows with a model of its own, of the same size and on the same training rows.
"""

import sys
import warnings
from functools import partial

import numpy as np
import obliquetree
import pandas as pd
import polars as pl

from benchmarks import oblique
from benchmarks.common import best_time, print_table
from benchmarks.jobs import REAL, Job, synthetic
from benchmarks.peers import IntelBinned, ScikitLearn, Treesmith, exact_peers
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor

FORESTS = [
    Job("50 trees of depth 8, regression, 100k x 20", synthetic(80_000, n_classes=0), 8, 50),
    Job("50 deep trees, 125k x 20", synthetic(100_000), None, 50),
]
TABLES = ("adult", "credit_gmsc", "letter", "diamonds", "california_housing", "flights")
MAX_OBLIQUE_ROWS = 10_000  # to train on, as obliquetree is slow with many classes
ROUNDS = 3


class OneDal(ScikitLearn):
    """scikit-learn's forest, converted. Only a regressor that saw no gaps converts correctly."""

    name = "oneDAL"
    prepare = IntelBinned.prepare

    def fit(self, job, X, y):
        import daal4py
        import treelite

        forest = super().fit(job, X, y).__self__
        return daal4py.mb.convert_model(treelite.sklearn.import_model(forest)).predict


def race(name, ours, theirs):
    """Table rows, from calls by name. The calls take turns, so that a busy spell does not fall on one."""
    times = {}
    for _ in range(ROUNDS):
        for key, call in (ours | theirs).items():
            call()
            times[key] = min(times.get(key, np.inf), best_time(call, 100, 0.2)[0])
    peer, *others = sorted(theirs, key=times.get)
    rows = [
        {
            "job": name,
            "input": form,
            "treesmith, ms": 1000 * times[form],
            "fastest peer": peer,
            "peer, ms": 1000 * times[peer],
            "speed-up": times[peer] / times[form],
            "other peers, ms": ", ".join(f"{other} {1000 * times[other]:,.1f}" for other in others),
        }
        for form in ours
    ]
    for row in rows:
        print(*(f"{cell:.3g}" if isinstance(cell, float) else cell for cell in row.values()), file=sys.stderr)
    return rows


def in_each_form(predict, table):
    if not isinstance(table, pd.DataFrame):
        return {"NumPy": partial(predict, table)}
    polars = pl.from_pandas(table)
    return {"pandas": partial(predict, table), "Polars": partial(predict, polars)}


def axis_race(job):
    X, y = job.make()
    n_training = len(y) * 4 // 5

    def trained(library):
        table = library.prepare(X)
        if isinstance(table, dict):
            rows = {name: column[:n_training] for name, column in table.items()}
        else:
            rows = table[:n_training]
        return library.fit(job, rows, y[:n_training]), table

    peers = exact_peers(job, y)
    if job.n_trees:
        peers += [IntelBinned(), OneDal()] if y.dtype.kind == "f" else [IntelBinned()]
    theirs = {peer.name: partial(*trained(peer)) for peer in peers}
    return race(job.name, in_each_form(*trained(Treesmith())), theirs)


def oblique_race(name, task, n_terms):
    rows = np.random.default_rng(0).permutation(len(task.y))[:MAX_OBLIQUE_ROWS]
    categories = list(range(task.n_numbers, task.matrix.shape[1]))
    for j in categories:  # obliquetree refuses a level that it did not train on
        rows = np.union1d(rows, np.unique(task.matrix[:, j], return_index=True)[1])
    ours = (CustomDecisionTreeRegressor if task.is_regression else CustomDecisionTreeClassifier)(
        task.depth, oblique_features=n_terms, random_state=0
    ).fit(task.X.take(rows, axis=0), task.y[rows])
    with warnings.catch_warnings(action="ignore"):
        theirs = (obliquetree.Regressor if task.is_regression else obliquetree.Classifier)(
            max_depth=task.depth,
            n_pair=task.n_numbers if n_terms == "all" else n_terms,
            categories=categories,
            random_state=0,
        ).fit(task.matrix[rows], task.y[rows])
    form = "pandas" if isinstance(task.X, pd.DataFrame) else "NumPy"
    return race(
        name, {form: partial(ours.predict, task.X)}, {"obliquetree": partial(theirs.predict, task.matrix)}
    )


def main(only=""):
    jobs = FORESTS + [job for job in REAL if job.name.startswith(TABLES)]
    rows = [row for job in jobs if only in job.name for row in axis_race(job)]
    for table, depth in oblique.DEPTHS.items():
        for n_terms in ("all", 2):
            if only in (name := f"oblique, {n_terms} features, depth {depth}: {table}"):
                rows += oblique_race(name, oblique.Task(table), n_terms)
    print_table(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
