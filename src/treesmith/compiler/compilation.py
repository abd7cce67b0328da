"""Traces each method of a metric, and keeps the formulas that agree with the user's own Python."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from treesmith.compiler.assembly import Assembly, assemble, blocks_in, with_total_delta
from treesmith.compiler.calls import Methods
from treesmith.compiler.explain import formula_text
from treesmith.compiler.graph import LABEL, Node, Untraceable
from treesmith.compiler.node_sums import Inputs, NodeSums, NumpyFormula
from treesmith.compiler.program import Program
from treesmith.compiler.target import Target
from treesmith.compiler.tracer import Tracer
from treesmith.compiler.trials import (
    Nature,
    Trials,
    check_trials,
    first_certain,
    nature_of,
    probe_trials,
    run_machine_code,
    sample_rows,
)

VECTOR_METHODS = ("compute_prediction", "compute_standard_error")
GROUP_TRIALS = np.array([0, 4, 5, 6])  # a mixed group, a pure one, a tiny one and a large one


class Compilation:
    """Where `assembly` is None, or a method's formula is, `reasons` says why."""

    def __init__(
        self, methods: Methods, data: np.ndarray, y: np.ndarray, n_classes: int, with_answer: bool
    ) -> None:
        self.methods, self.data, self.n_classes = methods, data, n_classes
        self.tracer = tracer = Tracer(data, y)
        self.inputs = Inputs(tracer.table)
        self.unit = tracer.summer.unit
        self.target = Target(tracer.summer, n_classes, self.inputs)
        self.reasons: dict[str, str] = {}
        self.widths: dict[str, int] = {}
        self.assembly: Assembly | None = None
        try:
            with warnings.catch_warnings():  # the trials include groups that no real split may have
                warnings.filterwarnings("ignore", "Mean of empty slice|Degrees of freedom", RuntimeWarning)
                self._compile(with_answer)
        finally:
            tracer.table.release()

    def _compile(self, with_answer: bool) -> None:
        names = ["compute_metric", "compute_weight", *(n for n in VECTOR_METHODS if getattr(self.methods, n))]
        self.delta: NumpyFormula | None = self._attempt("compute_delta", self._trace_delta)
        self.formulas: dict[str, NumpyFormula | None] = {
            name: self._attempt(name, self._trace_figure, name) for name in names
        }
        columns = [base for (mask, value), base in self.inputs.bases.items() if mask.varies or value.varies]
        rows = sample_rows(len(self.data), columns + list(self.inputs.variables.values()) or self.data.T)
        trials = check_trials(rows, self.data)
        if self.delta is not None:
            self.assembly = self._attempt("compute_delta", self._assemble, self.delta, with_answer)
        batches = probe_trials(rows, self.data, copies=64)
        probes = next(batches)
        both = Trials(
            rows, np.concatenate([trials.left, probes.left]), np.concatenate([trials.right, probes.right])
        )
        sums = both.sums(self.inputs)
        for name in names:
            self.formulas[name] = self._attempt(name, self._checked_figure, name, trials, sums)
        nature = self.assembly and self._attempt(
            "compute_delta", self._check_delta, both, len(trials.left), sums, batches
        )
        if not nature:
            self.assembly = self.delta = None
            self.methods.number("compute_delta", *trials.arrays(0, self.data))  # to raise what it raises
        self.nature: Nature = nature or first_certain(
            map(self._nature_in_python, probe_trials(rows, self.data, copies=4))
        )

    def _attempt(self, method: str, step: Callable[..., Any], *args: Any) -> Any:
        try:
            return step(*args)
        except (Untraceable, RecursionError) as refusal:
            place = self.tracer.wrapper.place_of(refusal) or self.methods.place_of(method)
            self.reasons.setdefault(method, f"{str(refusal) or 'it cannot be traced'} ({place})")
            return None

    def _trace_delta(self) -> NumpyFormula:
        tracer = self.tracer
        arguments = tracer.rows([tracer.summer.split]), tracer.data()
        outputs = tracer.trace(self.methods.compute_delta, *arguments)
        if len(blocks_in(outputs)) > 1:
            outputs = tracer.trace(self.methods.compute_delta, *arguments, unrolled=True)
        return NumpyFormula(_one_number(outputs), self.inputs, with_bound=True)

    def _trace_figure(self, method: str) -> NumpyFormula:
        outputs = self.tracer.trace(getattr(self.methods, method), self.tracer.data())
        return NumpyFormula(outputs if method in VECTOR_METHODS else _one_number(outputs), self.inputs)

    def _assemble(self, formula: NumpyFormula, with_answer: bool) -> Assembly:
        tracer, (delta,) = self.tracer, formula.outputs
        weight = self.formulas["compute_weight"]
        size = (
            weight.outputs[0] if weight else tracer.graph.one
        )  # only a total does without, as checked later
        if blocks_in([size]) - blocks_in([delta]):
            size = tracer.trace(self.methods.compute_weight, tracer.data(), unrolled=True)[0]
        guide = self.target.guide(next(iter(blocks_in([delta])), None))
        assembly = assemble(tracer.summer, delta, size, guide, self._answers() if with_answer else None)
        for column in assembly.columns:
            self.inputs.keep(tracer.summer.column_sum("node", column))
        for variable in assembly.variables:
            self.inputs.keep(tracer.summer.centre(variable))
        return assembly

    def _answers(self) -> list[Node]:
        tracer, predict = self.tracer, self.methods.compute_prediction
        if predict is None:
            return self.target.answers()
        sides = [
            tracer.trace(predict, tracer.data(mask), unrolled=True)
            for mask in (~tracer.summer.split, tracer.summer.split)
        ]
        return [scores[-1] - scores[0] if self.n_classes else scores[0] for scores in sides]

    def call(self, method: str, data: np.ndarray) -> np.ndarray:
        """The user's own result for a group, as a vector of the right length."""
        if method not in VECTOR_METHODS:
            self.widths[method] = 1
            return np.array([self.methods.number(method, data)])
        values = self.methods.vector(method, data)
        width = self.widths.setdefault(
            method, self.widths.get("compute_prediction", self.n_classes or len(values))
        )
        if len(values) != width:
            unit = ", one for each class" if self.n_classes else " for every group"
            raise ValueError(
                f"{self.methods.name}.{method} must return {width} numbers{unit}, but returned {len(values)}."
            )
        return values

    def _checked_figure(self, method: str, trials: Trials, sums: NodeSums) -> NumpyFormula | None:
        formula = self.formulas[method]
        if formula is None:
            self.call(method, trials.arrays(0, self.data)[1])
            return None
        expected = np.array(
            _results(lambda t: self.call(method, trials.arrays(t, self.data)[1]), GROUP_TRIALS)
        )
        found = formula(sums, GROUP_TRIALS)
        if found.shape != expected.shape:
            raise Untraceable("the length of its result could not be traced")
        scale = np.abs(expected, where=np.isfinite(expected), out=np.zeros_like(expected)).max(axis=0)
        _compare(expected, found, 1e-9 * scale, formula, sums, GROUP_TRIALS)
        return formula

    def _check_delta(
        self, trials: Trials, n_checks: int, sums: NodeSums, batches: Iterator[Trials]
    ) -> Nature:
        assert self.assembly is not None and self.delta is not None
        program, checks = self.assembly.program, np.arange(n_checks)
        expected = np.array(
            _results(lambda t: self.methods.number("compute_delta", *trials.arrays(t, self.data)), checks)
        )
        run = run_machine_code(self.assembly, sums, len(trials.left))
        deltas, (bounds, sizes) = run(program.delta)[:, 0], run(program.audit)[:, :2].T
        _compare(expected, deltas[checks], 64 * bounds[checks], self.delta, sums, checks)
        nature = nature_of(deltas[n_checks:], bounds[n_checks:], sizes[n_checks:])
        if not nature.is_certain:
            nature = first_certain(map(self._nature_by_machine, batches))
        needed = ["compute_weight"] * (nature.kind != "total") + ["compute_prediction"] * (
            program.answer is not None
        )
        for method in needed:
            if method in self.reasons:
                raise Untraceable(f"the search needs {method}, and {self.reasons[method]}")
        if nature.kind == "total":
            with_total_delta(program)
        return nature

    def _nature_by_machine(self, probes: Trials) -> Nature:
        assert self.assembly is not None
        run, program = (
            run_machine_code(self.assembly, probes.sums(self.inputs), len(probes.left)),
            self.assembly.program,
        )
        return nature_of(run(program.delta)[:, 0], *run(program.audit)[:, :2].T)

    def _nature_in_python(self, probes: Trials) -> Nature:
        number = self.methods.number
        results = np.full((3, len(probes.left)), np.nan)
        for t in range(len(probes.left)):
            split, data = probes.arrays(t, self.data)
            try:
                # Rounding in the delta is of the order of rounding in the metric.
                results[:, t] = number("compute_delta", split, data), 0, number("compute_weight", data)
                results[1, t] = 1e-13 * np.nan_to_num(abs(number("compute_metric", data)), posinf=0)
            except Exception:  # a group that the search may never meet; if it does, the error is raised there
                continue
        return nature_of(*results)

    def explain(self) -> str:
        name = self.methods.name
        if self.assembly is None:
            return f"{name} runs as Python, which is much slower, because {self.reasons['compute_delta']}."
        assembly = self.assembly
        columns = assembly.columns[: assembly.program.delta.n_columns]
        lines = [
            f"{name} is compiled.",
            formula_text(assembly.delta, columns, next(iter(blocks_in([assembly.delta])), None)),
        ]
        lines += [
            f"{method} runs as Python, once for each node, because {why}."
            for method, why in self.reasons.items()
        ]
        return "\n".join(lines)


