import linecache
import os
import time

import joblib
import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from tests.clusters import FEATURES, Witness, assert_same_forests, customers, note, noted, worker_ids
from treesmith import CustomRandomForestClassifier, CustomRandomForestRegressor
from treesmith.distributed import backends
from treesmith.fitting.fitter import TreeFitter
from treesmith.metrics import Capture, Cost, FBeta, Gini, Uplift

TABLE = customers()
X, y = TABLE[FEATURES], TABLE.fate

NOTEBOOK_CELL = """
import numpy as np
from treesmith.metrics import MetricBase

POWER = 2

class Impurity(MetricBase):
    greater_is_better = False

    def compute_metric(self, metric_data):
        total = 1.0
        for label in range(26):
            share = np.mean(metric_data[:, 0] == label)
            if share > 0.01:
                total -= share**POWER
        return total
"""


def forest(n_estimators=8, **parameters):
    return CustomRandomForestClassifier(n_estimators, random_state=0, **parameters)


def on_backend(estimator, *data, backend="dask"):
    with joblib.parallel_config(backend=backend):
        return estimator.fit(*data)


@pytest.mark.parametrize(
    "parameters",
    [
        {"class_weight": "balanced_subsample", "max_samples": 0.5},
        {"metric": Cost(fp=1, fn="value")},
        {"metric": Cost(fp=1, fn="value"), "monotonic_cst": {"age": 1}, "ccp_alpha": 0.001},
        {"metric": FBeta(2)},
        {"metric": Capture(0.1, "value")},
    ],
    ids=str,
)
def test_a_forest_has_the_same_bits_on_a_cluster(client, parameters):
    data = X, y, TABLE[["value"]] if "metric" in parameters else None, TABLE.weight
    here, there = forest(20, oob_score=True, **parameters), forest(20, oob_score=True, **parameters)
    assert_same_forests(here.fit(*data), on_backend(there, *data))
    assert here.oob_score_ == there.oob_score_


def test_an_honest_forest_has_the_same_bits_on_a_cluster(client):
    here, there = (CustomRandomForestRegressor(8, metric=Uplift(), random_state=0) for _ in range(2))
    data = X, TABLE.spend, TABLE.treated
    assert_same_forests(here.fit(*data), on_backend(there, *data))


def test_each_worker_receives_ranks_and_compiles_once(client, tmp_path):
    def watch_fits(log):
        original = backends.new_fitter
        backends.new_fitter = lambda *arguments: (note(log), original(*arguments))[1]
        backends.original = original

    client.run(watch_fits, tmp_path / "fits")
    client.amm.stop()  # Dask's memory manager may drop a worker's copy before its first task comes
    try:
        on_backend(forest(200, metric=Witness(tmp_path / "arrivals")), X, y)  # it travels with the table
    finally:
        client.run(lambda: setattr(backends, "new_fitter", backends.original))
        client.amm.start()
    assert sorted(noted(tmp_path / "arrivals")) == worker_ids(client)
    assert sorted(noted(tmp_path / "fits")) == worker_ids(client)


def test_the_workers_keep_nothing_afterwards(client):
    on_backend(forest(), X, y)
    deadline = time.monotonic() + 20
    while any(client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(client.has_what().values())


def test_a_metric_from_a_notebook_compiles_on_the_workers(client, monkeypatch):
    """Its loop compiles only from source, which is in no file."""
    name, namespace = "<cell 7>", {"__name__": "__main__"}
    monkeypatch.setitem(linecache.cache, name, (0, None, NOTEBOOK_CELL.splitlines(True), name))
    exec(compile(NOTEBOOK_CELL, name, "exec"), namespace)
    data = X, TABLE.spend.rank().astype(int) * 26 // (len(X) + 1), None, TABLE.weight  # Python refuses halves
    here, there = (forest(4, max_depth=3, metric=namespace["Impurity"]) for _ in range(2))
    assert_same_forests(here.fit(*data), on_backend(there, *data))


def test_an_error_on_a_worker_reaches_the_user(client):
    home = os.getpid()

    class Homesick(Gini):
        def compute_metric(self, metric_data):
            if os.getpid() != home:
                raise KeyError("not here")
            return Gini.compute_metric(metric_data)

    with pytest.raises(KeyError, match="not here"):
        on_backend(forest(metric=Homesick), X, y)


def test_a_cross_validation_spreads_its_fits_and_each_stays_on_its_worker(client):
    with joblib.parallel_config(backend="dask"):
        there = cross_val_score(forest(), X, y, cv=5, n_jobs=-1, error_score="raise")
    np.testing.assert_array_equal(there, cross_val_score(forest(), X, y, cv=5))


def test_another_backend_of_processes_gives_the_same_bits(tmp_path):
    there = on_backend(forest(n_jobs=2, metric=Witness(tmp_path / "log")), X, y, backend="loky")
    assert len(noted(tmp_path / "log")) == 2
    assert_same_forests(there, forest(metric=Witness(None)).fit(X, y))


def test_trees_stay_here_unless_a_backend_of_processes_is_chosen(client):
    assert backends.on_active_backend(forest(n_jobs=-1)._config()) is None
    for backend, n_jobs in [("threading", -1), ("sequential", -1), ("loky", 1)]:
        with joblib.parallel_config(backend=backend):
            assert backends.on_active_backend(forest(n_jobs=n_jobs)._config()) is None


@pytest.mark.parametrize("n_killed", [1, 2])
def test_killed_workers_cost_time_and_not_the_result(client, tmp_path, n_killed):
    def die_at_the_third_tree(log):
        original = TreeFitter.fit
        TreeFitter.fit = lambda *given, **named: (
            note(log / str(os.getpid()), deadly=3),
            original(*given, **named),
        )[1]

    before = worker_ids(client)
    client.run(die_at_the_third_tree, tmp_path, workers=list(client.nthreads())[:n_killed])
    assert_same_forests(on_backend(forest(200, max_depth=4), X, y), forest(200, max_depth=4).fit(X, y))
    assert len(set(before) - set(worker_ids(client))) == n_killed
