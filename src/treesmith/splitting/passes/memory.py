"""Allocate the memory for passes and quantiles."""

import numpy as np

from treesmith.compiler.arrangement import PASS_LANES, new_arrangement, new_lanes
from treesmith.compiler.program import BLOCK
from treesmith.splitting.state import PackedProgram, PassRows, PassScratch


def new_pass_rows(program: PackedProgram, most_rows: int) -> PassRows:
    """`most_rows` counts a row as often as the passes repeat it; it is 0 if there are none."""
    (n_levels, n_pairs), n_keys = _level_table(program, most_rows), len(program.passes.keys)
    return PassRows(
        arranged=new_arrangement(program.passes.rows, most_rows),
        n_levels=np.zeros(n_keys, np.int64),
        level_of=np.empty((n_keys, n_levels), np.int32),
        keys=np.empty((n_keys, n_levels)),
        totals=np.empty((n_keys * n_pairs, n_levels), np.complex128),
    )


def new_pass_scratch(program: PackedProgram, most_rows: int, n_cells: int, n_entries: int) -> PassScratch:
    """A histogram has up to `n_cells`, and a scan of it up to `n_entries`."""
    (n_levels, n_pairs), n_quantiles = _level_table(program, most_rows), len(program.passes.flags)
    n_cells, n_entries = (n_cells, max(n_entries, most_rows)) if most_rows else (0, 0)
    return PassScratch(
        lanes=new_lanes(program.passes.n_stored, most_rows),
        has_moved=np.zeros(1, np.uint8),
        tries_every_cut=np.zeros(1, np.uint8),
        entries=np.empty(n_entries, np.uint32),
        cuts=np.empty(n_entries + 1, np.int32),
        cell_of_row=np.empty(most_rows, np.int32),
        true_cells=np.arange(n_cells, dtype=np.int32),
        unit_sides=np.empty(max(n_cells, most_rows), np.uint16),
        sums=np.zeros((program.layout.n_slots, PASS_LANES)),
        first_sums=np.zeros(program.layout.n_slots),
        block_levels=np.empty(BLOCK, np.int32),
        level_sums=np.zeros((n_quantiles * n_pairs, n_levels), np.complex128),
        occupied=np.empty((n_quantiles, n_levels // 64 + 1), np.uint64),
        side_sums=np.empty(n_quantiles, np.complex128),
        pointers=np.empty(n_quantiles, np.int64),
        below=np.empty((n_quantiles, n_pairs), np.complex128),
    )


def _level_table(program: PackedProgram, most_rows: int) -> tuple[int, int]:
    """The most levels, and the pairs of columns that each must sum. The first pair holds the weight."""
    return most_rows if program.passes.places else 0, program.passes.band_slots.shape[1] // 2
