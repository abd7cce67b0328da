"""The memory that the kernels of the optimal search work on.

A *plan* is a tree as rows of (chain, place) in preorder, with room for a full tree of its depth. The place is
the number of the chain's rows that go left or, for categories, a bit for each group that does.
"""

from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np

from treesmith.runtime.structs import ArrayOf, Bytes, Ints, IntTable, Longs, LongTable, Struct, Words
from treesmith.search.optimal.chains import FEW_LEVELS, ORDERED, Chains
from treesmith.search.optimal.costs import Costs
from treesmith.search.optimal.lanes import N_LANES
from treesmith.splitting.records import CUT_BEFORE

CUTS_PER_PASS = N_LANES // 2  # each has a lane for either side
ANSWERS_AT_ONCE = 4  # a table by row and answer is padded to a multiple of this
CACHE_LINE = 64

# In place of a plan's chain. `NO_CUT` sends every row right, which gives the best tree of one level less.
LEAF, NO_CUT = -1, 0
BEST_PLACE = -1  # in place of a last level's place, which is found again when the plan is read

# The slots of a worker's `sums` that hold the results of a pass.
LEAF_GAIN, FREE_GAIN, SPLIT_GAIN, SPLIT_CHAIN, MAY_BE_LEAF, N_RESULTS = range(6)

STATUS = np.dtype(
    [
        ("best", np.int64),  # the cost of the node's plan
        ("cap", np.int64),  # only a tree that costs less is of interest
        ("floor", np.int64),  # once the queue is empty, no tree costs less, even without the limits on size
        ("stake", np.int64),
        ("n_queued", np.int64),
        ("n_trials", np.int64),
        ("has_begun", np.int64),
    ]
)

# A cut whose two sides are to be solved, and the ends of the intervals that it will leave on either side.
TRIAL = np.dtype(
    [
        ("chain", np.int64),
        ("cut", np.int64),
        ("before", np.int64),
        ("after", np.int64),
        ("slack", np.int64),  # if it costs this much more than the cap, so does the rest of its interval
        ("left", np.int64),  # the floors of its sides
        ("right", np.int64),
        ("cost", np.int64),  # of its plan
    ]
)


class Steps(NamedTuple):
    """The addresses of the kernels, which call each other."""

    open_node: int
    choose_trials: int
    record_trials: int
    solve_trials: int
    solve_node: int
    find_stumps: int


class Task(Struct):
    """What is the same throughout one search. `gains`, `leads` and `weights` may be views of int64."""

    steps: Steps
    kinds: Bytes  # of the chains
    n_answers: int
    gains: Ints  # by row and answer; or, if no row gains from two answers, only that of its `answers`
    answers: Ints
    leads: Ints  # of the second answer over the first; empty unless there are two, and no limit on weight
    weights: Ints
    stakes: Longs
    unit: int
    price: int
    has_leaf_limits: int
    leaf_rows: int
    leaf_weight: int
    split_rows: int
    stop: Longs  # another thread sets its item to end the search


class Node(Struct):
    """The search for the best tree of some rows. Its arrays by cut have each chain's cuts together."""

    depth: int
    starts: Longs
    entries: Words
    status: Annotated[np.ndarray, ArrayOf(STATUS)]
    plan: IntTable
    first_cut: Longs  # by chain
    places: Ints  # by cut, like the next three
    stakes: Longs  # of the rows on the left
    left_floors: Longs  # known only at the ends of intervals, and for sets of categories
    right_floors: Longs
    queue: LongTable  # a heap of intervals: bound, chain, before, after
    trials: Annotated[np.ndarray, ArrayOf(TRIAL)]
    trial_plans: Annotated[np.ndarray, ArrayOf(np.int32, ndim=3)]
    below: int  # for a worker's own nodes: the address of the one that is a level less deep


class Worker(Struct):
    """One thread's memory."""

    task: Task
    lanes_of: Words  # by row: the set of lanes that hold it, or its place in a smaller node
    sums: Ints  # an array of lanes, and a view of int64 if the gains are
    results: Longs  # the first `N_RESULTS` slots of the sums, whatever their type


