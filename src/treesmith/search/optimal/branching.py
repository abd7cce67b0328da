"""Solve the two sides of a node's trial cuts: 16 cuts in one pass at depth 2, and by recursion above that."""

from functools import cache

from treesmith.runtime.entry_points import EntryPoint, entry_point
from treesmith.runtime.intrinsics import enter, struct_at
from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.search.optimal.chains import FEW_LEVELS, KEPT, keep_entries
from treesmith.search.optimal.costs import NO_TREE
from treesmith.search.optimal.frontier import choose_trials, open_node, record_trials
from treesmith.search.optimal.lanes import N_LANES
from treesmith.search.optimal.state import (
    BEST_PLACE,
    CUTS_PER_PASS,
    FREE_GAIN,
    LEAF,
    LEAF_GAIN,
    MAY_BE_LEAF,
    NO_CUT,
    SPLIT_CHAIN,
    SPLIT_GAIN,
    Node,
    Steps,
    Worker,
)
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT

# The first half of the lanes holds the left sides of the cuts, and the second half the right sides.
ALL_RIGHT = (2**CUTS_PER_PASS - 1) << CUTS_PER_PASS
BOTH_SIDES = 1 + (1 << CUTS_PER_PASS)


@entry_point
def solve_trials(worker: Worker, node: Node, first: int, stop: int) -> None:
    """At depth 2: fill in the floors, costs and plans of up to `CUTS_PER_PASS` trials."""
    task = worker.task
    mark_sides(worker, node, first, stop)
    enter(task.steps.find_stumps, (worker, node))
    for index in range(first, stop):
        trial, lane = node.trials[index], index - first
        stake = 0 if trial.chain == NO_CUT else node.stakes[trial.cut]
        left, left_cost, left_chain = _stump_of(worker, lane, stake)
        right, right_cost, right_chain = _stump_of(worker, lane + CUTS_PER_PASS, node.status[0].stake - stake)
        trial.left, trial.right = left, right
        plan = node.trial_plans[index]
        plan[1, 0], plan[1, 1], plan[2, 0], plan[2, 1] = left_chain, BEST_PLACE, right_chain, BEST_PLACE
        _close_trial(worker, node, index, left_cost, right_cost)


@kernel
def _stump_of(worker: Worker, lane: int, stake: int) -> tuple[int, int, int]:
    """A side's floor, and the cost and the chain of its best tree."""
    task, results = worker.task, worker.results[lane:]
    as_leaf = stake - task.unit * results[LEAF_GAIN * N_LANES]
    as_split = stake - task.unit * results[SPLIT_GAIN * N_LANES] + task.price
    floor = min(as_leaf, stake - task.unit * results[FREE_GAIN * N_LANES] + task.price)
    if as_split < as_leaf:
        return floor, as_split, results[SPLIT_CHAIN * N_LANES]
    return floor, as_leaf if results[MAY_BE_LEAF * N_LANES] else NO_TREE, LEAF


@entry_point
def solve_node(worker: Worker, node: Node, index: int, below: int) -> None:
    """Above depth 2: fill in one trial, by searching each side in the node at the address `below`.

    A side's cap is what the other side leaves of this node's, plus the trial's slack.
    """
    task, trial, child = worker.task, node.trials[index], struct_at(node, below)
    room = min(node.status[0].cap - task.price + trial.slack, NO_TREE)
    left_is_larger = trial.chain != NO_CUT and 2 * node.stakes[trial.cut] > node.status[0].stake
    left_cost = right_cost = NO_TREE
    for is_left in (left_is_larger, not left_is_larger):
        if trial.left + trial.right >= room or task.stop[0] or (is_left and trial.chain == NO_CUT):
            break
        mark_sides(worker, node, index, index + 1)
        for i in range(node.starts[1]):
            row = uint32(node.entries[i] >> ENTRY_SHIFT)
            worker.lanes_of[row] = row << ENTRY_SHIFT | KEPT * ((worker.lanes_of[row] & 1) == is_left)
        keep_entries(node.starts, node.entries, worker.lanes_of, child.starts, child.entries)
        floor, other_floor = (trial.left, trial.right) if is_left else (trial.right, trial.left)
        floor = _search(worker, child, floor, room - other_floor)
        if is_left:
            trial.left, left_cost = floor, child.status[0].best
        else:
            trial.right, right_cost = floor, child.status[0].best
        plan = node.trial_plans[index, 1 if is_left else 1 + len(child.plan) :]
        for i in range(len(child.plan)):
            plan[i, 0], plan[i, 1] = child.plan[i, 0], child.plan[i, 1]
    _close_trial(worker, node, index, left_cost, right_cost)


