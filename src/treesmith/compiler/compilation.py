"""Puts a plan on one fit's table, and keeps the formulas that agree with the user's own Python there."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from treesmith.compiler.assembly import with_total_delta
from treesmith.compiler.calls import Methods
from treesmith.compiler.graph import Untraceable
from treesmith.compiler.node_sums import Inputs, NodeFormula, NodeSums
from treesmith.compiler.plan import VECTOR_METHODS, Plan, Reasons, new_plan, shelf_for
from treesmith.compiler.table import Table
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

GROUP_TRIALS = np.array([0, 4, 5, 6])  # a mixed group, a pure one, a tiny one and a large one


def checked_compilation(
    methods: Methods, data: np.ndarray, y: np.ndarray, n_classes: int, with_answer: bool
) -> "Compilation":
    """From an earlier fit's plan if that holds here and passes the checks, else from a new trace."""
    shelf = shelf_for(methods, data.shape[1], n_classes, with_answer)
    with warnings.catch_warnings():  # the trials include groups that no real split may have
        warnings.filterwarnings("ignore", "Mean of empty slice|Degrees of freedom", RuntimeWarning)
        if (kept := shelf.take(data, y)) and not (reused := Compilation(methods, data, *kept)).reasons:
            return reused
        compilation = Compilation(methods, data, *new_plan(methods, data, y, n_classes, with_answer))
    shelf.put(compilation.plan)
    return compilation


class Compilation:
    """Where `program` is None, or a method's formula is, `reasons` says why."""

    def __init__(self, methods: Methods, data: np.ndarray, plan: Plan, table: Table) -> None:
        self.methods, self.data, self.plan, self.n_classes = methods, data, plan, plan.target.n_classes
        self.delta, self.formulas, self.reasons = plan.delta, dict(plan.formulas), Reasons(plan.reasons)
        self.widths: dict[str, int] = {}
        self.inputs = Inputs(table, plan.summed)
        self.program = plan.assembly.program_on(table) if plan.assembly else None
        table.release()
        self._check()

    def _check(self) -> None:
        columns = [base for (mask, value), base in self.inputs.bases.items() if mask.varies or value.varies]
        rows = sample_rows(len(self.data), columns + list(self.inputs.variables.values()) or self.data.T)
        trials = check_trials(rows, self.data)
        batches = probe_trials(rows, self.data, copies=64)
        probes = next(batches)
        both = Trials(
            rows, np.concatenate([trials.left, probes.left]), np.concatenate([trials.right, probes.right])
        )
        sums = both.sums(self.inputs)
        for name in self.formulas:
            self.formulas[name] = self._attempt(name, self._checked_figure, name, trials, sums)
        nature = self.program and self._attempt(
            "compute_delta", self._check_delta, both, len(trials.left), sums, batches
        )
        if not nature:
            self.program = self.delta = None
            self.methods.number("compute_delta", *trials.arrays(0, self.data))  # to raise what it raises
        self.nature: Nature = nature or first_certain(
            map(self._nature_in_python, probe_trials(rows, self.data, copies=4))
        )

    def _attempt(self, method: str, step: Callable[..., Any], *args: Any) -> Any:
        return self.reasons.attempt(self.methods, method, step, *args)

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

    def _checked_figure(self, method: str, trials: Trials, sums: NodeSums) -> NodeFormula | None:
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
        assert self.plan.assembly and self.program and self.delta
        program, checks = self.program, np.arange(n_checks)
        expected = np.array(
            _results(lambda t: self.methods.number("compute_delta", *trials.arrays(t, self.data)), checks)
        )
        run = run_machine_code(self.plan.assembly, sums, len(trials.left))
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
        assert self.plan.assembly and self.program
        run, program = (
            run_machine_code(self.plan.assembly, probes.sums(self.inputs), len(probes.left)),
            self.program,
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
        if self.program is None:
            return f"{name} runs as Python, which is much slower, because {self.reasons['compute_delta']}."
        lines = [f"{name} is compiled.", self.plan.text]
        lines += [
            f"{method} runs as Python, once for each node, because {why}."
            for method, why in self.reasons.items()
        ]
        return "\n".join(lines)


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
    formula: NodeFormula,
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