def _one_number(outputs: list[Node]) -> list[Node]:
    if len(outputs) > 1 or outputs[0].varies & LABEL:
        raise Untraceable("its result is an array")
    return outputs


def _results(call: Callable[[int], Any], trials: np.ndarray) -> list[Any]:
    """An error on an ordinary split is the user's to see now; one on an odd split, if the search meets it."""
    results = [call(trials[0])]
    try:
        return results + [call(t) for t in trials[1:]]
    except Exception as error:
        raise Untraceable(f"it raises {error!r} on some small groups") from None


def _compare(
    expected: np.ndarray,
    found: np.ndarray,
    slack: Any,
    formula: NumpyFormula,
    sums: NodeSums,
    trials: np.ndarray,
) -> None:
    with np.errstate(all="ignore"):
        agree = np.abs(found - expected) <= slack + 1e-8 * np.abs(found)
    agree = np.where(
        np.isfinite(found),
        agree,
        (found == expected)
        | (np.isnan(found) & np.isnan(expected))
        | (found.ndim == 1) & ~np.isfinite(expected),
    )
    agree = agree.reshape(len(trials), -1).all(axis=1)
    if agree.all():
        return
    # Where a variance or a difference is 0 but for rounding, Python's answer is an accident of that rounding.
    excused = (
        formula(sums, trials, formula.near_ties).any(axis=1) if formula.near_ties else np.zeros_like(agree)
    )
    excused &= agree.any()
    for leaf in formula.sources:
        if leaf.op == "sum" and leaf.detail[1].factors:
            excused |= sums.is_constant(leaf.detail[1].factors[0])[trials]
    if not np.all(agree | excused):
        t = np.argmin(agree | excused)
        raise Untraceable(f"its formula gave {found[t]} on a trial where Python gave {expected[t]}")


def guide_program(y: np.ndarray, n_classes: int) -> Program:
    tracer = Tracer(np.empty((len(y), 0)), y)
    guide = Target(tracer.summer, n_classes, Inputs(tracer.table)).guide(None)
    program = assemble(tracer.summer, guide, tracer.summer.count(tracer.graph.true), guide, None).program
    tracer.table.release()
    return program
