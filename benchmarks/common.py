"""What the benchmarks share: the open data sets, a timer and a table."""

import ctypes
import gc
import json
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(__file__).parents[2] / "shared" / "data"


def read_data(name):
    """A data set as it is stored."""
    path = DATA / f"{name}.csv.gz"
    if not path.exists():
        raise SystemExit(f"This benchmark needs {path}; docs/benchmarks.md names the sources.")
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def read_task(name):
    """A data set's features, its target, and its customary training rows if it has any."""
    table = read_data(name)
    about = json.loads((DATA / "manifest.json").read_text())[f"{name}.csv.gz"]
    is_training = (table[about["split"]] == "train").to_numpy() if about["split"] else None
    return table.drop(columns=[about["target"], *about["drop"]]), table[about["target"]], is_training


def best_time(function, repeats=3, budget=10.0):
    """The shortest of some runs, in seconds, and the last result. Repeats stop once `budget` is spent."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_memory(function):
    """How far the process's resident memory rises during a call, in MB, and the result. Linux only."""

    def status(field):
        return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would be used again unseen
    Path("/proc/self/clear_refs").write_text("5")
    before, result = status("VmRSS"), function()
    return status("VmHWM") - before, result


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def print_table(rows):
    """Print dicts as a Markdown table."""
    if not rows:
        return
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([_cell(row.get(name, "")) for name in names] for row in rows)]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n", flush=True)


def _cell(value):
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
