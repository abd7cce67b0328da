"""A metric's traced formulas."""

from collections.abc import Callable
from typing import Any

from treesmith.compiler.checks.coverage import Coverage
from treesmith.compiler.checks.rehearsal import reserve_slots
from treesmith.compiler.codegen.assembly import Assembly, assemble, blocks_in
from treesmith.compiler.codegen.nodes import NodeFormula
from treesmith.compiler.ir.graph import LABEL, Node, Untraceable, reachable
from treesmith.compiler.statistics.by_node import Ledger
from treesmith.compiler.statistics.columns import Table
from treesmith.compiler.target import Target
from treesmith.compiler.tracing.branches import Branch
from treesmith.compiler.tracing.proxies import Wrapper
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.metrics.calls import MetricCalls

DELTA = "compute_delta"
VECTOR_METHODS = ("compute_prediction", "compute_standard_error")
MAX_FORMULA_STEPS = 20_000  # LLVM's time grows faster than a formula's length


class Reasons(dict[str, str]):
    """For each method that runs as Python, why."""

    def attempt(self, methods: MetricCalls, method: str, step: Callable[..., Any], *args: Any) -> Any:
        try:
            return step(*args)
        except (Untraceable, RecursionError) as refusal:
            place = Wrapper.place_of(refusal) or methods.place_of(method)
            self.setdefault(method, f"{str(refusal) or 'it cannot be traced'} ({place})")
            return None


class Plan:
    """Where a method has no formula, `reasons` says why."""

    def __init__(self, methods: MetricCalls, table: Table, n_classes: int) -> None:
        self.methods = methods
        self.tracer = Tracer(table)
        self.ledger = Ledger()
        self.reasons = Reasons()
        self.target = Target(table.target, self.tracer.summer.unit, n_classes, self.ledger)
        self.formulas: dict[str, NodeFormula] = {}
        self.coverage: dict[str, Coverage] = {}
        self.figures = ["compute_metric", "compute_weight"]
        self.figures += [method for method in VECTOR_METHODS if getattr(methods, method)]
        for method in (*self.figures, DELTA):  # the delta last, as it may use up the budget
            self.reasons.attempt(methods, method, self._trace, method)

    def _trace(self, method: str) -> None:
        tracer, function = self.tracer, getattr(self.methods, method)
        arguments = [tracer.rows([tracer.summer.split])] * (method == DELTA) + [tracer.data()]
        trace = tracer.trace(function, *arguments)
        if method == DELTA and len(blocks_in(trace.outputs + trace.tests())) > 1:
            trace = tracer.trace(function, *arguments, unrolled=True)
        outputs = trace.outputs
        if method not in VECTOR_METHODS and (len(outputs) > 1 or outputs[0].varies & LABEL):
            raise Untraceable("its result is an array")
        _limit_length(outputs + trace.tests())
        with_bound = method in (DELTA, "compute_metric")
        self.formulas[method] = NodeFormula(outputs, self.ledger, with_bound=with_bound)
        self.coverage[method] = Coverage(trace, self.ledger)

    def assemble(self, doubts: list[Branch], with_answer: bool) -> Assembly:
        """The grower's program, in which a cut that reaches one of the `doubts` sets off the alarm."""
        tracer, weight = self.tracer, self.formulas.get("compute_weight")
        (delta,), alarm = self.formulas[DELTA].outputs, self.coverage[DELTA].condition(doubts)
        _limit_length([delta, alarm])
        size = (
            weight.outputs[0] if weight else tracer.graph.one
        )  # only a total does without, as checked later
        blocks = blocks_in([delta, alarm])
        if blocks_in([size]) - blocks:
            size = tracer.trace(self.methods.compute_weight, tracer.data(), unrolled=True).outputs[0]
        guide = self.target.guide(tracer.summer, next(iter(blocks), None))
        assembly = assemble(
            tracer.summer, delta, alarm, size, guide, self._answers() if with_answer else None
        )
        reserve_slots(assembly, self.ledger)
        return assembly

    def _answers(self) -> list[Node]:
        tracer, predict = self.tracer, self.methods.compute_prediction
        if predict is None:
            return self.target.answers(tracer.summer)
        split = tracer.summer.split
        sides = [tracer.trace(predict, tracer.data(mask), unrolled=True).outputs for mask in (~split, split)]
        return [scores[-1] - scores[0] if self.target.n_classes else scores[0] for scores in sides]


def _limit_length(outputs: list[Node]) -> None:
    if len(reachable(outputs)) > MAX_FORMULA_STEPS:
        raise Untraceable(f"its formula has more than {MAX_FORMULA_STEPS:,} steps")
