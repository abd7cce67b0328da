"""A forest from a Dask DataFrame that is sorted by class and several times the workers' memory."""

import os
import signal
import threading
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from benchmarks.common import best_time, print_table
from treesmith import CustomRandomForestClassifier

N_WORKERS, WORKER_BYTES = 2, 750e6
N_PARTITIONS, PARTITION_ROWS, N_COLUMNS, N_CLASSES = 216, 100_000, 25, 3
FEATURES = [f"x{j}" for j in range(N_COLUMNS)]


def partition(number, n_rows=PARTITION_ROWS):
    """Rows of one class, which shifts the first five columns. The last third of the table is class 2."""
    label = number % N_PARTITIONS * N_CLASSES // N_PARTITIONS
    X = np.random.default_rng(number).random((N_COLUMNS, n_rows))
    X[:5] += 0.25 * np.cos(np.arange(5) + 2.0 * label)[:, np.newaxis]
    return pd.DataFrame(X.T, columns=FEATURES, copy=False).assign(label=label)


def forest():
    return CustomRandomForestClassifier(16, min_samples_leaf=5, max_samples=20_000, random_state=0)


def peak_bytes():
    with open("/proc/self/status") as file:
        return 1024 * next(int(line.split()[1]) for line in file if line.startswith("VmHWM"))


def on_cluster(client, table, kill_after=None):
    """The fit's time, the forest, and the workers' peak memory."""
    workers = set(client.run(os.getpid).values())
    killer = threading.Timer(kill_after or 0, os.kill, (min(workers), signal.SIGKILL))
    if kill_after:
        killer.start()
    start, model = time.perf_counter(), forest().fit(table[FEATURES], table["label"])
    seconds = time.perf_counter() - start
    killer.cancel()
    client.wait_for_workers(N_WORKERS)
    n_lost = len(workers - set(client.run(os.getpid).values()))
    peak = max(client.run(peak_bytes).values()) / 1e6
    return seconds, model, {"workers lost": n_lost, "peak MB of a worker": peak}


def on_one_machine():
    """The same rows, all in memory."""
    X, y = (
        np.empty((N_COLUMNS, N_PARTITIONS * PARTITION_ROWS)).T,
        np.empty(N_PARTITIONS * PARTITION_ROWS, int),
    )
    for number in range(N_PARTITIONS):
        rows, part = slice(number * PARTITION_ROWS, (number + 1) * PARTITION_ROWS), partition(number)
        X[rows], y[rows] = part[FEATURES], part["label"]
    return *best_time(lambda: forest().fit(X, y), repeats=1), {}


def main():
    test = pd.concat([partition(N_PARTITIONS + number, 500) for number in range(N_PARTITIONS)])
    forest().fit(test[FEATURES], test["label"])  # so that the workers find the kernels compiled
    table = dd.from_map(partition, range(N_PARTITIONS), meta=partition(0, 0))
    table_bytes = N_PARTITIONS * partition(0).memory_usage().sum()
    sizes = {
        "rows": f"{N_PARTITIONS * PARTITION_ROWS:,}",
        "table MB": table_bytes / 1e6,
        "workers": N_WORKERS,
    }
    print_table([sizes | {"limit of a worker, MB": WORKER_BYTES / 1e6}])
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=N_WORKERS, memory_limit=WORKER_BYTES, **local) as cluster,
        Client(cluster) as client,
    ):
        fits = {"Dask": on_cluster(client, table)}
        fits["Dask, a worker killed"] = on_cluster(client, table, kill_after=fits["Dask"][0] / 2)
    fits["one machine"] = on_one_machine()
    shares = {name: model.predict_proba(test[FEATURES]) for name, (_, model, _) in fits.items()}
    print_table(
        [
            {
                "fit": name,
                "seconds": seconds,
                "test accuracy": f"{model.score(test[FEATURES], test['label']):.4f}",
                "largest gap to one machine's probabilities": np.abs(
                    shares[name] - shares["one machine"]
                ).max(),
            }
            | figures
            for name, (seconds, model, figures) in fits.items()
        ]
    )
