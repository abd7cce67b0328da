"""The best single split of each of 32 groups of a node's rows, in one pass over its chains.

A *tally* is a run of slots: what each answer gains on some rows, then their number, then their weight. After
the results, a worker's sums hold the tally of all the rows, that of one side of a cut, and one for each
category. Each search returns the most that a split gains, and the most that one within the limits on size
does.
"""

import numpy as np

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

TOTAL = N_RESULTS  # the first slot of the tally of all the rows


def find_narrow_stumps(worker: Worker, node: Node, _: int, __: int) -> None:
    _find_stumps(worker, node, worker.sums)


def find_wide_stumps(worker: Worker, node: Node, _: int, __: int) -> None:
    _find_stumps(worker, node, worker.sums.view(np.int64))


@inline_kernel
def _find_stumps(worker: Worker, node: Node, sums: np.ndarray) -> None:
    """Fill the worker's results, for the groups in its `lanes_of`."""
    task = worker.task
    _clear(task, sums, TOTAL)
    for i in range(node.starts[1]):
        _add_row(worker, sums, TOTAL, node.entries[i], True)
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
            any_gain, gain = _search_leads(worker, sums, entries)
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
def _search_leads(worker: Worker, sums: np.ndarray, entries: np.ndarray) -> tuple[Lanes, Lanes]:
    """With two answers, the best cut is where the running lead of the second is highest or lowest."""
    task, leads = worker.task, worker.task.leads.view(sums.dtype)
    lead = high = low = allowed_high = allowed_low = n_rows = splat(sums, 0)
    fewest, one = splat(sums, task.leaf_rows), splat(sums, 1)
    most = subtract(load(sums, TOTAL + 2), fewest)
    for i in range(uint64(len(entries) + 1)):
        is_last = i == uint64(len(entries))
        at_cut = uint32(-int64(CUT_BEFORE if is_last else entries[i] & CUT_BEFORE))
        high, low = where(at_cut, larger(high, lead), high), where(at_cut, smaller(low, lead), low)
        if task.has_leaf_limits:
            allowed = at_cut & ~(exceeds(fewest, n_rows) | exceeds(n_rows, most))
            allowed_high = where(allowed, larger(allowed_high, lead), allowed_high)
            allowed_low = where(allowed, smaller(allowed_low, lead), allowed_low)
        if is_last:
            break
        row = uint32(entries[i] >> ENTRY_SHIFT)
        lead = where(worker.lanes_of[row], add(lead, splat(sums, leads[row])), lead)
        if task.has_leaf_limits:
            n_rows = where(worker.lanes_of[row], add(n_rows, one), n_rows)
    first, second = load(sums, TOTAL), load(sums, TOTAL + 1)
    free = larger(add(first, high), subtract(second, low))
    if task.has_leaf_limits:
        return free, larger(add(first, allowed_high), subtract(second, allowed_low))
    return free, free


@inline_kernel
def _search_in_order(worker: Worker, sums: np.ndarray, entries: np.ndarray) -> tuple[Lanes, Lanes]:
    task, side = worker.task, TOTAL + worker.task.n_answers + 2
    free = best = splat(sums, 0)
    _clear(task, sums, side)
    for i in range(uint64(len(entries))):
        _add_row(worker, sums, side, entries[i], task.has_leaf_limits != 0)
        if i + uint64(1) == uint64(len(entries)) or entries[i + uint64(1)] & CUT_BEFORE:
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
    for entry in entries:
        if entry & CUT_BEFORE:
            last += width
            _clear(task, sums, last)
        _add_row(worker, sums, last, entry, task.has_leaf_limits != 0)
    free = best = zero = splat(sums, 0)
    for a in range(task.n_answers):
        for b in range(a):
            gain = n_rows = weight = zero
            for level in range(side + width, last + 1, width):
                by_a, by_b = load(sums, level + a), load(sums, level + b)
                gain, to_a = add(gain, larger(by_a, by_b)), exceeds(by_a, by_b)
                n_rows = where(to_a, add(n_rows, load(sums, level + width - 2)), n_rows)
                weight = where(to_a, add(weight, load(sums, level + width - 1)), weight)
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
def _add_row(worker: Worker, sums: np.ndarray, tally: int, entry: int, with_size: bool) -> None:
    task, row = worker.task, uint32(entry >> ENTRY_SHIFT)
    lanes, gains = worker.lanes_of[row], task.gains.view(sums.dtype)
    if len(task.answers):
        _add_to(sums, tally + task.answers[row], lanes, gains[row])
    else:
        for answer in range(task.n_answers):
            _add_to(sums, tally + answer, lanes, gains[uint64(row * task.n_answers + answer)])
    if with_size:
        _add_to(sums, tally + task.n_answers, lanes, 1)
        if len(task.weights):
            _add_to(sums, tally + task.n_answers + 1, lanes, task.weights.view(sums.dtype)[row])


@inline_kernel
def _add_to(sums: np.ndarray, slot: int, lanes: int, amount: int) -> None:
    store(sums, slot, add(load(sums, slot), where(lanes, splat(sums, amount), splat(sums, 0))))


@kernel
def _clear(task: Task, sums: np.ndarray, tally: int) -> None:
    for slot in range(tally, tally + task.n_answers + 2):
        store(sums, slot, splat(sums, 0))
