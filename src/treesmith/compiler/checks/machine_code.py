"""Runs the machine code that the split search will get, on sample splits."""

import numpy as np

from treesmith.compiler.codegen.llvm import SIGNATURE
from treesmith.compiler.codegen.template import CLASS_USES, ProgramTemplate
from treesmith.compiler.ir.graph import reachable
from treesmith.compiler.ir.operations import EPSILON
from treesmith.compiler.program import BLOCK
from treesmith.compiler.statistics.by_node import CLASS_SLOTS, PARENTS_CENTRES, SumsByNode
from treesmith.compiler.statistics.columns import SumColumn


def _is_noisy(column: SumColumn) -> bool:
    return column.value.op != "constant" or bool(column.factors)


def reserve_slots(template: ProgramTemplate, by_node: SumsByNode) -> None:
    """Ask for a slot for each statistic that `run_program` reads."""
    for column in template.columns:
        by_node.column_slot(column)
        if _is_noisy(column):
            by_node.column_slot(column, absolute=True)
    for variable in template.variables:
        by_node.centre_slot(variable)
    if template.counted is not None:
        uses = {step.op for step in reachable([template.delta, template.alarm])} & set(CLASS_USES)
        by_node.class_slot(template.counted, *uses)


def run_program(template: ProgramTemplate, by_node: SumsByNode, sums: np.ndarray) -> np.ndarray:
    """A column of the sample splits' deltas and one of their error bounds, as the search would get them."""
    program, layout, n_splits = template.blank, template.blank.layout, len(sums) // 3
    whole, on_left, on_right = sums[:n_splits], sums[n_splits::2], sums[n_splits + 1 :: 2]
    node = np.zeros((n_splits, layout.first_constant + len(program.constants)))
    noise = node[:, layout.first_noise :]
    # Split t's sums lie at cut t of one block, so that its own `left` starts t places in.
    block = np.zeros((layout.n_slots + 1, BLOCK))
    left = block[:-1, :n_splits].T
    for slot, column in enumerate(template.columns):
        place = by_node.column_slot(column) + PARENTS_CENTRES
        left[:, slot] = on_left[:, place]
        node[:, slot] = on_left[:, place] + on_right[:, place]
        if _is_noisy(column):
            noise[:, slot] = 2 * EPSILON * whole[:, by_node.column_slot(column, absolute=True)]
    if template.counted is not None:
        first = by_node.class_slot(template.counted)
        for slot, summary in ((layout.squares, "squares"), (layout.entropy, "entropy")):
            place = first + CLASS_SLOTS[summary]
            left[:, slot], left[:, slot + 1] = on_left[:, place], on_right[:, place]
            node[:, slot] = whole[:, place]
        summaries = slice(layout.squares, layout.first_count)
        noise[:, summaries] = 16 * EPSILON * np.abs(left[:, summaries] + node[:, summaries]) / node[:, :1]
        counts = slice(first + CLASS_SLOTS["count"], first + CLASS_SLOTS["count"] + layout.n_classes)
        left[:, layout.first_count :] = on_left[:, counts]
        node[:, layout.first_count : layout.n_slots] = whole[:, counts]
    for place, variable in enumerate(template.variables, layout.first_centre):
        node[:, place] = whole[:, by_node.centre_slot(variable)]
    node[:, layout.first_constant :] = program.constants
    out = np.zeros((2, n_splits, 8))
    left_at, node_at = block.ctypes.data, node.ctypes.data
    for formula, results in zip((program.delta, program.error_bound), out, strict=True):
        function, out_at = SIGNATURE(formula.address), results.ctypes.data
        for t in range(n_splits):
            function(left_at + 8 * t, node_at + node.strides[0] * t, out_at + results.strides[0] * t, 1)
    return out[:, :, :1]
