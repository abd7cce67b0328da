"""Fit and batch prediction on many shapes of data, with a user-written metric, beside the exact peers.

A speed-up is against the fastest exact peer. Beside each forest stands the fastest binned one.
"""

import gc
import sys
from typing import NamedTuple

import numpy as np

from benchmarks.common import best_time, geometric_mean, peak_memory, print_table
from benchmarks.jobs import BREADTH, HEADLINE, REAL, SMALL
from benchmarks.peers import IntelBinned, Treesmith, exact_peers

FIT_SECONDS, PREDICT_SECONDS = 0.6, 0.2  # after which a library gets no further try


class Result(NamedTuple):
    library: str
    fit: float
    predict: float
    megabytes: float
    quality: float  # accuracy, or R squared, on held-out rows


class Race(NamedTuple):
    ours: Result
    exact: list[Result]
    binned: list[Result]  # only for a forest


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
    # Everyone gets up to ten more tries; treesmith's first may include compiling.
    if first < FIT_SECONDS or isinstance(library, Treesmith):
        first = min(first, best_time(lambda: library.fit(job, rows, y[:n_training]), 10, FIT_SECONDS)[0])
    seconds, answers = best_time(lambda: predict(table), 10, PREDICT_SECONDS)
    truth, answers = y[n_training:], answers[n_training:]
    quality = (
        1 - np.mean((answers - truth) ** 2) / truth.var()
        if y.dtype.kind == "f"
        else np.mean(answers == truth)
    )
    return Result(library.name, first, seconds, megabytes, quality)


def race(job):
    X, y = job.make()
    Treesmith().fit(job, X[:500], y[:500])(X[:500])
    results = Race(
        measure(Treesmith(), job, X, y),
        [measure(peer, job, X, y) for peer in exact_peers(job, y)],
        [measure(IntelBinned(), job, X, y)] if job.n_trees else [],
    )
    print(*summary(job, results).values(), file=sys.stderr)
    return results


def summary(job, results):
    ours, exact, binned = results
    fitter, predictor = min(exact, key=lambda it: it.fit), min(exact, key=lambda it: it.predict)
    return {
        "job": job.name,
        "fit, s": ours.fit,
        "fastest exact peer": fitter.library,
        "fit speed-up": fitter.fit / ours.fit,
        "over the binned forest": binned[0].fit / ours.fit if binned else "",
        "predict, s": ours.predict,
        "predict speed-up": predictor.predict / ours.predict,
        "MB, ours / peer": f"{ours.megabytes:.0f} / {fitter.megabytes:.0f}",
        "score, ours / peer": f"{ours.quality:.3f} / {fitter.quality:.3f}",
    }


def print_summaries(races):
    if rows := [summary(job, results) for job, results in races.items()]:
        names = "fit speed-up", "predict speed-up"
        means = {name: geometric_mean([row[name] for row in rows]) for name in names}
        print_table([*rows, {"job": "geometric mean"} | means])


def main(only=""):
    """Returns the headline races, for the chart."""

    gc.freeze()  # or each measure of memory would first wait for a collection through all the libraries

    def races_of(jobs):
        return {job: race(job) for job in jobs if only in job.name}

    races = races_of(HEADLINE)
    headline = {job.name: [ours, *exact, *binned] for job, (ours, exact, binned) in races.items()}
    names = ("library", "fit, s", "predict, s", "peak extra MB", "accuracy")
    print_table(
        [
            {"job": name} | dict(zip(names, it, strict=True))
            for name, results in headline.items()
            for it in results
        ]
    )
    print_summaries(races | races_of(BREADTH))
    print_summaries(races_of(REAL))
    print_summaries(races_of(SMALL))
    return headline


if __name__ == "__main__":
    main(*sys.argv[1:])
