"""Lays traced formulas out as a `Program`, on as few columns as they need."""

from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from treesmith.compiler.codegen.cuts import machine_code
from treesmith.compiler.ir.graph import NODE, Node, reachable
from treesmith.compiler.ir.lowering import structure_of
from treesmith.compiler.program import ALARM, COUNTS, ENTROPY, SQUARES, Formula, Layout, Program
from treesmith.compiler.statistics.columns import Block, Column, Table
from treesmith.compiler.statistics.sums import LEFT, RIGHT, WHOLE, Summer

LABEL_USES = {"count": COUNTS, "squares": SQUARES, "entropy": ENTROPY}
MAX_COLUMNS_COMPARED = 32


class Assembly(NamedTuple):
    blank: Program  # with no rows
    columns: list[Column]
    variables: list[Node]
    block: Block | None
    delta: Node  # as a formula over just those columns
    alarm: Node  # whether a cut reaches an unchecked branch

    def program_on(self, table: Table) -> Program:
        variables = np.array([table.values(variable) for variable in self.variables], dtype=np.float64)
        return replace(
            self.blank,
            columns=[table.base(column) for column in self.columns],
            variables=variables.reshape(-1, table.n_rows),
            class_codes=table.codes(self.block) if self.block else self.blank.class_codes,
            constants=self.blank.constants.copy(),
        )


def blocks_in(roots: list[Node]) -> set[Block]:
    return {node.detail[1] for node in reachable(roots) if node.op in LABEL_USES}


def assemble(
    summer: Summer, delta: Node, alarm: Node, size: Node, guide: Node, answer: list[Node] | None
) -> Assembly:
    """The formulas may share one label block. The audit gives `size`, until `with_total_delta`."""
    graph = summer.graph
    block = next(iter(blocks_in([delta, alarm, size, guide, *(answer or [])])), None)
    chooser = _ColumnChooser(summer, block)
    (delta, alarm, size), n_delta_columns = chooser.rewrite([delta, alarm, size])
    (guide,), n_guide_columns = chooser.rewrite([guide])
    answer, n_answer_columns = chooser.rewrite(answer or [])
    columns = chooser.columns
    centred = [node.detail for node in reachable([delta, alarm, size, guide, *answer]) if node.op == "centre"]
    variables = list(dict.fromkeys([factor for column in columns for factor in column.factors] + centred))
    layout = Layout.of(
        len(columns),
        len(block.labels) if block else 0,
        columns.index(block.column) if block else 0,
        len(variables),
    )
    slots = {column: slot for slot, column in enumerate(columns)}
    constants = [0.0]  # whether the delta is a total
    is_total = graph.leaf("input", None, NODE)

    def locate(leaf: Node) -> Any:
        if leaf.op == "sum" or leaf.op in LABEL_USES:
            return leaf.detail[0], slots[leaf.detail[1]] if leaf.op == "sum" else 0
        if leaf.op in ("centre", "input"):
            return variables.index(leaf.detail) if leaf.op == "centre" else len(variables)
        place = len(variables) + len(constants)
        constants.extend(leaf.detail if leaf.op == "labels" else [leaf.detail])
        return place

    def formula(outputs: list[Node], n_columns: int, is_audit: bool = False) -> Formula:
        structure = structure_of(outputs, locate)
        return Formula(
            address=machine_code(structure, layout, is_audit),
            n_columns=n_columns,
            class_use=sum({LABEL_USES.get(node.op, 0) for node in reachable(outputs)}),
            wide_address=lambda: machine_code(structure, layout.widened(), is_audit),
        )

    factors = np.full((len(columns), max(len(column.factors) for column in columns)), -1, dtype=np.int32)
    for slot, column in enumerate(columns):
        factors[slot, : len(column.factors)] = [variables.index(factor) for factor in column.factors]
    # An even cut scores most, or the tree might lose one row at each of a million levels.
    n_left, n_right, n = (summer.column_sum(side, summer.unit) for side in (LEFT, RIGHT, WHOLE))
    score = graph.where(alarm, (2 + n_left * n_right / (n * n)) * ALARM, delta)
    program = Program(
        delta=formula([score], n_delta_columns),
        error_bound=formula(
            [graph.where(alarm, 0, delta), graph.where(alarm | is_total, 1, size)],
            n_delta_columns,
            is_audit=True,
        ),
        tie_break=formula([guide], n_guide_columns),
        prediction=formula(answer, n_answer_columns) if answer else None,
        columns=[],
        factors=factors,
        variables=np.empty((0, 0)),
        class_codes=np.empty(0, dtype=np.int32),
        layout=layout,
        constants=np.array(constants),
    )
    return Assembly(program, columns, variables, block, delta, alarm)


def with_total_delta(program: Program) -> None:
    """Make the audit give 1 as the delta's multiplier. It takes the compiled delta to find that out."""
    program.constants[0] = 1.0


class _ColumnChooser:
    def __init__(self, summer: Summer, block: Block | None) -> None:
        self.summer, self.block = summer, block
        self.columns = [summer.unit]

    def rewrite(self, roots: list[Node]) -> tuple[list[Node], int]:
        """The formulas over the columns chosen so far and any new ones, and how many columns that makes."""
        graph = self.summer.graph
        if self.block is not None and self.block.column not in self.columns and blocks_in(roots):
            self.columns.append(self.block.column)
        roots = graph.substitute(roots, self._recentred(_sums_in(roots)))
        leaves = _sums_in(roots)
        wanted = dict.fromkeys(leaf.detail[1] for leaf in leaves)
        recipes = {}
        # Wholes before their parts, and the last of the parts is the one to go.
        for column in sorted(wanted, key=lambda c: (c.mask is not graph.true, -c.mask.index)):
            if column not in self.columns:
                recipe = self._recipe(column) if len(self.columns) < MAX_COLUMNS_COMPARED else None
                if recipe is None:
                    self.columns.append(column)
                else:
                    recipes[column] = recipe
        derived = {
            leaf: self._derived(leaf.detail[0], *recipes[leaf.detail[1]])
            for leaf in leaves
            if leaf.detail[1] in recipes
        }
        return graph.substitute(roots, derived), len(self.columns)

    def _recentred(self, leaves: list[Node]) -> dict[Node, Node]:
        """The plain sums that follow from centred ones which are needed anyway."""
        plain = {}
        for column in self.columns + [leaf.detail[1] for leaf in leaves]:
            if len(column.factors) == 1:
                plain[Column(column.mask, column.value * column.factors[0])] = column
        return {
            leaf: self.summer.recentred_sum(leaf.detail[0], centred._replace(factors=()), centred.factors[0])
            for leaf in leaves
            if (centred := plain.get(leaf.detail[1])) and leaf.detail[1] not in self.columns
        }

    def _recipe(self, column: Column) -> tuple[Column | None, list[Column]] | None:
        kin = {other.mask: other for other in self.columns if other[1:] == column[1:]}
        masks = self.summer.table.recipe(column.mask, tuple(kin))
        if masks is None:
            return None
        whole, parts = masks
        return None if whole is None else kin[whole], [kin[part] for part in parts]

    def _derived(self, side: str, whole: Column | None, parts: list[Column]) -> Node:
        total = reduce(Node.__add__, [self.summer.column_sum(side, part) for part in parts])
        return total if whole is None else self.summer.column_sum(side, whole) - total


def _sums_in(roots: list[Node]) -> list[Node]:
    return [node for node in reachable(roots) if node.op == "sum"]
