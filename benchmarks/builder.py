"""Seconds for the builder to answer, with its JSON and its autosave, on a tree of 16 leaves."""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import print_table
from benchmarks.jobs import UserGini, synthetic
from treesmith import CustomDecisionTreeClassifier
from treesmith.builder.protocol import answer
from treesmith.builder.workbench import Workbench
from treesmith.fitting.arguments import Arguments
from treesmith.metrics import Cost

ESTIMATORS = {
    "a user's Gini": CustomDecisionTreeClassifier(4, UserGini),
    "Cost with a budget": CustomDecisionTreeClassifier(4, Cost(fp=1, fn=5), budget=0.2, search="greedy"),
}
N_ROUNDS = 3


def seconds(bench, *requests):
    start = time.perf_counter()
    for request in requests:
        reply = answer(bench, request)
        assert "error" not in reply, reply
        json.dumps(reply)
    return time.perf_counter() - start


def one_round(bench, threshold):
    """The root is the slowest node. Each round changes the tree, so that no answer is a remembered one."""
    cut = {"feature": 0, "threshold": threshold}
    return {
        "select the root": seconds(
            bench, {"op": "splits", "node": "1"}, {"op": "column", "node": "1", "feature": 0}
        ),
        "another column": seconds(bench, {"op": "column", "node": "1", "feature": 1}),
        "try a cut": seconds(bench, {"op": "preview", "node": "1", "split": cut}),
        "split": seconds(bench, {"op": "split", "node": "1", "split": cut}),
        "collapse": seconds(bench, {"op": "collapse", "node": "2"}),
        "grow 3 levels": seconds(bench, {"op": "grow", "node": "2", "levels": 3}),
        "undo": seconds(bench, {"op": "undo"}, {"op": "redo"}) / 2,
    }


def measure(estimator, X, y, n_rows):
    model = estimator.fit(X[:n_rows], y[:n_rows])
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        bench = Workbench(model, Arguments(X[:n_rows], y[:n_rows]), Path(folder, "model.json"))
        bench.hold_out(Arguments(X[n_rows:], y[n_rows:]))
        seconds(bench, {"op": "state"})
        opening = time.perf_counter() - start
        rounds = [one_round(bench, k / 10) for k in range(N_ROUNDS)]
    return {"open": opening} | {name: np.median([times[name] for times in rounds]) for name in rounds[0]}


def main(sizes=(100_000, 1_000_000)):
    rows = []
    for n_rows in sizes:
        X, y = synthetic(n_rows)()
        for name, estimator in ESTIMATORS.items():
            measure(estimator, X[:2500], y[:2500], 2000)  # loads the kernels
            rows.append({"rows x 20": f"{n_rows:,}", "metric": name} | measure(estimator, X, y, n_rows))
    print_table(rows)


if __name__ == "__main__":
    main()
