"""Which cuts of a node may still beat its best tree, and which to solve next.

More rows never lower the least cost of a tree, and a row raises it by at most its stake. So a solved cut
bounds both sides of every cut that is like it. These are the bounds of ConTree (Brița, van der Linden and
Demirović, arXiv 2501.07903), with stakes in place of counts. A least leaf size would break them, so they are
kept for trees of any size, as *floors*.

The cuts of an ordered chain wait in intervals between solved ones. Each set of categories waits on its own.
"""

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.search.optimal.chains import FEW_LEVELS, ORDERED
from treesmith.search.optimal.costs import NO_TREE
from treesmith.search.optimal.state import NO_CUT, Node, Task, Worker
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT

BOUND, CHAIN, BEFORE, AFTER = range(4)  # the columns of the queue


@entry_point
def open_node(worker: Worker, node: Node, cap: int) -> None:
    """List and queue the node's cuts. An ordered chain's lie between two with no rows on one side."""
    task, status = worker.task, node.status[0]
    status.best, status.cap, status.floor = NO_TREE, cap, cap
    status.stake = status.n_queued = status.n_trials = status.has_begun = 0
    for i in range(node.starts[1]):
        status.stake += task.stakes[uint32(node.entries[i] >> ENTRY_SHIFT)]
    cut = 0
    for chain in range(len(task.kinds)):
        first = node.first_cut[chain] = cut
        start, stop = node.starts[chain], node.starts[chain + 1]
        if start == stop or (task.kinds[chain] != ORDERED and task.kinds[chain] != FEW_LEVELS):
            continue
        stake = 0
        for i in range(uint64(start), uint64(stop)):  # a place is kept only if a group begins there
            node.places[uint64(cut)], node.stakes[uint64(cut)] = i - uint64(start), stake
            cut += node.entries[i] & CUT_BEFORE
            stake += task.stakes[uint32(node.entries[i] >> ENTRY_SHIFT)]
        if task.kinds[chain] == FEW_LEVELS:
            cut = _open_sets(node, chain, cut - first - 1)
            continue
        if stop - start < node.starts[1]:
            node.places[cut], node.stakes[cut] = stop - start, stake
            cut += 1
        node.stakes[cut] = status.stake
        node.left_floors[first] = node.right_floors[first] = 0
        node.left_floors[cut] = node.right_floors[cut] = 0
        if cut > first + 1:
            _push(node, 0, chain, first, cut)
        cut += 1
    node.first_cut[len(task.kinds)] = cut


@inline_kernel
def _open_sets(node: Node, chain: int, n_movable: int) -> int:
    """Turn the running stakes of a chain's groups into those of their sets. The last group stays right."""
    first = node.first_cut[chain]
    for group in range(n_movable - 1, -1, -1):
        node.stakes[first + (1 << group)] = node.stakes[first + group + 1] - node.stakes[first + group]
    for bits in range(1 << n_movable):
        lowest, cut = bits & -bits, first + bits
        node.stakes[cut] = node.stakes[first + lowest] + node.stakes[cut - lowest]
        node.places[cut], node.left_floors[cut], node.right_floors[cut] = bits, 0, 0
        if bits:
            _push(node, 0, chain, cut, cut)
    return first + (1 << n_movable)


