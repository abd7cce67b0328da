"""Fits with several targets, beside scikit-learn. Both libraries may use every core for a forest.

Each of 20 columns is normal, and each target is a noisy function of three of them. "First" is a process's
first fit with so many targets, which compiles their formula.
"""

import gc
import sys
from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor

from benchmarks.common import best_time, geometric_mean, peak_memory, print_table
from treesmith import CustomDecisionTreeRegressor, CustomRandomForestRegressor
from treesmith.metrics import AbsoluteError

N_FEATURES = 20
TREES = CustomDecisionTreeRegressor, DecisionTreeRegressor
FORESTS = tuple(partial(kind, 20, n_jobs=-1) for kind in (CustomRandomForestRegressor, RandomForestRegressor))
MEDIAN_TREES = (
    partial(CustomDecisionTreeRegressor, metric=AbsoluteError),
    partial(DecisionTreeRegressor, criterion="absolute_error"),
)
JOBS = {  # our estimator and scikit-learn's, the depth, the rows, and the numbers of targets
    "tree, depth 5, 1,000 rows": (TREES, 5, 1000, (2, 10, 50, 500)),
    "tree, any depth, 1,000 rows": (TREES, None, 1000, (2, 10, 50)),
    "tree, depth 8, 100,000 rows": (TREES, 8, 100_000, (2, 10, 50)),
    "tree, any depth, 30,000 rows": (TREES, None, 30_000, (2, 10, 50)),
    "20 trees, 1,000 rows": (FORESTS, None, 1000, (2, 10, 50)),
    "20 trees, 10,000 rows": (FORESTS, None, 10_000, (2, 10, 50)),
    "absolute error, depth 5, 10,000 rows": (MEDIAN_TREES, 5, 10_000, (2, 10, 30)),
}


def make_rows(n_rows, n_targets):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, N_FEATURES)).astype(np.float32)
    a, b, c = (X[:, random.integers(N_FEATURES, size=n_targets)] for _ in range(3))
    return X, np.ascontiguousarray(a + np.sin(2 * b) * c + random.normal(size=(n_rows, n_targets)) / 2)


def race(name, n_targets):
    kinds, depth, n_rows, _ = JOBS[name]
    X, y = make_rows(n_rows * 5 // 4, n_targets)
    fits = [partial(kind(max_depth=depth, random_state=0).fit, X[:n_rows], y[:n_rows]) for kind in kinds]
    results = []
    for fit, repeats in zip(fits, (20, 5), strict=True):
        megabytes, (first, model) = peak_memory(partial(best_time, fit, 1))
        again = best_time(fit, repeats, 1.0)[0] if first < 1 or fit is fits[0] else first
        results.append((first, min(first, again), megabytes, r2_score(y[n_rows:], model.predict(X[n_rows:]))))
    (first, ours, our_megabytes, our_score), (_, theirs, their_megabytes, their_score) = results
    return {
        "job": name,
        "targets": n_targets,
        "first, s": first,
        "fit, s": ours,
        "scikit-learn, s": theirs,
        "speed-up": theirs / ours,
        "MB, ours / theirs": f"{our_megabytes:.0f} / {their_megabytes:.0f}",
        "held-out R², ours / theirs": f"{our_score:.3f} / {their_score:.3f}",
    }


def main(only=""):
    gc.freeze()  # or each measure of memory would first wait for a collection through all the libraries
    CustomDecisionTreeRegressor().fit(*make_rows(500, 3))  # loads the kernels
    rows = [race(name, count) for name, (*_, counts) in JOBS.items() if only in name for count in counts]
    print_table([*rows, {"job": "geometric mean", "speed-up": geometric_mean([r["speed-up"] for r in rows])}])


if __name__ == "__main__":
    main(*sys.argv[1:])
