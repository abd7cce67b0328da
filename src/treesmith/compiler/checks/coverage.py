"""Which branches of a metric's code some groups of rows reach."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from treesmith.compiler.codegen.nodes import NodeFormula
from treesmith.compiler.ir.graph import Node
from treesmith.compiler.statistics.by_node import Ledger
from treesmith.compiler.tracing.branches import Branch
from treesmith.compiler.tracing.tracer import Trace


class Coverage:
    """A branch is trusted only once Python has taken it too, and has agreed with the formula."""

    def __init__(self, trace: Trace, ledger: Ledger) -> None:
        self.routes = trace.routes
        self._graph = trace.outputs[0].graph
        self._tests = trace.tests()
        self._formula = NodeFormula(self._tests, ledger) if self._tests else None

    def reached(
        self, branches: list[Branch], sums: np.ndarray, left: np.ndarray, nodes: np.ndarray
    ) -> np.ndarray:
        """A row of flags for each branch, with a column for each node."""
        reached = np.zeros((len(branches), len(nodes)), bool)
        if not branches:
            return reached
        outcomes = (
            dict(zip(self._tests, self._formula(sums, left, nodes).T != 0, strict=True))
            if self._formula
            else {}
        )
        for flags, branch in zip(reached, branches, strict=True):
            for route in self.routes[branch]:
                flags |= np.all([outcomes[test] == outcome for test, outcome in route], axis=0)
        return reached

    def condition(self, branches: Iterable[Branch]) -> Node:
        """The formula for whether any of these branches is reached."""
        reached = self._graph.false
        for route in (route for branch in branches for route in self.routes[branch]):
            steps = (test if outcome else ~test for test, outcome in route)
            reached |= reduce(Node.__and__, steps, self._graph.true)
        return reached
