"""Compares a compiled expression with the real libraries, on groups from one row up."""

import statistics
import warnings

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.spatial.distance
import scipy.special
import scipy.stats
import sklearn.linear_model
import sklearn.metrics

from tests.compiler.brute_force import metric_of
from tests.compiler.running import compile_for
from treesmith.compiler.compiled import PREDICTION
from treesmith.compiler.ir.graph import IN_PASS, reachable

N_ROWS = 60
random = np.random.default_rng(0)
COLUMNS = {
    "y": random.integers(2, size=N_ROWS),  # two classes, and a guess at them
    "g": random.integers(2, size=N_ROWS),
    "c": random.integers(3, size=N_ROWS),  # three classes, and a guess at them
    "h": random.integers(1, 4, size=N_ROWS),
    "p": random.random(N_ROWS),
    "x": random.normal(3, 1, N_ROWS),
    "z": random.normal(size=N_ROWS),
    "e": random.gamma(2, 1, N_ROWS),  # positive, as an exposure is
    "k": random.poisson(1.5, N_ROWS),
    "t": random.integers(12, size=N_ROWS) / 8,  # with ties
}
TABLE = np.column_stack(list(COLUMNS.values()))
NAMES = {
    "np": np,
    "pd": pd,
    "statistics": statistics,
    "scipy": scipy,
    "stats": scipy.stats,
    "special": scipy.special,
    "distance": scipy.spatial.distance,
    "metrics": sklearn.metrics,
    "models": sklearn.linear_model,
}


def function_of(expression, refused=np.nan):
    """The expression as a function of a group's table, which gives `refused` where the library refuses."""
    names = {**NAMES, "refused": refused}
    body = f" try:\n  return {expression}\n except ValueError:\n  return refused"
    exec(f"def function(data):\n {', '.join(COLUMNS)} = data.T\n{body}", names)
    return names["function"]


def assert_agrees(expression, sizes=(1, 2, 3, 5, 12, 40), tolerance=1e-7, is_over_sums=True):
    refused = np.full(np.shape(function_of(expression)(TABLE)), np.nan)
    function = function_of(f"{expression} if len(data) >= {min(sizes)} else refused", refused)
    metric = metric_of(compute_prediction=function, compute_delta=lambda split, data: split.mean())
    compiled = compile_for(metric, TABLE[:, 5], TABLE, task="regression")
    assert PREDICTION in compiled._compilation.formulas, compiled.explain()
    outputs = compiled._compilation.formulas[PREDICTION].outputs
    assert not (is_over_sums and any(step.varies & IN_PASS for step in reachable(outputs)))
    for size in sizes:
        groups = np.sort(
            np.random.default_rng(size).permuted(np.tile(np.arange(N_ROWS), (4, 1)), axis=1)[:, :size]
        )
        (found,) = compiled.on_groups([PREDICTION], groups, np.ones(groups.shape))
        for values, rows in zip(found, groups, strict=True):
            with warnings.catch_warnings(action="ignore"):
                expected = function(TABLE[rows])
            np.testing.assert_allclose(values, expected, tolerance, tolerance, err_msg=f"rows {rows}")
