"""A metric's methods as traced formulas, before they are checked."""

from collections.abc import Callable
from typing import TypeVar

from treesmith.compiler.checks.coverage import Coverage
from treesmith.compiler.checks.machine_code import reserve_slots
from treesmith.compiler.codegen.nodes import NodeFormula
from treesmith.compiler.codegen.template import ProgramTemplate, class_counts_in, lay_out
from treesmith.compiler.ir.graph import CLASS, Expr, Untraceable, reachable
from treesmith.compiler.statistics.by_node import SumsByNode
from treesmith.compiler.statistics.columns import MetricTable
from treesmith.compiler.statistics.target import TargetStatistics
from treesmith.compiler.statistics.variances import formula_for
from treesmith.compiler.tracing.refusals import worded
from treesmith.compiler.tracing.trace import MethodTracer, Trace
from treesmith.metrics.calls import MetricCalls

DELTA, METRIC, GROUP_WEIGHT = "compute_delta", "compute_metric", "compute_weight"
PREDICTION, STANDARD_ERROR = VECTOR_METHODS = "compute_prediction", "compute_standard_error"
MAX_FORMULA_STEPS = 20_000  # LLVM's time grows faster than a formula's length
Result = TypeVar("Result")


class TracedMetric:
    """The formula of each method that has one. A method in `reasons` runs as Python, for that reason."""

    def __init__(self, calls: MetricCalls, table: MetricTable, n_classes: int, refusal: str | None) -> None:
        """A `refusal` says why the delta need not be traced."""
        self.calls = calls
        self.tracer = MethodTracer(table, calls.columns, calls.form)
        self.tracer.classes = table.targets[0] if n_classes else None
        self.by_node = SumsByNode()
        self.target = TargetStatistics(self.tracer.sums, n_classes, self.by_node)
        self.formulas: dict[str, NodeFormula] = {}
        self.coverage: dict[str, Coverage] = {}
        self.reasons: dict[str, str] = {} if refusal is None else {DELTA: refusal}
        self.group_methods = [
            METRIC,
            GROUP_WEIGHT,
            *(name for name in VECTOR_METHODS if getattr(calls, name)),
        ]
        for method in (*self.group_methods, DELTA):  # the delta last, as it may use up the budget
            self.attempt(method, self._trace, method)

    def attempt(self, method: str, step: Callable[..., Result], *args: object) -> Result | None:
        """Take a step towards compiling a method, unless that has been given up."""
        try:
            return None if method in self.reasons else step(*args)
        except (Untraceable, RecursionError) as refusal:
            self.reasons[method] = worded(refusal, self.calls.place_of(method))
            return None

    def _trace(self, method: str) -> None:
        tracer, function = self.tracer, getattr(self.calls, method)
        arguments = [tracer.split(), tracer.data()] if method == DELTA else [tracer.data()]
        written = formula_for(function)
        trace = Trace([written(tracer.sums)], {}) if written else tracer.trace(function, *arguments)
        if method == DELTA and len(class_counts_in(trace.outputs + trace.tests())) > 1:
            trace = tracer.trace(function, *arguments, unrolled=True)
        outputs = trace.outputs
        if method not in VECTOR_METHODS and (len(outputs) > 1 or outputs[0].varies & CLASS):
            raise Untraceable("its result is an array")
        _limit_length(outputs + trace.tests())
        self.formulas[method] = NodeFormula(outputs, self.by_node, with_bound=method in (DELTA, METRIC))
        self.coverage[method] = Coverage(trace, self.by_node)

    def repeats_rows(self) -> bool:
        """Whether some formula must be given each row as often as its weight, or counts the rows so."""
        return self.tracer.indexes_sorted_rows or any(
            formula.repeats_rows or self.coverage[name].repeats_rows
            for name, formula in self.formulas.items()
        )

    def template(self, with_prediction: bool) -> ProgramTemplate:
        """The search's program, in which a cut that reaches an unchecked branch sets off the alarm."""
        tracer, (delta,) = self.tracer, self.formulas[DELTA].outputs
        alarm = self.coverage[DELTA].alarm()
        _limit_length([delta, alarm])
        # Only a total can do without its weight's formula, which is checked once the additivity is known.
        size = self.formulas[GROUP_WEIGHT].outputs[0] if GROUP_WEIGHT in self.formulas else tracer.graph.one
        counted = class_counts_in([delta, alarm])
        if class_counts_in([size]) - counted:
            size = tracer.trace(self.calls.compute_weight, tracer.data(), unrolled=True).outputs[0]
        is_variance = formula_for(self.calls.compute_delta) is not None
        tie_break = delta if is_variance else self.target.impurity_fall(next(iter(counted), None))
        predictions = self._predictions() if with_prediction else []
        template = lay_out(tracer.sums, self.by_node.row_inputs, delta, alarm, size, tie_break, predictions)
        reserve_slots(template, self.by_node)
        return template

    def _predictions(self) -> list[Expr]:
        tracer, predict = self.tracer, self.calls.compute_prediction
        if predict is None:
            return self.target.predictions()
        split = tracer.sums.split
        sides = [tracer.trace(predict, tracer.data(mask), unrolled=True).outputs for mask in (~split, split)]
        return [scores[-1] - scores[0] if self.target.n_classes else scores[0] for scores in sides]


def _limit_length(outputs: list[Expr]) -> None:
    if len(reachable(outputs)) > MAX_FORMULA_STEPS:
        raise Untraceable(f"its formula has more than {MAX_FORMULA_STEPS:,} steps")