@inline_kernel
def _search(worker: Worker, node: Node, floor: int, cap: int) -> int:
    """Find the node's best tree if that costs less than the cap, and return a floor as high as the given one.

    Once the search has been stopped, floors mean nothing, but plans still cost no more than they say.
    """
    steps, status = worker.task.steps, node.status[0]
    enter(steps.open_node, (worker, node, cap))
    while status.best > floor and not worker.task.stop[0]:
        enter(steps.choose_trials, (worker, node, len(node.trials), len(node.trials)))
        if not status.n_trials:
            return max(floor, status.floor)
        if node.depth == 2:
            enter(steps.solve_trials, (worker, node, 0, status.n_trials))
        else:
            enter(steps.solve_node, (worker, node, 0, node.below))
        enter(steps.record_trials, (worker, node))
    return floor


@kernel
def _close_trial(worker: Worker, node: Node, index: int, left_cost: int, right_cost: int) -> None:
    trial, plan = node.trials[index], node.trial_plans[index]
    plan[0, 0] = trial.chain
    if trial.chain == NO_CUT:
        trial.cost = right_cost
        return
    plan[0, 1] = node.places[trial.cut]
    may_split = node.starts[1] >= worker.task.split_rows
    trial.cost = min(left_cost + right_cost + worker.task.price, NO_TREE) if may_split else NO_TREE


@kernel
def mark_sides(worker: Worker, node: Node, first: int, stop: int) -> None:
    """Give each row the lanes of its sides of these trials. The cuts of one ordered chain share a walk."""
    lanes_of, entries = worker.lanes_of, node.entries
    for i in range(uint64(node.starts[1])):
        lanes_of[uint32(entries[i] >> ENTRY_SHIFT)] = ALL_RIGHT
    for index in range(first, stop):
        chain = node.trials[index].chain
        if chain == NO_CUT:
            continue
        start, place = node.starts[chain], node.places[node.trials[index].cut]
        if worker.task.kinds[chain] == FEW_LEVELS:
            group = -1
            for i in range(uint64(start), uint64(node.starts[chain + 1])):
                group += entries[i] & CUT_BEFORE
                goes_left = place >> group & 1
                lanes_of[uint32(entries[i] >> ENTRY_SHIFT)] ^= goes_left * BOTH_SIDES << index - first
            continue
        walked = moved = 0
        for other in range(first, stop):
            if node.trials[other].chain != chain:
                continue
            other_place = node.places[node.trials[other].cut]
            if other_place < place:
                walked = max(walked, other_place)
            else:
                moved |= BOTH_SIDES << other - first
        for i in range(uint64(start + walked), uint64(start + place)):
            lanes_of[uint32(entries[i] >> ENTRY_SHIFT)] ^= moved


@cache
def compiled_steps(find_stumps: EntryPoint | None, is_deep: bool) -> Steps:
    """Only the kernels that a search needs are compiled. Without `find_stumps`, Python solves the trials."""
    return Steps(
        open_node=open_node.address,
        choose_trials=choose_trials.address,
        record_trials=record_trials.address,
        solve_trials=solve_trials.address if find_stumps else 0,
        solve_node=solve_node.address if is_deep else 0,
        find_stumps=find_stumps.address if find_stumps else 0,
    )
