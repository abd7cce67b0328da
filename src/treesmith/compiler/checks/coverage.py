"""Which branches of a metric's code some groups of rows reach."""

from functools import reduce

import numpy as np

from treesmith.compiler.codegen.nodes import NodeFormula
from treesmith.compiler.ir.graph import Expr
from treesmith.compiler.statistics.by_node import NodeSums, SumsByNode
from treesmith.compiler.tracing.trace import Trace
from treesmith.compiler.tracing.tracer import CodeBranch


class Coverage:
    """One method's branches. Each is `unchecked` until Python has taken it and agreed with the formula."""

    def __init__(self, trace: Trace, by_node: SumsByNode) -> None:
        self.routes = trace.routes
        self.unchecked = list(trace.routes)
        self.failures = [branch for branch in trace.routes if branch.failure]  # where Python may raise
        self._graph = trace.outputs[0].graph
        self._tests = trace.tests()
        self._formula = NodeFormula(self._tests, by_node) if self._tests else None
        self.repeats_rows = self._formula is not None and self._formula.repeats_rows

    def reached(self, branches: list[CodeBranch], sums: NodeSums, nodes: np.ndarray) -> np.ndarray:
        """A row of flags for each branch, with a column for each node."""
        reached = np.zeros((len(branches), len(nodes)), bool)
        outcomes: dict[Expr, np.ndarray] = {}
        if branches and self._formula:
            outcomes = dict(zip(self._tests, self._formula(sums, nodes).T != 0, strict=True))
        for flags, branch in zip(reached, branches, strict=True):
            for route in self.routes[branch]:
                flags |= np.all([outcomes[test] == outcome for test, outcome in route], axis=0)
        return reached

    def mark_checked(self, sums: NodeSums, nodes: np.ndarray) -> None:
        """Python has agreed with the formula on these nodes."""
        if self.unchecked:
            is_reached = self.reached(self.unchecked, sums, nodes).any(axis=1)
            self.unchecked = [self.unchecked[i] for i in np.flatnonzero(~is_reached)]

    def alarm(self) -> Expr:
        """The formula for whether any unchecked branch is reached."""
        reached = self._graph.false
        for route in (route for branch in self.unchecked for route in self.routes[branch]):
            steps = (test if outcome else ~test for test, outcome in route)
            reached |= reduce(Expr.__and__, steps, self._graph.true)
        return reached
