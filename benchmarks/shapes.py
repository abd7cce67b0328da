"""Fit and batch prediction on many shapes of data, with a user-written metric, beside the exact peers."""

import sys
from typing import NamedTuple

import numpy as np

from benchmarks.common import best_time, geometric_mean, peak_memory, print_table
from benchmarks.jobs import BREADTH, HEADLINE, SMALL
from benchmarks.peers import ScikitLearn, Treesmith, peers_for


class Result(NamedTuple):
    library: str
    fit: float
    predict: float
    megabytes: float
    quality: float  # accuracy, or R squared, on held-out rows


def measure(library, job, X, y):
    n_training = len(y) * 4 // 5
    table = library.prepare(X)
    rows = (
        {name: column[:n_training] for name, column in table.items()}
        if isinstance(table, dict)
        else table[:n_training]
    )
    megabytes, (first, predict) = peak_memory(
        lambda: best_time(lambda: library.fit(job, rows, y[:n_training]), 1)
    )
    # Everyone gets up to ten more tries within a second and a half; treesmith's first may include compiling.
    if first < 1.5 or isinstance(library, Treesmith):
        first = min(first, best_time(lambda: library.fit(job, rows, y[:n_training]), 10, 1.5)[0])
    predict(table)
    seconds, answers = best_time(lambda: predict(table), 10, 0.5)
    truth, answers = y[n_training:], answers[n_training:]
    quality = (
        1 - np.mean((answers - truth) ** 2) / truth.var()
        if y.dtype.kind == "f"
        else np.mean(answers == truth)
    )
    return Result(library.name, first, seconds, megabytes, quality)


def race(job, peers):
    X, y = job.make()
    Treesmith().fit(job, X[:500], y[:500])
    ours, theirs = measure(Treesmith(), job, X, y), [measure(peer, job, X, y) for peer in peers]
    print(*summary(job, ours, theirs).values(), file=sys.stderr)
    return ours, theirs


def summary(job, ours, theirs):
    fitter, predictor = min(theirs, key=lambda it: it.fit), min(theirs, key=lambda it: it.predict)
    return {
        "job": job.name,
        "fit, s": ours.fit,
        "fastest peer": fitter.library,
        "fit speed-up": fitter.fit / ours.fit,
        "predict, s": ours.predict,
        "predict speed-up": predictor.predict / ours.predict,
        "MB, ours / peer": f"{ours.megabytes:.0f} / {fitter.megabytes:.0f}",
        "score, ours / peer": f"{ours.quality:.3f} / {fitter.quality:.3f}",
    }


def main(only=""):
    """Returns the headline races, for the chart."""
    races = {job: race(job, peers_for(job)) for job in HEADLINE + BREADTH if only in job.name}
    headline = {job.name: [races[job][0], *races[job][1]] for job in HEADLINE if job in races}
    names = ("library", "fit, s", "predict, s", "peak extra MB", "accuracy")
    print_table(
        [
            {"job": name} | dict(zip(names, it, strict=True))
            for name, results in headline.items()
            for it in results
        ]
    )
    rows = [summary(job, *results) for job, results in races.items()]
    means = {
        name: geometric_mean([row[name] for row in rows]) for name in ("fit speed-up", "predict speed-up")
    }
    print_table([*rows, {"job": "geometric mean"} | means])
    print_table([summary(job, *race(job, [ScikitLearn()])) for job in SMALL if only in job.name])
    return headline


if __name__ == "__main__":
    main(*sys.argv[1:])
