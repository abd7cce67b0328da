"""The best single split of each of 32 groups of a node's rows, in one pass over its chains.

A *tally* is a run of slots: what each answer gains on some rows, then their number, then their weight. After
the results, a worker's sums hold the tally of all the rows, that of one side of a cut, and one for each
category. Each search returns the most that a split gains, and the most that one within the limits on size
does.
"""

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.search.optimal.chains import FEW_LEVELS, ORDERED
from treesmith.search.optimal.lanes import (
    ALL_LANES,
    Lanes,
    add,
    exceeds,
    larger,
    load,
    smaller,
    splat,
    store,
    subtract,
    where,
)
from treesmith.search.optimal.state import (
    ANSWERS_AT_ONCE,
    FREE_GAIN,
    LEAF_GAIN,
    MAY_BE_LEAF,
    N_RESULTS,
    SPLIT_CHAIN,
    SPLIT_GAIN,
    Node,
    Task,
    Worker,
)
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT

LONG_GROUP = 12  # rows
TOTAL = N_RESULTS  # the first slot of the tally of all the rows


@entry_point
def find_narrow_stumps(worker: Worker, node: Node) -> None:
    _find_stumps(worker, node, worker.sums)


@entry_point
def find_wide_stumps(worker: Worker, node: Node) -> None:
    _find_stumps(worker, node, worker.sums.view(np.int64))


@inline_kernel
def _find_stumps(worker: Worker, node: Node, sums: np.ndarray) -> None:
    """Fill the worker's results, for the groups in its `lanes_of`."""
    task = worker.task
    _clear(task, sums, TOTAL)
    if len(task.leads):
        _add_leads(worker, sums, node.entries[: node.starts[1]])
    else:
        _add_group(worker, sums, TOTAL, node.entries[: node.starts[1]], 0)
    leaf = zero = splat(sums, 0)
    for answer in range(task.n_answers):
        leaf = larger(leaf, load(sums, TOTAL + answer))
    free, best, best_chain = leaf, leaf, zero
    for chain in range(1, len(task.kinds)):
        entries = node.entries[node.starts[chain] : node.starts[chain + 1]]
        if not len(entries) or task.stop[0]:
            continue
        if task.kinds[chain] != ORDERED:
            any_gain, gain = _search_categories(worker, sums, entries, task.kinds[chain] == FEW_LEVELS)
        elif len(task.leads):
            n_cuts = node.first_cut[chain + 1] - node.first_cut[chain]
            any_gain, gain = _search_leads(worker, sums, entries, n_cuts * LONG_GROUP > len(entries))
        else:
            any_gain, gain = _search_in_order(worker, sums, entries)
        best_chain = where(exceeds(gain, best), splat(sums, chain), best_chain)
        free, best = larger(free, any_gain), larger(best, gain)
    n_rows, weight = load(sums, TOTAL + task.n_answers), load(sums, TOTAL + task.n_answers + 1)
    store(sums, LEAF_GAIN, leaf)
    store(sums, FREE_GAIN, free)
    store(sums, SPLIT_GAIN, where(exceeds(splat(sums, task.split_rows), n_rows), leaf, best))
    store(sums, SPLIT_CHAIN, best_chain)
    store(sums, MAY_BE_LEAF, where(_too_small(task, sums, n_rows, weight), zero, splat(sums, 1)))
    for i in range(len(worker.results)):
        worker.results[i] = sums[i]


