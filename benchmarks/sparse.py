"""Fits on sparse tables, beside scikit-learn. Both get the same CSR matrix, and every core for a forest.

Each table has 100,000 rows. "Uniform" has 50,000 columns that are filled at random to 0.1%. "Text" has as
many columns and about as many values: the TF-IDF of words that follow Zipf's law. "One-hot" encodes 20
columns of 10 to 5,000 levels. The target is a noisy weighted sum of a row's values, or its sign. Trees of any
depth are thousands of levels deep on such tables, and their time grows with the square of the rows.
"""

import gc
import sys
from functools import cache, partial

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.common import best_time, geometric_mean, peak_memory, print_table
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, CustomRandomForestClassifier

N_ROWS, N_HELD_OUT, N_COLUMNS, VALUES_PER_ROW = 100_000, 25_000, 50_000, 50
TREES = CustomDecisionTreeClassifier, DecisionTreeClassifier
REGRESSORS = CustomDecisionTreeRegressor, DecisionTreeRegressor
FORESTS = CustomRandomForestClassifier, RandomForestClassifier
JOBS = {  # our estimator and scikit-learn's, the parameters of both, and the rows
    "tree, depth 5": (TREES, {"max_depth": 5}, N_ROWS),
    "tree, depth 30": (TREES, {"max_depth": 30}, N_ROWS),
    "regression tree, depth 30": (REGRESSORS, {"max_depth": 30}, N_ROWS),
    "tree, any depth, 20,000 rows": (TREES, {"max_depth": None}, 20_000),
    "100 trees, depth 30": (FORESTS, {"max_depth": 30, "n_estimators": 100, "n_jobs": -1}, N_ROWS),
    "10 trees, any depth": (FORESTS, {"max_depth": None, "n_estimators": 10, "n_jobs": -1}, N_ROWS),
}


def uniform(n_rows, random):
    return sparse.random_array((n_rows, N_COLUMNS), density=VALUES_PER_ROW / N_COLUMNS, rng=random)


def text(n_rows, random):
    chances = 1 / np.arange(10, N_COLUMNS + 10)  # without the commonest words
    words = random.choice(N_COLUMNS, n_rows * VALUES_PER_ROW, p=chances / chances.sum())
    places = np.arange(len(words), dtype=np.int32) // VALUES_PER_ROW, words.astype(np.int32)
    return TfidfTransformer().fit_transform(
        sparse.csr_array((np.ones(len(words)), places), (n_rows, N_COLUMNS))
    )


def one_hot(n_rows, random):
    n_levels = np.geomspace(10, 5000, 20)
    return OneHotEncoder().fit_transform((n_levels * random.random((n_rows, 20)) ** 2).astype(int))


TABLES = {"uniform": uniform, "text": text, "one-hot": one_hot}


@cache
def make_rows(table, n_rows=N_ROWS + N_HELD_OUT):
    random = np.random.default_rng(0)
    X = sparse.csr_array(TABLES[table](n_rows, random), dtype=np.float32)
    signal = X @ random.standard_t(2, X.shape[1])
    signal -= np.median(signal)
    return X, signal + random.normal(size=n_rows) * np.median(abs(signal)) / 2


def race(table, name):
    (kinds, parameters, n_rows), (X, y) = JOBS[name], make_rows(table)
    y = y if kinds is REGRESSORS else y > 0
    training, held_out = (X[:n_rows], y[:n_rows]), (X[N_ROWS:], y[N_ROWS:])
    results = []
    for kind in kinds:
        fit = partial(kind(**parameters, random_state=0).fit, *training)
        megabytes, (seconds, model) = peak_memory(partial(best_time, fit, 3, 2.0))
        predicting = best_time(partial(model.predict, held_out[0]), 3, 1.0)[0]
        results.append((seconds, predicting, megabytes, model.score(*held_out)))
    (ours, our_predict, our_megabytes, our_score), (theirs, their_predict, their_megabytes, their_score) = (
        results
    )
    return {
        "table": table,
        "job": name,
        "fit, s": ours,
        "scikit-learn, s": theirs,
        "speed-up": theirs / ours,
        "predict, speed-up": their_predict / our_predict,
        "MB, ours / theirs": f"{our_megabytes:.0f} / {their_megabytes:.0f}",
        "held-out score, ours / theirs": f"{our_score:.3f} / {their_score:.3f}",
    }


def main(only=""):
    gc.freeze()  # or each measure of memory would first wait for a collection through all the libraries
    X, y = make_rows("uniform", 500)
    for estimator, target in ((CustomDecisionTreeClassifier(), y > 0), (CustomDecisionTreeRegressor(), y)):
        estimator.fit(X, target).predict(X)  # loads the kernels
    rows = [race(table, name) for table in TABLES for name in JOBS if only in f"{table}: {name}"]
    print_table(
        [*rows, {"table": "geometric mean", "speed-up": geometric_mean([r["speed-up"] for r in rows])}]
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
