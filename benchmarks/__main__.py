"""Run every benchmark, or those named, and print Markdown tables. Let nothing else run meanwhile."""

import argparse
import os
from importlib import import_module
from importlib.metadata import version

from benchmarks import chart

SECTIONS = [
    "shapes",
    "prediction",
    "scale",
    "features",
    "sparse",
    "targets",
    "own_metrics",
    "startup",
    "earnings",
    "uplift",
    "leaf_sizes",
    "oblique",
    "optimal",
    "builder",
    "report",
    "cluster",
]
PEERS = "scikit-learn obliquetree ydf biosphere xgboost scikit-learn-intelex lightgbm empulse causalml"
PACKAGES = ["numpy", "numba", *PEERS.split()]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", default=SECTIONS, help=", ".join(SECTIONS))
parser.add_argument("--chart", help="where to draw the headline races")

if __name__ == "__main__":
    arguments = parser.parse_args()
    print(f"{os.cpu_count()} cores;", ", ".join(f"{name} {version(name)}" for name in PACKAGES), end="\n\n")
    for section in arguments.sections:
        module = import_module(f"benchmarks.{section}")
        print(f"## {section}\n\n{module.__doc__}\n", flush=True)
        result = module.main()
        if section == "shapes" and arguments.chart:
            chart.draw(result, arguments.chart)
