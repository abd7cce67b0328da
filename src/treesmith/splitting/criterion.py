"""What the cuts of a table are scored by."""

import threading

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.compiler.program import EMPTY_PROGRAM, Program
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.splitting.state import PackedProgram
from treesmith.splitting.statistics.packing import pack_program
from treesmith.splitting.statistics.wide_range import has_wide_range
from treesmith.splitting.workspace import Workspace


class Criterion:
    """A metric, or a program of the search's own, set up for one ranked table. Threads may share it."""

    def __init__(self, table: RankedTable, scorer: CompiledMetric | Program, is_symmetric: bool) -> None:
        """`is_symmetric` allows the search to swap the sides of a cut."""
        self.table = table
        self.program = scorer if isinstance(scorer, Program) else scorer.program
        self.python_metric = scorer if isinstance(scorer, CompiledMetric) and not self.program else None
        self._scorer = scorer
        self._is_symmetric = is_symmetric
        self._packed: dict[bool, PackedProgram] = {}
        self._local = threading.local()
        self.packed(False)  # before any threads share it

    def packed(self, is_wide: bool) -> PackedProgram:
        if is_wide not in self._packed:
            program, table = self.program or EMPTY_PROGRAM, self.table
            packed = pack_program(program, table.y, table.schema.classes is None, self._is_symmetric, is_wide)
            self._packed.setdefault(is_wide, packed)
        return self._packed[is_wide]

    def needs_wide_sums(self, weights: np.ndarray | None) -> bool:
        return has_wide_range(self.packed(False), weights)

    def n_pass_rows(self, weights: np.ndarray | None) -> int:
        """How many rows a pass over the root visits, at most."""
        if self.program is None or self.program.passes is None:
            return 0
        if weights is None or not self.program.passes.repeats_rows:
            return len(self.table.X)
        assert isinstance(self._scorer, CompiledMetric)
        return int(self._scorer.repeats(weights).sum())

    def workspace(self, is_wide: bool, n_pass_rows: int = 0) -> Workspace:
        """The calling thread's memory."""
        workspaces = vars(self._local).setdefault("workspaces", {})
        if is_wide not in workspaces or workspaces[is_wide].most_pass_rows < n_pass_rows:
            room = n_pass_rows + n_pass_rows // 16  # the next sample may be a little larger
            workspaces[is_wide] = Workspace(self.table, self.packed(is_wide), room)
        return workspaces[is_wide]
