"""Puts a plan on one fit's table, and keeps the formulas that agree with the user's own Python there."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from treesmith.compiler.assembly import with_total_delta
from treesmith.compiler.calls import Methods
from treesmith.compiler.graph import Untraceable
from treesmith.compiler.nature import Nature, first_certain, nature_of
from treesmith.compiler.node_formula import NodeFormula
from treesmith.compiler.plan import VECTOR_METHODS, Plan, Reasons, new_plan, shelf_for
from treesmith.compiler.rehearsal import run_program
from treesmith.compiler.table import Table
from treesmith.compiler.trials import (
    N_CHECKS,
    Pattern,
    Trials,
    check_pattern,
    orderings_of,
    probe_patterns,
    sample_rows,
)
from treesmith.threads import fork_safe_lock

LARGEST_TRIAL = 2000  # rows

_lock = fork_safe_lock()  # neither warning filters nor, before Python 3.12, parsing source is thread-safe


class Checks(NamedTuple):
    """Which of the trials of `check_pattern` are put to Python."""

    splits: np.ndarray
    groups: np.ndarray


# The groups are a mixed one, a pure one, a tiny one and a large one.
FULL_CHECKS = Checks(np.arange(N_CHECKS), np.array([0, 4, 5, 6]))
# For a plan that has passed those, and that this metric and this table would give again.
REPEAT_CHECKS = Checks(np.array([0, 7]), np.array([0]))


def checked_compilation(
    methods: Methods, data: np.ndarray, y: np.ndarray, n_classes: int, with_answer: bool
) -> "Compilation":
    """From an earlier fit's plan if that holds here and passes the checks, else from a new trace."""
    shelf = shelf_for(methods, data.shape[1], n_classes, with_answer)
    with _lock, warnings.catch_warnings():  # the trials include groups that no real split may have
        warnings.filterwarnings("ignore", "Mean of empty slice|Degrees of freedom", RuntimeWarning)
        if kept := shelf.take(data, y):
            compilation = Compilation(methods, data, *kept, REPEAT_CHECKS)
            if not compilation.reasons:
                return compilation
        compilation = Compilation(
            methods, data, *new_plan(methods, data, y, n_classes, with_answer), FULL_CHECKS
        )
    if not compilation.reasons:
        shelf.put(compilation.plan)
    return compilation


class Compilation:
    """Where `program` is None, or a method's formula is, `reasons` says why."""

    def __init__(self, methods: Methods, data: np.ndarray, plan: Plan, table: Table, checks: Checks) -> None:
        self.methods, self.data, self.plan, self.n_classes = methods, data, plan, plan.target.n_classes
        self.delta, self.formulas, self.reasons = plan.delta, dict(plan.formulas), Reasons(plan.reasons)
        self.widths: dict[str, int] = {}
        self.inputs = plan.ledger.inputs_from(table)
        self.program = plan.assembly.program_on(table) if plan.assembly else None
        table.release()
        self._check(checks)

    def _check(self, checks: Checks) -> None:
        data, values = self.data, self.inputs.values
        rows = sample_rows(len(data), values if len(values) else data.T)
        self._orderings, m = orderings_of(rows, data), len(rows)
        trials = self._trials(check_pattern(m, max(1, min(len(data), LARGEST_TRIAL) // m)))
        for name in self.formulas:
            self.formulas[name] = self._attempt(name, self._checked_figure, name, trials, checks.groups)
        nature = self.program and self._attempt("compute_delta", self._check_delta, trials, checks)
        if not nature:
            self.program = self.delta = None
            self.methods.number("compute_delta", *trials.arrays(0, data))  # to raise what it raises
        self.nature: Nature = nature or first_certain(
            map(self._nature_in_python, probe_patterns(m, copies=4))
        )

    def _trials(self, pattern: Pattern) -> Trials:
        return Trials(pattern, self._orderings, self.plan.ledger, self.inputs)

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

    def _checked_figure(self, method: str, trials: Trials, groups: np.ndarray) -> NodeFormula | None:
        formula = self.formulas[method]
        if formula is None:
            self.call(method, trials.arrays(0, self.data)[1])
            return None
        expected = np.array(_results(lambda t: self.call(method, trials.arrays(t, self.data)[1]), groups))
        found = trials.results(formula, groups)
        if found.shape != expected.shape:
            raise Untraceable("the length of its result could not be traced")
        scale = np.abs(expected, where=np.isfinite(expected), out=np.zeros_like(expected)).max(axis=0)
        _compare(expected, found, 1e-9 * scale, formula, trials, groups)
        return formula

    def _check_delta(self, trials: Trials, checks: Checks) -> Nature:
        assert self.plan.assembly and self.program and self.delta
        program, splits, number = self.program, checks.splits, self.methods.number
        expected = np.array(_results(lambda t: number("compute_delta", *trials.arrays(t, self.data)), splits))
        if checks is FULL_CHECKS:
            deltas, bounds = run_program(self.plan.assembly, self.plan.ledger, trials)
        else:
            deltas, bounds = trials.results(self.delta, splits).T
        _compare(expected, deltas, 64 * bounds, self.delta, trials, splits)
        nature = first_certain(
            map(self._nature_by_formula, probe_patterns(self._orderings.shape[1], copies=64))
        )
        needed = ["compute_weight"] * (nature.kind != "total") + ["compute_prediction"] * (
            program.answer is not None
        )
        for method in needed:
            if method in self.reasons:
                raise Untraceable(f"the search needs {method}, and {self.reasons[method]}")
        if nature.kind == "total":
            with_total_delta(program)
        return nature

    def _nature_by_formula(self, pattern: Pattern) -> Nature:
        assert self.delta is not None
        probes, weight = self._trials(pattern), self.plan.formulas["compute_weight"]
        sizes = probes.results(weight, probes.nodes) if weight else np.ones(len(probes.nodes))
        deltas, bounds = probes.results(self.delta, probes.nodes).T
        return nature_of(deltas, bounds, sizes)

    def _nature_in_python(self, pattern: Pattern) -> Nature:
        number, probes = self.methods.number, self._trials(pattern)
        results = np.full((3, len(probes.nodes)), np.nan)
        for t in range(len(probes.nodes)):
            split, data = probes.arrays(t, self.data)
            try:
                # Rounding in the delta is of the order of rounding in the metric.
                results[:, t] = number("compute_delta", split, data), 0, number("compute_weight", data)
                results[1, t] = 1e-13 * np.nan_to_num(abs(number("compute_metric", data)), posinf=0)
            except Exception:  # a group that the search may never meet; if it does, the error is raised there
                continue
        return nature_of(*results)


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
    trials: Trials,
    nodes: np.ndarray,
) -> None:
    with np.errstate(all="ignore"):
        agree = np.abs(found - expected) <= slack + 1e-8 * np.abs(found)
    if agree.all() and np.isfinite(found).all():
        return
    agree = np.where(
        np.isfinite(found),
        agree,
        (found == expected)
        | (np.isnan(found) & np.isnan(expected))
        | (found.ndim == 1) & ~np.isfinite(expected),
    )
    agree = agree.reshape(len(nodes), -1).all(axis=1)
    if agree.all():
        return
    # Where a variance or a difference is 0 but for rounding, Python's answer is an accident of that rounding.
    excused = formula.has_near_tie(trials.sums, trials.pattern.spans.left, nodes) & agree.any()
    excused |= (trials.sums[nodes][:, formula.spread_slots] == 0).any(axis=1)
    if not np.all(agree | excused):
        t = np.argmin(agree | excused)
        raise Untraceable(f"its formula gave {found[t]} on a trial where Python gave {expected[t]}")
