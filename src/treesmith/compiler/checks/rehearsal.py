"""Runs the machine code that the grower will get, on trial splits."""

import numpy as np

from treesmith.compiler.codegen.assembly import LABEL_USES, Assembly
from treesmith.compiler.codegen.llvm import SIGNATURE
from treesmith.compiler.ir.graph import reachable
from treesmith.compiler.ir.operations import EPSILON
from treesmith.compiler.program import BLOCK
from treesmith.compiler.statistics.by_node import (
    COUNTS_SLOT,
    ENTROPY_SLOT,
    PARENTS_CENTRES,
    SQUARES_SLOT,
    Ledger,
)
from treesmith.compiler.statistics.columns import Column


def _is_noisy(column: Column) -> bool:
    return column.value.op != "constant" or bool(column.factors)


def reserve_slots(assembly: Assembly, ledger: Ledger) -> None:
    """Have the ledger sum all that `run_program` reads."""
    for column in assembly.columns:
        ledger.column(column)
        if _is_noisy(column):
            ledger.column(column, absolute=True)
    for variable in assembly.variables:
        ledger.centre(variable)
    if assembly.block is not None:
        uses = {step.op for step in reachable([assembly.delta, assembly.alarm])} & set(LABEL_USES)
        ledger.block(assembly.block, *uses)


def run_program(
    assembly: Assembly, ledger: Ledger, sums: np.ndarray, n_trials: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's delta and its rounding bound, from buffers filled as the grower would."""
    layout, program = assembly.blank.layout, assembly.blank
    whole, on_left, on_right = sums[:n_trials], sums[n_trials::2], sums[n_trials + 1 :: 2]
    node = np.zeros((n_trials, layout.first_constant + len(program.constants)))
    left = np.zeros((n_trials, layout.first_noise))
    for slot, column in enumerate(assembly.columns):
        place = ledger.column(column) + PARENTS_CENTRES
        left[:, slot], node[:, slot] = on_left[:, place], on_left[:, place] + on_right[:, place]
        if _is_noisy(column):
            node[:, layout.first_noise + slot] = 2 * EPSILON * whole[:, ledger.column(column, absolute=True)]
    if assembly.block is not None:
        first = ledger.block(assembly.block)
        for slot, place in (
            (layout.squares, first + SQUARES_SLOT),
            (layout.entropy, first + ENTROPY_SLOT),
        ):
            left[:, slot], left[:, slot + 1], node[:, slot] = (
                on_left[:, place],
                on_right[:, place],
                whole[:, place],
            )
        slots = np.arange(layout.n_columns, layout.first_count)
        node[:, layout.first_noise + slots] = (
            16 * EPSILON * np.abs(left[:, slots] + node[:, slots]) / node[:, :1]
        )
        counts = slice(first + COUNTS_SLOT, first + COUNTS_SLOT + layout.n_classes)
        left[:, layout.first_count :] = on_left[:, counts]
        node[:, layout.first_count : layout.first_noise] = whole[:, counts]
    for place, variable in enumerate(assembly.variables, layout.first_centre):
        node[:, place] = whole[:, ledger.centre(variable)]
    node[:, layout.first_constant :] = program.constants
    # Trial t's sums lie at cut t of one block, so that its own buffer starts t places in.
    block, out = np.zeros((layout.first_noise + 1, BLOCK)), np.zeros((2, n_trials, 8))
    block[:-1, :n_trials] = left.T
    left_at, node_at = block.ctypes.data, node.ctypes.data
    for formula, results in zip((program.delta, program.error_bound), out, strict=True):
        function, out_at = SIGNATURE(formula.address), results.ctypes.data
        for t in range(n_trials):
            function(left_at + 8 * t, node_at + node.strides[0] * t, out_at + results.strides[0] * t, 1)
    return out[0, :, 0], out[1, :, 0]
