"""The top levels of each tree, which all the rows of a tile pass through at once.

Each split of a crown has a *plane*: a byte for each row, which says where the row would go. One instruction
handles up to 64 such bytes, so that testing every split on every row beats following each row's own path.
A split in the top four levels may have a plane of its own. A forest's axis cuts can share planes of ranks
(see `ranks.py`), which cost so little a cut that the crowns then have eight levels.

A *fork* is four levels of splits, with 16 exits. A crown is a fork, and perhaps another below each exit.
A row's *place*, from 0 to 255, is where it leaves the crown.
"""

from typing import NamedTuple

import numpy as np

from treesmith.runtime.float_keys import value_of
from treesmith.runtime.jit import int64, kernel, uint64
from treesmith.runtime.structs import BitTable, Longs, Struct, WordTable
from treesmith.tree.builder import run_starts
from treesmith.tree.splits import ByKind
from treesmith.tree.tiles.layout import SLOT, TILE, TOP_KEY
from treesmith.tree.tiles.nodes import Nodes
from treesmith.tree.tiles.ranks import HIGHEST_BYTE, Ranks, rank_cuts
from treesmith.tree.tiles.vectors import (
    FORK_DEPTH,
    FORK_EXITS,
    FORK_SPLITS,
    compare_keys,
    compare_sum,
    pass_forks,
)
from treesmith.tree.tree import AXIS, CATEGORY, OBLIQUE, Structure

DEPTH = 2 * FORK_DEPTH
OWN_BYTE = -1  # a split's own plane has this for a row that goes left, and 0 for the others

# The work for one row, where a plain step of a walk costs 1. It decides which crowns are worth having.
OWN_PLANE_COSTS = ByKind("prediction", {AXIS: 0.06, CATEGORY: 0.06, OBLIQUE: 0.06})
TERM_COST, FORK_COST, EXIT_COST = 0.04, 0.06, 0.5
RANKING_COST = 3  # for each feature

# A crown's positions are numbered level by level. These are the depth of each, the positions of each fork's
# splits, and for each level of a fork the split on the way to each exit.
_DEPTHS = np.repeat(np.arange(DEPTH), 2 ** np.arange(DEPTH))
_FORK_HEADS = np.flatnonzero(_DEPTHS % FORK_DEPTH == 0)
_FORKS = (_FORK_HEADS[:, None] << _DEPTHS[:FORK_SPLITS]) + np.arange(FORK_SPLITS)
_ON_THE_WAY = ((FORK_EXITS + np.arange(FORK_EXITS) >> np.arange(FORK_DEPTH, 0, -1)[:, None]) - 1).ravel()


class Crowns(Struct):
    """Each tree has a run of forks, and of splits with their own planes."""

    ranks: Ranks
    forks: WordTable
    forks_for_missing: WordTable  # for a tile with missing values
    fork_start: Longs
    # For a split with its own plane: its kind, node and plane, and its number of terms or whether missing
    # values go right.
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
    """If `is_ranking`, the axis cuts share planes of ranks. Only those go below the top fork."""
    level = nodes.roots[:-1, None]
    levels, are_splits = [], []
    for depth in range(DEPTH):
        is_split = (structure.kind[level] == AXIS) & is_ranking
        if depth < FORK_DEPTH:
            is_split = nodes.thresholds[level] != TOP_KEY  # neither a leaf nor a set among many categories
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
    cost += FORK_COST * _are_forks(plan).sum() + EXIT_COST * len(plan.nodes)
    return nodes.step_cost * (plan.is_split.sum(axis=0) * 0.5**_DEPTHS).sum() - cost


def pack_crowns(plan: Plan, structure: Structure, nodes: Nodes) -> Crowns:
    planes, bytes_ = np.zeros(plan.nodes.shape, np.int64), np.full(plan.nodes.shape, HIGHEST_BYTE)
    cuts = plan.nodes[plan.is_ranked]
    slots = (nodes.links[cuts] >> 32).astype(np.int64) // SLOT - nodes.slots.numbers
    ranks, planes[plan.is_ranked], bytes_[plan.is_ranked] = rank_cuts(slots, structure.threshold[cuts])
    is_own = plan.is_split & ~plan.is_ranked
    planes[is_own], bytes_[is_own] = 2 * ranks.n_planes + np.nonzero(is_own)[1], OWN_BYTE
    shifts = ranks.n_planes * (plan.is_ranked & ~structure.missing_left[plan.nodes])

    is_fork = _are_forks(plan)
    trees, forks = np.nonzero(is_fork)
    splits = trees[:, None], _FORKS[forks]
    numbers = np.maximum(forks - 1, 0) * 0x01010101  # the exit above each fork, in all four bytes
    tables = np.ascontiguousarray(bytes_[splits][:, _ON_THE_WAY], np.int8).view(np.uint32)
    own = plan.nodes[is_own]
    details = np.where(structure.kind[own] == OBLIQUE, structure.n_terms[own], ~structure.missing_left[own])

    def forks_reading(planes: np.ndarray) -> np.ndarray:
        return np.column_stack([TILE * planes[splits], numbers, tables]).astype(np.uint32)

    return Crowns(
        ranks=ranks,
        forks=forks_reading(planes),
        forks_for_missing=forks_reading(planes + shifts),
        fork_start=run_starts(is_fork.sum(axis=1)),
        tests=np.column_stack([structure.kind[own], own, planes[is_own], details]).view(np.uint64),
        test_start=run_starts(is_own.sum(axis=1)),
        n_planes=2 * ranks.n_planes + FORK_SPLITS,
        exits=plan.exits.astype(np.uint32),
    )


def _are_forks(plan: Plan) -> np.ndarray:
    """Every tree has the top fork, even if it has no split."""
    return plan.is_split[:, _FORK_HEADS] | (_FORK_HEADS == 0)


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
            shift = details & uint64(has_missing)  # taking 1 from every key wraps the missing one to the top
            if shift:
                compare_keys(keys, shift, uint64(TOP_KEY), nodes.thresholds[node] - shift, plane)
            else:
                compare_keys(keys, uint64(0), uint64(TOP_KEY), nodes.thresholds[node], plane)
        elif kind == CATEGORY:
            compare_keys(keys, uint64(0), nodes.masks[node], uint64(0), plane)
        else:
            first, stop = nodes.sums.list_start[node], nodes.sums.list_start[node] + int64(details)
            weights, offsets = nodes.sums.weights[first:stop], nodes.sums.offsets[first:stop]
            compare_sum(tile.view(np.float64), weights, offsets, value_of(nodes.thresholds[node]), plane)
    forks = crowns.forks_for_missing if has_missing else crowns.forks
    pass_forks(forks[crowns.fork_start[tree] : crowns.fork_start[tree + 1]], planes, places)
