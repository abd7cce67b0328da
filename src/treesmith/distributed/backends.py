"""Grow a forest's trees in the worker processes of the joblib backend that the user chose."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import joblib
import numpy as np

from treesmith.distributed.payload import Parcel, unfitted_copy
from treesmith.fitting.bagging import Bagging
from treesmith.fitting.tree import Fit
from treesmith.runtime.threads import ThreadPool
from treesmith.tree.tree import Tree

Job = tuple[int, int]  # the seeds of a tree and of its sample

BATCHES_PER_THREAD = 8  # enough to even out the workers, and few enough to cost the scheduler little
MAX_SENDS = 4


def process_backend(n_jobs: int | None) -> Any:
    """The backend of an enclosing `joblib.parallel_config`, if the trees should go to its workers."""
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    if getattr(backend, "uses_threads", False):
        return None
    if _is_dask(backend):
        return None if _is_on_dask_worker() else backend  # a search has spread its fits already
    return backend if joblib.effective_n_jobs(n_jobs) > 1 else None


def grow_on_backend(
    backend: Any, forest: Any, fit: Fit, bagging: Bagging, jobs: list[Job], advance: Callable[[float], None]
) -> list[Tree]:
    """The trees that `fit` would grow here."""
    parcel = Parcel((unfitted_copy(forest, metric=fit.training.metric), fit.settings, bagging))
    if _is_dask(backend):
        return _grow_on_dask(backend, parcel, jobs, advance)
    # joblib cannot leave data on a worker, so each has one batch.
    batches, trees = in_batches(jobs, joblib.effective_n_jobs(forest.n_jobs)), []
    for grown in joblib.Parallel(forest.n_jobs, batch_size=1)(
        joblib.delayed(_grow)(parcel, batch) for batch in batches
    ):
        trees += grown.contents
    return trees


def in_batches(items: list[Any], n_batches: int) -> list[list[Any]]:
    """At most `n_batches` runs of nearly equal length."""
    runs = np.array_split(np.arange(len(items)), min(n_batches, len(items)))
    return [items[run[0] : run[-1] + 1] for run in runs]


def _grow_on_dask(
    backend: Any, parcel: Parcel, jobs: list[Job], advance: Callable[[float], None]
) -> list[Tree]:
    """Use the backend's client itself, as joblib would leave the only copy of the data on one worker."""
    from distributed import as_completed

    client, batches = backend.client, in_batches(jobs, BATCHES_PER_THREAD * backend.effective_n_jobs(-1) or 1)
    grown: dict[int, list[Tree]] = {}
    for _ in range(MAX_SENDS):
        [sent] = client.scatter([parcel], broadcast=True, hash=False)
        places = {
            client.submit(_grow, sent, batch, pure=False, **backend.submit_kwargs): place
            for place, batch in enumerate(batches)
            if place not in grown
        }
        try:
            for future in as_completed(places, loop=client.loop):
                place = places.pop(future)
                grown[place] = future.result().contents
                advance(len(grown[place]) / len(jobs))
            return [tree for place in sorted(grown) for tree in grown[place]]
        except CancelledError:
            if sent.status == "finished":  # otherwise every worker that held the data has died
                raise
        finally:
            client.cancel([*places, sent])
    raise RuntimeError(
        f"Every Dask worker that held the table died, {MAX_SENDS} times over. If it is too large for them, "
        "fit from a Dask DataFrame and set max_samples."
    )


def _grow(parcel: Parcel, jobs: list[Job]) -> Parcel:
    fit, bagging = parcel.once(_set_up)
    return Parcel([fit.grow(bagging.weights(sample), seed, ThreadPool()) for seed, sample in jobs])


def _set_up(contents: Any) -> tuple[Fit, Bagging]:
    forest, settings, bagging = contents
    fit = Fit(forest, bagging.training, ThreadPool())
    fit.settings = settings
    return fit, bagging


def _is_dask(backend: Any) -> bool:
    return type(backend).__name__ == "DaskDistributedBackend"  # joblib has no public name for the class


def _is_on_dask_worker() -> bool:
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True
