"""The top levels of each tree, which all the rows of a tile pass through at once.

Each split of a crown has a *plane*: a byte for each row, which says where the row would go. One instruction
handles up to 64 such bytes, so that testing every split on every row beats following each row's own path.
A split in the top four levels may have a plane of its own. A forest's axis cuts can share planes of ranks
(see `ranks.py`), which cost so little a cut that the crowns then have eight levels.

A row's *place*, from 0 to 255, is the leftmost exit that it can still reach. A *fork* is four levels of
splits, and moves on the rows that are at its place.
"""

from typing import NamedTuple

import numpy as np

from treesmith.runtime.jit import int64, kernel, uint64
from treesmith.runtime.structs import BitTable, Longs, Struct, WordTable
from treesmith.tree.builder import run_starts
from treesmith.tree.splits import ByKind
from treesmith.tree.tiles.layout import SLOT, TILE, key_number
from treesmith.tree.tiles.nodes import Nodes
from treesmith.tree.tiles.ranks import HIGHEST_BYTE, Ranks, rank_cuts
from treesmith.tree.tiles.vectors import (
    FORK_DEPTH,
    FORK_SPLITS,
    compare_keys,
    compare_set,
    compare_sum,
    pass_forks,
)
from treesmith.tree.tree import AXIS, CATEGORY, LEAF, OBLIQUE, Structure

DEPTH = 2 * FORK_DEPTH
SET_BITS = 64
OWN_BYTE = -1  # a split's own plane has this for a row that goes left, and 0 for the others

# The work for one row, where a plain step of a walk costs 1. It decides which crowns are worth having.
OWN_PLANE_COSTS = ByKind("prediction", {AXIS: 0.06, CATEGORY: 0.1, OBLIQUE: 0.06})
TERM_COST, FORK_COST, EXIT_COST = 0.04, 0.08, 0.5
RANKING_COST = 3  # for each feature


class Crowns(Struct):
    """Each tree has a run of forks, and of splits with their own planes."""

    ranks: Ranks
    forks: WordTable
    forks_for_missing: WordTable  # for a tile with missing values
    fork_start: Longs
    # For a split with its own plane: its kind, node and plane, and its `_left_keys` or its number of terms.
    tests: BitTable
    test_start: Longs
    n_planes: int
    exits: WordTable  # for each tree, the node at each place


class Plan(NamedTuple):
    """Which splits the crowns hold. A row for each tree lists positions, level by level."""

    nodes: np.ndarray  # where a crown ends early, its exit repeats
    is_split: np.ndarray
    is_ranked: np.ndarray
    exits: np.ndarray


def plan_crowns(structure: Structure, nodes: Nodes, is_ranking: bool) -> Plan:
    level = nodes.roots[:-1, None]
    levels, are_splits = [], []
    for depth in range(DEPTH):
        is_split = (structure.kind[level] == AXIS) & is_ranking
        if depth < FORK_DEPTH:
            is_split = (structure.kind[level] != LEAF) & (nodes.tables[2 * level + 1] < SET_BITS)
        levels.append(level)
        are_splits.append(is_split)
        children = (
            np.where(is_split, structure.left[level], level),
            np.where(is_split, structure.left[level] + 1, level),
        )
        level = np.dstack(children).reshape(len(level), -1)
    positions = np.hstack(levels)
    return Plan(positions, np.hstack(are_splits), (structure.kind[positions] == AXIS) & is_ranking, level)


def work_saved(plan: Plan, structure: Structure, nodes: Nodes) -> float:
    """For one row, if half the rows go each way at every split."""
    own = plan.nodes[plan.is_split & ~plan.is_ranked]
    kinds = structure.kind[own]
    cost = sum(OWN_PLANE_COSTS[kind] for kind in kinds.tolist())
    cost += TERM_COST * structure.n_terms[own[kinds == OBLIQUE]].sum()
    cost += RANKING_COST * len(np.unique(structure.feature[plan.nodes[plan.is_ranked]]))
    cost += FORK_COST * plan.is_split[:, _FORKS[:, 0]].sum() + EXIT_COST * len(plan.nodes)
    return nodes.step_cost * (plan.is_split.sum(axis=0) * 0.5**_DEPTHS).sum() - cost