@inline_kernel
def _search_leads(
    worker: Worker, sums: np.ndarray, entries: np.ndarray, has_short_groups: bool
) -> tuple[Lanes, Lanes]:
    """With two answers, the best cut is where the running lead of the second is highest or lowest.

    Among short groups a branch at each cut would often be mispredicted, so every row is treated alike.
    """
    task, leads, lanes_of = worker.task, worker.task.leads.view(sums.dtype), worker.lanes_of
    lead = high = low = splat(sums, 0)
    if not task.has_leaf_limits:
        for i in range(uint64(len(entries))):
            row, at_cut = uint32(entries[i] >> ENTRY_SHIFT), int64(entries[i] & CUT_BEFORE)
            if at_cut | has_short_groups:
                high, low = _extremes(exceeds(splat(sums, at_cut), splat(sums, 0)), lead, high, low)
            lead = _plus(lead, lanes_of[row], splat(sums, leads[row]))
        gain = _gain_at(sums, larger(high, lead), smaller(low, lead))
        return gain, gain
    allowed_high = allowed_low = n_rows = lead
    fewest = splat(sums, task.leaf_rows)
    most = subtract(load(sums, TOTAL + 2), fewest)
    for i in range(uint64(len(entries) + 1)):
        is_last = i == uint64(len(entries))
        at_cut = -int64(CUT_BEFORE if is_last else entries[i] & CUT_BEFORE)
        if at_cut | has_short_groups:
            high, low = _extremes(at_cut, lead, high, low)
            allowed = at_cut & ~int64(exceeds(fewest, n_rows) | exceeds(n_rows, most))
            allowed_high, allowed_low = _extremes(allowed, lead, allowed_high, allowed_low)
        if is_last:
            break
        row = uint32(entries[i] >> ENTRY_SHIFT)
        lead = _plus(lead, lanes_of[row], splat(sums, leads[row]))
        n_rows = _plus(n_rows, lanes_of[row], splat(sums, 1))
    return _gain_at(sums, high, low), _gain_at(sums, allowed_high, allowed_low)


@inline_kernel
def _extremes(lanes: int, lead: Lanes, high: Lanes, low: Lanes) -> tuple[Lanes, Lanes]:
    return where(lanes, larger(high, lead), high), where(lanes, smaller(low, lead), low)


@inline_kernel
def _gain_at(sums: np.ndarray, high: Lanes, low: Lanes) -> Lanes:
    """The rows up to the highest lead get the second answer, or those up to the lowest get the first."""
    return larger(add(load(sums, TOTAL), high), subtract(load(sums, TOTAL + 1), low))


@inline_kernel
def _search_in_order(worker: Worker, sums: np.ndarray, entries: np.ndarray) -> tuple[Lanes, Lanes]:
    task, side = worker.task, TOTAL + worker.task.n_answers + 2
    free = best = splat(sums, 0)
    _clear(task, sums, side)
    first = 0
    while first < len(entries):
        first = _add_group(worker, sums, side, entries, first)
        gain, refused = _judge_cut(task, sums, side)
        free, best = larger(free, gain), where(refused, best, larger(best, gain))
    return free, best


