"""What starting costs: a tour of the features from a new wheel, again, and with no code built."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from benchmarks.common import print_table

ROOT = Path(__file__).parents[1]

TOUR = """
import json, time
seconds, start = {}, time.perf_counter()

def lap(name):
    global start
    seconds[name], start = time.perf_counter() - start, time.perf_counter()

import numpy as np
from treesmith import CustomDecisionTreeClassifier as Tree
from treesmith import CustomDecisionTreeRegressor, CustomRandomForestClassifier
from treesmith.metrics import AbsoluteError, Cost, MisclassificationError
lap("imports")

random = np.random.default_rng(0)
X = np.column_stack([random.normal(size=(1000, 7)), random.integers(5, size=1000)])
y = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=1000) > 0
for name, model in {
    "a tree": Tree(4),
    "a cost tree, with categories": Tree(4, Cost(1, 3), categorical_features=[7]),
    "a forest": CustomRandomForestClassifier(10),
    "an oblique tree": Tree(3, oblique_features="all"),
    "a regression": CustomDecisionTreeRegressor(4),
    "absolute error": CustomDecisionTreeRegressor(4, AbsoluteError),
    "an optimal tree": Tree(3, MisclassificationError, search="optimal"),
}.items():
    model.fit(X, y).predict(X)
    lap(name)
print(json.dumps(seconds | {"in all": sum(seconds.values())}))
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder, "site")
        environment = os.environ | {"TREESMITH_CACHE_DIR": str(Path(folder, "cache"))}

        def python(*arguments, **more):
            return subprocess.check_output([sys.executable, *arguments], env=environment | more, cwd=ROOT)

        start = time.perf_counter()
        python("-m", "hatchling", "build", "-t", "wheel", "-d", folder)
        print(f"Building the wheel took {time.perf_counter() - start:.0f} s.\n")
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            wheel.extractall(site)
        python("-m", "compileall", "-q", site)  # as pip does

        def tour():
            return json.loads(python("-c", TOUR, PYTHONPATH=str(site)))

        runs = {"first run, from a wheel": tour(), "second run": tour()}
        shutil.rmtree(site / "treesmith" / "built")
        runs["first run, with no code built"] = tour()
    steps = runs["second run"]
    print_table(
        [{"seconds, 1k x 8": step} | {name: run[step] for name, run in runs.items()} for step in steps]
    )


if __name__ == "__main__":
    main()