class Capacity(NamedTuple):
    """The most that any subset of a node's rows needs."""

    n_cuts: int
    n_levels: int

    @classmethod
    def of(cls, chains: Chains) -> "Capacity":
        begins = chains.entries.astype(np.uint8) & CUT_BEFORE
        n_groups = np.array([np.count_nonzero(begins[a:b]) for a, b in pairwise(chains.starts.tolist())])
        n_cuts = (n_groups[chains.kinds == ORDERED] + 2).sum()
        n_cuts += (2 ** n_groups[chains.kinds == FEW_LEVELS]).sum()
        return cls(int(n_cuts) + 1, int(n_groups.max(where=chains.kinds > ORDERED, initial=0)))


def new_task(steps: Steps, kinds: np.ndarray, costs: Costs, stop: np.ndarray) -> Task:
    gains, limits = costs.gains, costs.limits
    best, answers = gains.max(axis=0), np.empty(0, np.int32)
    if has_one_gain_a_row := np.count_nonzero(gains > 0) == np.count_nonzero(best):
        numbers = np.arange(len(gains), dtype=np.min_scalar_type(len(gains)))
        answers = (numbers[:, np.newaxis] * (gains > 0)).max(axis=0).astype(np.int32)
    else:  # an answer that gains nothing changes no result
        gains = np.vstack([gains, np.zeros((-len(gains) % ANSWERS_AT_ONCE, len(best)), gains.dtype)])
    has_leads = len(gains) == 2 and not costs.leaf_weight
    return Task(
        steps=steps,
        kinds=kinds,
        n_answers=len(gains),
        gains=(best if has_one_gain_a_row else gains.T.ravel()).view(np.int32),
        answers=answers,
        leads=(gains[1] - gains[0] if has_leads else best[:0]).view(np.int32),
        weights=costs.weights.view(np.int32),
        stakes=best.astype(np.int64) * costs.unit,
        unit=costs.unit,
        price=costs.price,
        has_leaf_limits=limits.leaf_rows > 1 or costs.leaf_weight > 0,
        leaf_rows=limits.leaf_rows,
        leaf_weight=costs.leaf_weight,
        split_rows=limits.split_rows,
        stop=stop,
    )


def new_node(
    depth: int, chains: Chains, capacity: Capacity, n_trials: int, below: Node | None = None
) -> Node:
    """A node that holds these chains. Memory that the search never reaches is never touched."""
    n_cuts, plan_shape = capacity.n_cuts, (2**depth - 1, 2)
    return Node(
        depth=depth,
        starts=chains.starts,
        entries=chains.entries,
        status=np.zeros(1, STATUS),
        plan=np.empty(plan_shape, np.int32),
        first_cut=np.empty(len(chains.starts), np.int64),
        places=np.empty(n_cuts, np.int32),
        stakes=np.empty(n_cuts, np.int64),
        left_floors=np.empty(n_cuts, np.int64),
        right_floors=np.empty(n_cuts, np.int64),
        queue=np.empty((n_cuts // 2 + len(chains.starts), 4), np.int64),
        trials=np.zeros(n_trials, TRIAL),
        trial_plans=np.empty((n_trials, *plan_shape), np.int32),
        below=below.address if below else 0,
    )


def new_nodes_below(depth: int, chains: Chains, capacity: Capacity) -> list[Node]:
    """One thread's nodes for the subtrees of a tree of this depth, from the lowest up."""
    nodes: list[Node] = []
    for height in range(2, depth):
        room = chains._replace(
            starts=np.empty_like(chains.starts), entries=np.empty(len(chains.entries) + 1, np.uint32)
        )
        n_trials = CUTS_PER_PASS if height == 2 else 1
        nodes.append(new_node(height, room, capacity, n_trials, nodes[-1] if nodes else None))
    return nodes


def new_worker(task: Task, capacity: Capacity) -> Worker:
    n_slots = N_RESULTS + (2 + capacity.n_levels) * (task.n_answers + 2)
    memory = np.empty(2 * N_LANES * n_slots + CACHE_LINE, np.int32)
    first = -memory.ctypes.data % CACHE_LINE // memory.itemsize
    return Worker(
        task=task,
        lanes_of=np.empty(len(task.stakes), np.uint32),
        sums=memory[first : first + 2 * N_LANES * n_slots],
        results=np.empty(N_RESULTS * N_LANES, np.int64),
    )
