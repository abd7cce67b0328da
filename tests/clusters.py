"""A real cluster of worker processes on this machine, and what tests do to it."""

import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import LocalCluster

from tests.trees import assert_same_trees
from treesmith.metrics import Gini


def local_cluster(**options):
    return LocalCluster(
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health routes need a free port
        **options,
    )


def customers(n_rows=3000):
    """Sorted by class, so that most partitions lack a class, and some a category."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": random.normal(40, 10, n_rows),
            "calls": random.integers(9, size=n_rows),
            "plan": random.choice(["free", "plus", "team"], n_rows),
            "joined": pd.Timestamp("2020") + pd.to_timedelta(random.integers(999, size=n_rows), "D"),
            "treated": random.integers(2, size=n_rows),
            "value": random.gamma(2, 2, n_rows),
            "weight": random.integers(4, size=n_rows) / 2,
        }
    )
    table["spend"] = table.age / 10 + table.treated * (table.plan == "team") + random.normal(size=n_rows)
    table["fate"] = np.where(table.spend > 4.5, "stays", "leaves")
    table.loc[(table.fate == "stays") & (table.calls == 8), "plan"] = "custom"
    table.loc[::7, "age"] = np.nan
    return table.sort_values("fate", kind="stable")


FEATURES = ["age", "calls", "plan", "joined"]


def assert_same_forests(first, second):
    assert_same_trees(first, second)
    one, other = first.model_, second.model_
    assert (one.schema.columns, one.schema.target) == (other.schema.columns, other.schema.target)
    np.testing.assert_array_equal(one.schema.classes, other.schema.classes, strict=True)
    assert (one.settings, one.metric_name, one.score_names) == (
        other.settings,
        other.metric_name,
        other.score_names,
    )
    assert one.answers_by_metric == other.answers_by_metric
    assert first.metric_compiled_ == second.metric_compiled_


class Witness(Gini):
    """Gini, which notes each arrival in another process."""

    def __init__(self, log):
        self.log, self.home = log, os.getpid()

    def __setstate__(self, state):
        vars(self).update(state)
        if os.getpid() != self.home:
            note(self.log)


def note(log, deadly=None):
    """Add this process to a log, and die if that makes it `deadly` lines long."""
    with open(log, "a") as file:
        file.write(f"{os.getpid():9}\n")
        file.flush()
        n_lines = file.tell() // 10
    if n_lines == deadly:
        os.kill(os.getpid(), signal.SIGKILL)


def noted(log):
    return [int(line) for line in Path(log).read_text().split()]


def worker_ids(client):
    return sorted(client.run(os.getpid).values())
