"""A metric's traced formulas, without any data, so that later fits of the same metric can use them again."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

import numpy as np

from treesmith.compiler.assembly import Assembly, assemble, blocks_in
from treesmith.compiler.calls import Methods
from treesmith.compiler.fingerprint import fingerprint
from treesmith.compiler.graph import LABEL, Graph, Node, Untraceable
from treesmith.compiler.node_formula import NodeFormula
from treesmith.compiler.node_sums import Ledger
from treesmith.compiler.rehearsal import reserve_slots
from treesmith.compiler.table import Table
from treesmith.compiler.target import Target
from treesmith.compiler.tracer import Tracer
from treesmith.compiler.wrapping import Wrapper

VECTOR_METHODS = ("compute_prediction", "compute_standard_error")
MOST_PLANS_KEPT = 32
LARGEST_GRAPH_KEPT = 20_000


class Reasons(dict[str, str]):
    """For each method that runs as Python, why."""

    def attempt(self, methods: Methods, method: str, step: Callable[..., Any], *args: Any) -> Any:
        try:
            return step(*args)
        except (Untraceable, RecursionError) as refusal:
            place = Wrapper.place_of(refusal) or methods.place_of(method)
            self.setdefault(method, f"{str(refusal) or 'it cannot be traced'} ({place})")
            return None


class Plan:
    """Where `assembly` is None, or a method's formula is, `reasons` says why. Threads may share a plan."""

    def __init__(self, methods: Methods, table: Table, n_classes: int, with_answer: bool) -> None:
        tracer = Tracer(table)
        self.graph, self.ledger, self.reasons = table.graph, Ledger(), Reasons()
        self.target = Target(table.target, tracer.summer.unit, n_classes, self.ledger)
        attempt = self.reasons.attempt
        self.delta: NodeFormula | None = attempt(methods, "compute_delta", self._trace_delta, tracer, methods)
        self.formulas: dict[str, NodeFormula | None] = {
            name: attempt(methods, name, self._trace_figure, tracer, methods, name)
            for name in _figures(methods)
        }
        self.assembly: Assembly | None = self.delta and attempt(
            methods, "compute_delta", self._assemble, tracer, methods, with_answer
        )
        if self.assembly is not None:
            reserve_slots(self.assembly, self.ledger)
        self.ledger.close()
        self.facts = dict(table.facts)

    def _trace_delta(self, tracer: Tracer, methods: Methods) -> NodeFormula:
        arguments = tracer.rows([tracer.summer.split]), tracer.data()
        outputs = tracer.trace(methods.compute_delta, *arguments)
        if len(blocks_in(outputs)) > 1:
            outputs = tracer.trace(methods.compute_delta, *arguments, unrolled=True)
        return NodeFormula(_one_number(outputs), self.ledger, with_bound=True)

    def _trace_figure(self, tracer: Tracer, methods: Methods, method: str) -> NodeFormula:
        outputs = tracer.trace(getattr(methods, method), tracer.data())
        return NodeFormula(outputs if method in VECTOR_METHODS else _one_number(outputs), self.ledger)

    def _assemble(self, tracer: Tracer, methods: Methods, with_answer: bool) -> Assembly:
        assert self.delta is not None
        (delta,), weight = self.delta.outputs, self.formulas["compute_weight"]
        size = weight.outputs[0] if weight else self.graph.one  # only a total does without, as checked later
        blocks = blocks_in([delta])
        if blocks_in([size]) - blocks:
            size = tracer.trace(methods.compute_weight, tracer.data(), unrolled=True)[0]
        guide = self.target.guide(tracer.summer, next(iter(blocks), None))
        answers = self._answers(tracer, methods.compute_prediction) if with_answer else None
        return assemble(tracer.summer, delta, size, guide, answers)

    def _answers(self, tracer: Tracer, predict: Callable[..., Any] | None) -> list[Node]:
        if predict is None:
            return self.target.answers(tracer.summer)
        split = tracer.summer.split
        sides = [tracer.trace(predict, tracer.data(mask), unrolled=True) for mask in (~split, split)]
        return [scores[-1] - scores[0] if self.target.n_classes else scores[0] for scores in sides]


class Shelf:
    """The place where the last plan for one metric, and one kind of task, is kept."""

    def __init__(self) -> None:
        self._plan: Plan | None = None

    def take(self, data: np.ndarray, y: np.ndarray) -> tuple[Plan, Table] | None:
        """The plan, if all that its trace found out about its table is true of this one."""
        plan = self._plan
        if plan is None:
            return None
        table = Table(plan.graph, data, y)
        return (plan, table) if table.bears_out(plan.facts) else None

    def put(self, plan: Plan) -> None:
        if len(plan.graph.nodes) <= LARGEST_GRAPH_KEPT:
            self._plan = plan


def shelf_for(methods: Methods, n_columns: int, n_classes: int, with_answer: bool) -> Shelf:
    """A metric without a fingerprint gets an empty shelf each time."""
    marks = fingerprint([getattr(methods, name) for name in ("compute_delta", *_figures(methods))])
    task = (*_figures(methods), n_columns, n_classes, with_answer)
    return Shelf() if marks is None else _shelf(marks, task)


@lru_cache(maxsize=MOST_PLANS_KEPT)
def _shelf(marks: Hashable, task: Hashable) -> Shelf:
    return Shelf()


def new_plan(
    methods: Methods, data: np.ndarray, y: np.ndarray, n_classes: int, with_answer: bool
) -> tuple[Plan, Table]:
    table = Table(Graph(), data, y)
    return Plan(methods, table, n_classes, with_answer), table


def _figures(methods: Methods) -> list[str]:
    return ["compute_metric", "compute_weight", *(name for name in VECTOR_METHODS if getattr(methods, name))]


def _one_number(outputs: list[Node]) -> list[Node]:
    if len(outputs) > 1 or outputs[0].varies & LABEL:
        raise Untraceable("its result is an array")
    return outputs