def pack_crowns(plan: Plan, structure: Structure, nodes: Nodes) -> Crowns:
    planes, bytes_ = np.zeros(plan.nodes.shape, np.int64), np.full(plan.nodes.shape, HIGHEST_BYTE)
    cuts = plan.nodes[plan.is_ranked]
    slots = (nodes.links[cuts] >> 32).astype(np.int64) // SLOT - nodes.slots.numbers
    ranks, planes[plan.is_ranked], bytes_[plan.is_ranked] = rank_cuts(slots, structure.threshold[cuts])
    is_own = plan.is_split & ~plan.is_ranked
    planes[is_own], bytes_[is_own] = 2 * ranks.n_planes + np.nonzero(is_own)[1], OWN_BYTE
    shifts = ranks.n_planes * (plan.is_ranked & ~structure.missing_left[plan.nodes])

    is_fork = plan.is_split[:, _FORKS[:, 0]]
    trees, numbers = np.nonzero(is_fork)
    splits = trees[:, None], _FORKS[numbers]
    spread = (np.hstack([_MOVES[numbers], bytes_[splits]]) & 0xFF) * 0x01010101
    own = plan.nodes[is_own]
    details = np.where(structure.kind[own] == OBLIQUE, structure.n_terms[own], _left_keys(nodes, own))
    return Crowns(
        ranks=ranks,
        forks=np.hstack([TILE * planes[splits], spread]).astype(np.uint32),
        forks_for_missing=np.hstack([TILE * (planes + shifts)[splits], spread]).astype(np.uint32),
        fork_start=run_starts(is_fork.sum(axis=1)),
        tests=np.column_stack([structure.kind[own], own, planes[is_own], details]).view(np.uint64),
        test_start=run_starts(is_own.sum(axis=1)),
        n_planes=2 * ranks.n_planes + FORK_SPLITS,
        exits=plan.exits.astype(np.uint32),
    )


def _left_keys(nodes: Nodes, splits: np.ndarray) -> np.ndarray:
    """The splits' tables as bits."""
    first, last = nodes.tables.reshape(-1, 2)[splits].T[:, :, None]
    goes_left = nodes.sides[first + np.minimum(np.arange(SET_BITS), last)] == 0
    return np.packbits(goes_left, axis=1, bitorder="little").view("<i8")[:, 0]


def _fork_layout() -> tuple[np.ndarray, np.ndarray]:
    """For each fork: the positions of its splits; and its place, and how far a row moves at each level."""
    positions, moves = [], []
    for depth in range(0, DEPTH, FORK_DEPTH):
        size = 2 ** (DEPTH - depth)
        for k in range(2**depth):
            levels = range(FORK_DEPTH)
            positions.append([((2**depth + k) << level) + j - 1 for level in levels for j in range(2**level)])
            moves.append([k * size, *(size >> level + 1 for level in levels)])
    return np.array(positions), np.array(moves)


_FORKS, _MOVES = _fork_layout()
_DEPTHS = np.repeat(np.arange(DEPTH), 2 ** np.arange(DEPTH))


@kernel
def pass_crown(
    crowns: Crowns,
    nodes: Nodes,
    tree: int,
    tile: np.ndarray,
    has_missing: bool,
    planes: np.ndarray,
    places: np.ndarray,
) -> None:
    """Write the place at which each row of the tile leaves a tree's crown."""
    for test in range(crowns.test_start[tree], crowns.test_start[tree + 1]):
        kind, node, details = crowns.tests[test, 0], crowns.tests[test, 1], crowns.tests[test, 3]
        keys, plane = tile[nodes.links[node] >> uint64(32) :], planes[int64(crowns.tests[test, 2]) * TILE :]
        if kind == AXIS:
            # Taking 1 from every key wraps the missing key round to the top.
            if has_missing and not details & uint64(1):
                compare_keys(keys, uint64(1), nodes.thresholds[node] - uint64(1), plane)
            else:
                compare_keys(keys, uint64(0), nodes.thresholds[node], plane)
        elif kind == CATEGORY:
            compare_set(keys, details, plane)
        else:
            first, stop = nodes.sums.list_start[node], nodes.sums.list_start[node] + int64(details)
            weights, offsets = nodes.sums.weights[first:stop], nodes.sums.offsets[first:stop]
            compare_sum(tile.view(np.float64), weights, offsets, key_number(nodes.thresholds[node]), plane)
    forks = crowns.forks_for_missing if has_missing else crowns.forks
    pass_forks(forks[crowns.fork_start[tree] : crowns.fork_start[tree + 1]], planes, places)
