"""How many rows a tree may draw, and how many trees' samples the workers can hold at once."""

import math
from typing import NamedTuple

from distributed import get_client
from distributed.system import MEMORY_LIMIT

from treesmith.distributed.summary import TableSummary
from treesmith.runtime.threads import thread_count

USABLE_SHARE = 0.8  # of its limit; beyond this Dask pauses a worker
IDLE_BYTES = 400e6  # Python, the libraries and the kernels
COPIES_WHILE_GROWING = 3  # a sample's pieces, the pieces joined, and its ranks
NODE_BYTES_PER_ROW = 300  # a tree without limits, as it grows and once it is finished
BYTES_PER_DRAW = 8  # every worker holds the draws of a whole pass


class Workers(NamedTuple):
    """The size of a cluster."""

    n_workers: int
    n_threads: int  # in all
    room: float  # bytes that the smallest can spare
    room_per_thread: float


def current_workers() -> Workers:
    """The cluster's workers; without a cluster, this machine."""
    try:
        client = get_client()
    except ValueError:
        sizes = [(MEMORY_LIMIT, thread_count(-1))]
    else:
        client.submit(int, pure=False).result()  # an adaptive cluster may have no worker until it has work
        found = client.run_on_scheduler(
            lambda dask_scheduler: [(w.memory_limit, w.nthreads) for w in dask_scheduler.workers.values()]
        )
        sizes = [(limit or MEMORY_LIMIT, n_threads) for limit, n_threads in found] or [(MEMORY_LIMIT, 1)]
    rooms = [(max(USABLE_SHARE * limit - IDLE_BYTES, 0.1 * limit), n_threads) for limit, n_threads in sizes]
    return Workers(
        len(rooms),
        sum(n_threads for _, n_threads in rooms),
        min(room for room, _ in rooms),
        min(room / n_threads for room, n_threads in rooms),
    )


def trees_per_pass(workers: Workers, summary: TableSummary, n_draws: int | None) -> int:
    """Half of a worker's room is for the trees that it is growing, and half for samples that wait."""
    n_rows = summary.n_rows
    n_distinct = n_rows if n_draws is None else -n_rows * math.expm1(-n_draws / n_rows)
    n_classes = 1 if summary.schema.classes is None else len(summary.schema.classes)
    growing_bytes = COPIES_WHILE_GROWING * summary.row_bytes + NODE_BYTES_PER_ROW + 16 * n_classes
    most_rows = workers.room_per_thread / 2 / growing_bytes
    if n_distinct > most_rows:
        advised = int(round(0.95 * most_rows, 1 - int(math.log10(max(most_rows, 10)))))
        raise ValueError(
            f"Each tree would hold {n_distinct:,.0f} of the {n_rows:,} rows and need about "
            f"{n_distinct * growing_bytes / 1e6:,.0f} MB, but a worker can spare "
            f"{workers.room_per_thread / 2e6:,.0f} MB for each of its threads. Set "
            f"{'bootstrap=True and ' if n_draws is None else ''}max_samples={max(advised, 1)} or less, "
            "or give the workers more memory or fewer threads."
        )
    bytes_per_worker = n_distinct * summary.row_bytes / workers.n_workers + BYTES_PER_DRAW * (n_draws or 0)
    return max(int(workers.room / 2 / bytes_per_worker), workers.n_threads)