@entry_point
def choose_trials(worker: Worker, node: Node, most: int, at_once: int) -> None:
    """Take a cut from each of the intervals with the lowest bounds. The very first trial is `NO_CUT`.

    Trials are solved `at_once` for the price of one, so where few intervals are left, each gives several.
    """
    task, status, queue = worker.task, node.status[0], node.queue
    status.n_trials = 0
    if not status.has_begun:
        trial = node.trials[0]
        trial.chain, trial.cut, trial.left, trial.right, trial.slack = NO_CUT, -1, 0, 0, NO_TREE
        status.n_trials = status.has_begun = 1
    while status.n_trials < most and status.n_queued:
        known, chain, before, after = queue[0, BOUND], queue[0, CHAIN], queue[0, BEFORE], queue[0, AFTER]
        _pop(node)
        bound = _bound(task, node, before, after)
        if bound >= status.cap:
            continue
        if known < bound and status.n_queued and queue[0, BOUND] < bound:
            _push(node, bound, chain, before, after)
            continue
        n_spare = min(at_once - status.n_trials % at_once, most - status.n_trials)
        _take_cuts(task, node, chain, before, after, max(n_spare // (status.n_queued + 1), 1))


@inline_kernel
def _take_cuts(task: Task, node: Node, chain: int, before: int, after: int, count: int) -> None:
    """Make up to so many trials, evenly spaced by stake, of the interval's cuts that may beat the cap."""
    status, stakes, lefts, rights = node.status[0], node.stakes, node.left_floors, node.right_floors
    low, stop, room = before, before + 1, status.cap - task.price
    if before < after:
        low = _first_above(node, before + 1, after, stakes[before] + lefts[before] + rights[before] - room)
        stop = _first_above(node, low, after, stakes[after] - lefts[after] - rights[after] + room - 1)
    previous = before
    for n_left in range(min(count, stop - low), 0, -1):
        step = (stakes[stop - 1] - stakes[low]) // (n_left + 1)
        cut = (
            _first_above(node, low, stop, stakes[low] + step - 1)
            if step
            else low + (stop - low) // (n_left + 1)
        )
        cut = min(cut, stop - n_left)
        trial = node.trials[status.n_trials]
        trial.chain, trial.cut, trial.slack = chain, cut, step
        trial.before, trial.after = previous, after if n_left == 1 else cut
        trial.left = max(lefts[before], lefts[after] - (stakes[after] - stakes[cut]))
        trial.right = max(rights[after], rights[before] - (stakes[cut] - stakes[before]))
        status.n_trials += 1
        previous, low = cut, cut + 1


@kernel
def _first_above(node: Node, low: int, high: int, stake: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if node.stakes[middle] > stake else (middle + 1, high)
    return low


@kernel
def _bound(task: Task, node: Node, before: int, after: int) -> int:
    """No tree whose first cut is in this interval costs less."""
    lefts, rights, between = node.left_floors, node.right_floors, node.stakes[after] - node.stakes[before]
    return task.price + max(lefts[before] + rights[after], lefts[after] + rights[before] - between)


@entry_point
def record_trials(worker: Worker, node: Node) -> None:
    """Keep the best plan of the solved trials, and queue what is left of their intervals."""
    task, status = worker.task, node.status[0]
    for index in range(status.n_trials):
        trial = node.trials[index]
        if trial.cost < status.best:
            status.best, status.cap = trial.cost, min(status.cap, trial.cost)
            for i in range(len(node.plan)):
                node.plan[i, 0] = node.trial_plans[index, i, 0]
                node.plan[i, 1] = node.trial_plans[index, i, 1]
        status.floor = min(status.floor, trial.left + trial.right + task.price * (trial.chain != NO_CUT))
        if trial.chain == NO_CUT:
            _record_no_cut(task, node, trial.right)
        elif task.kinds[trial.chain] == FEW_LEVELS:
            _bound_sets(node, trial.chain, node.places[trial.cut], trial.left, trial.right)
        else:
            node.left_floors[trial.cut], node.right_floors[trial.cut] = trial.left, trial.right
    for index in range(status.n_trials):
        trial = node.trials[index]
        if trial.chain != NO_CUT and task.kinds[trial.chain] == ORDERED:
            for before, after in ((trial.before, trial.cut), (trial.cut, trial.after)):
                bound = _bound(task, node, before, after)
                if after > before + 1 and bound < status.cap:
                    _push(node, bound, trial.chain, before, after)


@inline_kernel
def _record_no_cut(task: Task, node: Node, floor: int) -> None:
    for chain in range(len(task.kinds)):
        first, stop = node.first_cut[chain], node.first_cut[chain + 1]
        if task.kinds[chain] == FEW_LEVELS:
            _bound_sets(node, chain, 0, 0, floor)
        elif first < stop:
            node.right_floors[first] = node.left_floors[stop - 1] = floor


@kernel
def _bound_sets(node: Node, chain: int, solved: int, left: int, right: int) -> None:
    """A side of any set costs at least what a solved side does, less the stakes of the rows that it lacks."""
    first, total = node.first_cut[chain], node.status[0].stake
    stakes, lefts, rights = node.stakes[first:], node.left_floors[first:], node.right_floors[first:]
    for bits in range(node.first_cut[chain + 1] - first):
        lefts[bits] = max(lefts[bits], left - stakes[solved & ~bits], right - total + stakes[solved | bits])
        rights[bits] = max(rights[bits], right - stakes[bits & ~solved], left - stakes[solved & bits])


@kernel
def _push(node: Node, bound: int, chain: int, before: int, after: int) -> None:
    queue, place = node.queue, node.status[0].n_queued
    node.status[0].n_queued += 1
    while place and queue[(place - 1) // 2, BOUND] > bound:
        _move(node, (place - 1) // 2, place)
        place = (place - 1) // 2
    queue[place, BOUND], queue[place, CHAIN] = bound, chain
    queue[place, BEFORE], queue[place, AFTER] = before, after


@inline_kernel
def _pop(node: Node) -> None:
    node.status[0].n_queued -= 1
    queue, last = node.queue, node.status[0].n_queued
    place = 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        child += child + 1 < last and queue[child + 1, BOUND] < queue[child, BOUND]
        if queue[child, BOUND] >= queue[last, BOUND]:
            break
        _move(node, child, place)
        place = child
    _move(node, last, place)


@inline_kernel
def _move(node: Node, source: int, target: int) -> None:
    for column in range(4):
        node.queue[target, column] = node.queue[source, column]
