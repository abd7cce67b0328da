"""Seconds for `evaluate` and for its page, on 20 columns."""

import time

import numpy as np

from benchmarks.common import print_table
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, CustomRandomForestClassifier
from treesmith.metrics import Cost, Uplift

N_COLUMNS, N_FITTED_ROWS = 20, 50_000


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X, arm = rng.normal(size=(n_rows, N_COLUMNS)), rng.integers(2, size=n_rows)
    return X, (X[:, 0] + X[:, 1] * X[:, 2] + arm * X[:, 3] + rng.normal(size=n_rows) > 1.5).astype(int), arm


def seconds(model, new, training, with_page):
    start = time.perf_counter()
    report = model.evaluate(*new, training=training)
    if with_page:
        report.to_html()
    return time.perf_counter() - start


def main(sizes=(100_000, 1_000_000)):
    models = {
        "tree, `Cost`": (CustomDecisionTreeClassifier(5, Cost(fp=1, fn=5)), 2),
        "tree, `Uplift`": (CustomDecisionTreeRegressor(5, Uplift()), 3),
        "forest of 20": (CustomRandomForestClassifier(20, 8), 2),
    }
    for model, n_arguments in models.values():
        rows = table(N_FITTED_ROWS, 0)[:n_arguments]
        seconds(model.set_params(random_state=0).fit(*rows), rows, rows, True)  # which loads the kernels
    lines = []
    for n_rows in sizes:
        old, new = table(n_rows, 1), table(n_rows, 2)
        for name, (model, n) in models.items():
            jobs = {
                "`evaluate`": (None, False),
                "and the page": (None, True),
                "with as many training rows": (old[:n], True),
            }
            times = {heading: seconds(model, new[:n], *job) for heading, job in jobs.items()}
            lines.append({"model": name, "rows": f"{n_rows:,}"} | times)
    print_table(lines)


if __name__ == "__main__":
    main()