@inline_kernel
def _search_categories(
    worker: Worker, sums: np.ndarray, entries: np.ndarray, are_few: bool
) -> tuple[Lanes, Lanes]:
    """For two given answers, each category goes to the one that gains more on it.

    Where that makes a leaf too small, every set of a few categories is tried.
    """
    task, width = worker.task, worker.task.n_answers + 2
    side = last = TOTAL + width
    first = 0
    while first < len(entries):
        last += width
        _clear(task, sums, last)
        first = _add_group(worker, sums, last, entries, first)
    free = best = zero = splat(sums, 0)
    for a in range(task.n_answers):
        for b in range(a):
            gain = n_rows = weight = zero
            for level in range(side + width, last + 1, width):
                by_a, by_b = load(sums, level + a), load(sums, level + b)
                gain, to_a = add(gain, larger(by_a, by_b)), exceeds(by_a, by_b)
                n_rows = _plus(n_rows, to_a, load(sums, level + width - 2))
                weight = _plus(weight, to_a, load(sums, level + width - 1))
            free = larger(free, gain)
            best = where(_refused(task, sums, n_rows, weight), best, larger(best, gain))
    if are_few and exceeds(free, best):
        _clear(task, sums, side)
        for step in range(1, 1 << ((last - side) // width - 1)):  # in Gray code, one category moves a step
            moved = 0
            while not step >> moved & 1:
                moved += 1
            leaves = ALL_LANES * (step >> (moved + 1) & 1)
            for slot in range(side, side + width):
                before, change = load(sums, slot), load(sums, slot + (moved + 1) * width)
                store(sums, slot, where(leaves, subtract(before, change), add(before, change)))
            gain, refused = _judge_cut(task, sums, side)
            best = where(refused, best, larger(best, gain))
    return free, best


@inline_kernel
def _judge_cut(task: Task, sums: np.ndarray, side: int) -> tuple[Lanes, int]:
    """What the cut with this tally on one side gains, and the lanes in which a side is too small."""
    near = far = splat(sums, 0)
    for answer in range(task.n_answers):
        gain = load(sums, side + answer)
        near, far = larger(near, gain), larger(far, subtract(load(sums, TOTAL + answer), gain))
    sizes = side + task.n_answers
    return add(near, far), _refused(task, sums, load(sums, sizes), load(sums, sizes + 1))


@inline_kernel
def _refused(task: Task, sums: np.ndarray, n_rows: Lanes, weight: Lanes) -> int:
    if not task.has_leaf_limits:
        return uint32(0)
    other_rows = subtract(load(sums, TOTAL + task.n_answers), n_rows)
    other_weight = subtract(load(sums, TOTAL + task.n_answers + 1), weight)
    return _too_small(task, sums, smaller(n_rows, other_rows), smaller(weight, other_weight))


@inline_kernel
def _too_small(task: Task, sums: np.ndarray, n_rows: Lanes, weight: Lanes) -> int:
    return uint32(
        exceeds(splat(sums, task.leaf_rows), n_rows) | exceeds(splat(sums, task.leaf_weight), weight)
    )


@inline_kernel
def _add_group(worker: Worker, sums: np.ndarray, tally: int, entries: np.ndarray, first: int) -> int:
    """Add the group that begins at this entry to a tally, and return where the next begins.

    As far as they can, the sums stay in registers: adding to the same memory row after row is several times
    slower.
    """
    task, gains, lanes_of = worker.task, worker.task.gains.view(sums.dtype), worker.lanes_of
    n_rows = zero = splat(sums, 0)
    stop = uint64(first)
    while True:
        row = uint32(entries[stop] >> ENTRY_SHIFT)
        n_rows = _plus(n_rows, lanes_of[row], splat(sums, 1))
        if len(task.answers):
            slot = tally + task.answers[row]
            store(sums, slot, _plus(load(sums, slot), lanes_of[row], splat(sums, gains[row])))
        stop += uint64(1)
        if stop == uint64(len(entries)) or entries[stop] & CUT_BEFORE:
            break
    _add_to(sums, tally + task.n_answers, n_rows)
    for answer in range(0, 0 if len(task.answers) else task.n_answers, ANSWERS_AT_ONCE):
        a = b = c = d = zero
        for i in range(uint64(first), stop):
            row = uint32(entries[i] >> ENTRY_SHIFT)
            lanes, own = lanes_of[row], gains[uint64(row * task.n_answers + answer) :]
            a, b = _plus(a, lanes, splat(sums, own[0])), _plus(b, lanes, splat(sums, own[1]))
            c, d = _plus(c, lanes, splat(sums, own[2])), _plus(d, lanes, splat(sums, own[3]))
        _add_to(sums, tally + answer, a)
        _add_to(sums, tally + answer + 1, b)
        _add_to(sums, tally + answer + 2, c)
        _add_to(sums, tally + answer + 3, d)
    if len(task.weights):
        weight, weights = zero, task.weights.view(sums.dtype)
        for i in range(uint64(first), stop):
            row = uint32(entries[i] >> ENTRY_SHIFT)
            weight = _plus(weight, lanes_of[row], splat(sums, weights[row]))
        _add_to(sums, tally + task.n_answers + 1, weight)
    return int64(stop)


@inline_kernel
def _add_leads(worker: Worker, sums: np.ndarray, entries: np.ndarray) -> None:
    """The tally of all the rows, where there are two answers."""
    leads, first = worker.task.leads.view(sums.dtype), splat(sums, 0)
    second = n_rows = first
    for i in range(uint64(len(entries))):
        row = uint32(entries[i] >> ENTRY_SHIFT)
        lanes, gain = worker.lanes_of[row], max(leads[row], 0)
        first, second = (
            _plus(first, lanes, splat(sums, gain - leads[row])),
            _plus(second, lanes, splat(sums, gain)),
        )
        n_rows = _plus(n_rows, lanes, splat(sums, 1))
    store(sums, TOTAL, first)
    store(sums, TOTAL + 1, second)
    store(sums, TOTAL + 2, n_rows)


@inline_kernel
def _plus(total: Lanes, lanes: int, amount: Lanes) -> Lanes:
    return where(lanes, add(total, amount), total)


@inline_kernel
def _add_to(sums: np.ndarray, slot: int, amount: Lanes) -> None:
    store(sums, slot, add(load(sums, slot), amount))


@kernel
def _clear(task: Task, sums: np.ndarray, tally: int) -> None:
    for slot in range(tally, tally + task.n_answers + 2):
        store(sums, slot, splat(sums, 0))
