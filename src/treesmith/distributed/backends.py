"""Grow a forest's trees in the worker processes of the joblib backend that the user chose."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import joblib
import numpy as np

from treesmith.distributed.payload import Payload
from treesmith.fitting.config import FitConfig
from treesmith.fitting.ensemble.bagging import Bagging
from treesmith.fitting.fitter import TreeFitter, new_fitter
from treesmith.fitting.forest import FitTrees, TreeSeeds, fit_trees
from treesmith.runtime.threads import ThreadPool
from treesmith.splitting.settings import GrowthSettings
from treesmith.tree.tree import Tree

Item = TypeVar("Item")
Backend = Any  # joblib's classes have no types

BATCHES_PER_THREAD = 8  # enough to even out the workers, and few enough to cost the scheduler little
MAX_SENDS = 4  # of the table, to replace workers that have died


class _Task(NamedTuple):
    """What a worker needs to make the caller's fitter again."""

    config: FitConfig
    settings: GrowthSettings
    bagging: Bagging
    charges: np.ndarray | None


def on_active_backend(config: FitConfig) -> FitTrees | None:
    """A way to fit trees on the workers of an enclosing `joblib.parallel_config`, if they should go there."""
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    if getattr(backend, "uses_threads", False):
        return None
    if _is_on_dask_worker() if _is_dask(backend) else joblib.effective_n_jobs(config.n_jobs) == 1:
        return None  # a search has spread its fits over the workers already, or there is only one
    return partial(_fit_on_backend, backend, for_workers(config))


def for_workers(config: FitConfig) -> FitConfig:
    """Without the user's scoring function and generator, which workers do not need."""
    return replace(config, oob_score=False, random_state=None)


def _fit_on_backend(
    backend: Backend,
    config: FitConfig,
    fitter: TreeFitter,
    bagging: Bagging,
    seeds: list[TreeSeeds],
    advance: Callable[[float], None],
) -> list[Tree]:
    payload = Payload(_Task(config, fitter.settings, bagging, fitter.charges))
    if _is_dask(backend):
        return _grow_on_dask(backend, payload, seeds, advance)
    # One batch for each worker, as joblib sends the table again with every task.
    batches = in_batches(seeds, joblib.effective_n_jobs(config.n_jobs))
    grown = joblib.Parallel(config.n_jobs, batch_size=1)(
        joblib.delayed(_grow)(payload, some) for some in batches
    )
    return [tree for batch in grown for tree in batch.contents]


def in_batches(items: list[Item], n_batches: int) -> list[list[Item]]:
    """At most `n_batches` runs of nearly equal length."""
    runs = np.array_split(np.arange(len(items)), min(n_batches, len(items)))
    return [items[run[0] : run[-1] + 1] for run in runs]


def _grow_on_dask(
    backend: Backend, payload: Payload[_Task], seeds: list[TreeSeeds], advance: Callable[[float], None]
) -> list[Tree]:
    """Use the backend's client itself, as joblib would leave the only copy of the data on one worker."""
    from distributed import as_completed

    client = backend.client
    batches = in_batches(seeds, BATCHES_PER_THREAD * backend.effective_n_jobs(-1) or 1)
    grown: dict[int, list[Tree]] = {}
    for _ in range(MAX_SENDS):
        [sent] = client.scatter([payload], broadcast=True, hash=False)
        places = {
            client.submit(_grow, sent, batch, pure=False, **backend.submit_kwargs): place
            for place, batch in enumerate(batches)
            if place not in grown
        }
        try:
            for future in as_completed(places, loop=client.loop):
                place = places.pop(future)
                grown[place] = future.result().contents
                advance(len(grown[place]) / len(seeds))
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


def _grow(payload: Payload[_Task], seeds: list[TreeSeeds]) -> Payload[list[Tree]]:
    fitter = payload.once(_set_up)
    return Payload(fit_trees(fitter, payload.contents.bagging, seeds, lambda share: None, ThreadPool()))


def _set_up(task: _Task) -> TreeFitter:
    fitter = replace(new_fitter(task.bagging.problem, task.config, ThreadPool()), settings=task.settings)
    return fitter if task.charges is None else fitter.with_surrogate(task.charges)


def _is_dask(backend: Backend) -> bool:
    return type(backend).__name__ == "DaskDistributedBackend"  # joblib has no public name for the class


def _is_on_dask_worker() -> bool:
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True
