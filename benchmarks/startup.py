"""What compiling costs: the first fit ever, the first in a new process, and the first with a new metric."""

import os
import subprocess
import sys
import tempfile

from benchmarks.common import print_table

PROGRAM = """
import time
from sklearn.datasets import make_classification
from benchmarks.jobs import UserGini, UserVariance
from treesmith import CustomDecisionTreeClassifier

X, y = make_classification(1000, random_state=0)
for metric in (UserGini, UserVariance):
    start = time.perf_counter()
    CustomDecisionTreeClassifier(metric=metric).fit(X, y)
    print(time.perf_counter() - start)
"""


def main():
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        runs = [
            subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment).split()
            for _ in range(3)
        ]
    seconds = {
        "ever, with an empty cache": float(runs[0][0]),
        "in a new process": min(float(run[0]) for run in runs[1:]),
        "with a new metric": min(float(run[1]) for run in runs[1:]),
    }
    print_table([{"first fit, 1k x 20": name, "seconds": value} for name, value in seconds.items()])


if __name__ == "__main__":
    main()
