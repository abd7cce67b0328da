"""Traces a metric on one fit's table, and keeps the formulas that agree with the user's own Python there.

A branch that no trial takes stays in doubt. If the tree reaches it, that node becomes a trial too.
"""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from treesmith.compiler.checks.additivity import Nature, first_certain, nature_of
from treesmith.compiler.checks.agreement import NOTICEABLE, agreement, disagreement, magnitude, wobble
from treesmith.compiler.checks.rehearsal import run_program
from treesmith.compiler.checks.samples import (
    Trials,
    check_pattern,
    orderings_of,
    probe_patterns,
    real_splits,
)
from treesmith.compiler.codegen.assembly import Assembly, with_total_delta
from treesmith.compiler.ir.graph import Graph, Untraceable
from treesmith.compiler.plan import DELTA, VECTOR_METHODS, Plan
from treesmith.compiler.program import ALARM
from treesmith.compiler.statistics.columns import Table
from treesmith.compiler.tracing.branches import Branch
from treesmith.metrics.calls import MetricCalls
from treesmith.metrics.sampling import sample_rows
from treesmith.runtime.threads import fork_safe_lock

MAX_COPIED_ROWS = 2000
USUAL_GROUPS = (0, -4, -3, -2)  # among the trials: a mixed group, a pure one, a tiny one and a large one

_lock = fork_safe_lock()  # neither warning filters nor, before Python 3.12, parsing source is thread-safe


@contextlib.contextmanager
def checking() -> Iterator[None]:
    """Trials include groups that no real split may have, so NumPy's warnings about them are silenced."""
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Mean of empty slice|Degrees of freedom", RuntimeWarning)
        yield


class Compilation:
    """Where `program` is None, or a method is not in `formulas`, `reasons` says why."""

    def __init__(
        self,
        methods: MetricCalls,
        data: np.ndarray,
        y: np.ndarray,
        n_classes: int,
        with_answer: bool,
        verdicts: dict[Branch | str, str],
    ) -> None:
        """`verdicts` come from an earlier tree: "" for a branch of the delta that passed, or a fault."""
        self.methods = methods
        self.data = data
        self.n_classes = n_classes
        self.widths: dict[str, int] = {}
        self.doubts: dict[str, list[Branch]] = {}
        self.assembly: Assembly | None = None
        table = Table(Graph(), data, y)
        self.plan = Plan(methods, table, n_classes)
        self.formulas = self.plan.formulas
        self.reasons = self.plan.reasons
        self.has_users_code = self.plan.tracer.wrapper.has_users_code
        if DELTA in verdicts:
            self.reasons[DELTA] = verdicts[DELTA]
        self._check(table, with_answer, verdicts)
        table.release()

    def _check(self, table: Table, with_answer: bool, verdicts: dict[Branch | str, str]) -> None:
        # Branches must be tried before the program is made; without any, the table is loaded only once.
        has_branches = DELTA in self.formulas and bool(self.plan.coverage[DELTA].routes)
        if not has_branches:
            self.assembly = self.attempt(DELTA, self.plan.assemble, [], with_answer)
        self._load(table)
        trials = self._first_trials()
        sums = self.add_up(trials)
        is_firm = self.attempt(DELTA, self._check_delta, trials, sums, verdicts)
        if has_branches:
            self.assembly = self.attempt(DELTA, self.plan.assemble, self.doubts.get(DELTA), with_answer)
            self._load(table)
            sums = self.add_up(trials)
        for method in self.plan.figures:
            self.attempt(method, self._check_figure, method, trials, sums)
            if method in self.reasons:
                self.call(method, trials.group(0, self.data))
        nature = self.attempt(DELTA, self._check_program, trials, sums, is_firm, with_answer)
        for method in self.reasons:
            self.formulas.pop(method, None)
        if nature is None:
            self.assembly = None
            self.methods.number(DELTA, *trials.split(0, self.data))  # to raise what it raises
            nature = first_certain(map(self._nature_in_python, self._probes(copies=4)))
        self.nature: Nature = nature._replace(kind="total") if self.methods.adds_its_sides else nature
        self.program = self.assembly.program_on(table) if self.assembly else None
        if self.program and self.nature.kind == "total":
            with_total_delta(self.program)

    def attempt(self, method: str, step: Callable[..., Any], *args: Any) -> Any:
        """Take a step towards compiling a method, unless that has been given up."""
        return None if method in self.reasons else self.reasons.attempt(self.methods, method, step, *args)

    def _load(self, table: Table) -> None:
        self.plan.ledger.close()
        self.inputs = self.plan.ledger.inputs_from(table)

    def add_up(self, trials: Trials) -> np.ndarray:
        return self.plan.ledger.add_up(self.inputs, *trials)

    def _first_trials(self) -> Trials:
        data, values = np.asarray(self.data).reshape(len(self.data), -1), self.inputs.values
        rows = sample_rows(len(data), values if len(values) else data.T)
        self._orderings = orderings_of(rows, data)
        most_copies = max(1, min(len(data), MAX_COPIED_ROWS) // len(rows))
        trials = check_pattern(len(rows), most_copies).on(self._orderings)
        if self.has_users_code and len(data) > len(rows):
            return Trials.of([*real_splits(rows, data), *map(trials.sides, trials.splits)])
        return trials

    def _probes(self, copies: int) -> Iterator[Trials]:
        return (pattern.on(self._orderings) for pattern in probe_patterns(self._orderings.shape[1], copies))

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

    def in_python(self, method: str, trials: Trials, nodes: np.ndarray) -> np.ndarray:
        """The user's own results, a row for each node."""
        if method == DELTA:
            return np.array([[self.methods.number(DELTA, *trials.split(node, self.data))] for node in nodes])
        return np.array([self.call(method, trials.group(node, self.data)) for node in nodes])

    def _expected(self, method: str, trials: Trials, nodes: np.ndarray) -> np.ndarray:
        """An error on a trial is for the user to see only if the search meets it too."""
        try:
            expected = self.in_python(method, trials, nodes)
            again = self.in_python(method, trials, nodes[:1]) if self.has_users_code else expected[:1]
        except Exception as error:
            raise Untraceable(f"it raises {error!r} on some groups") from None
        if not np.array_equal(again, expected[:1], equal_nan=True):
            raise Untraceable("it gives different results for the same rows")
        return expected

    def compare(
        self, method: str, trials: Trials, sums: np.ndarray, nodes: np.ndarray, expected: np.ndarray
    ) -> np.ndarray:
        """Refuse a formula that differs from Python. Returns where they agree with no excuse."""
        formula, coverage, left = self.formulas[method], self.plan.coverage[method], trials.spans.left
        failures = [branch for branch in coverage.routes if branch.failure]
        for branch, flags in zip(failures, coverage.reached(failures, sums, left, nodes), strict=True):
            if flags.any():
                raise Untraceable(branch.failure)
        found = formula(sums, left, nodes)
        found, bounds = (found[:, :1], found[:, 1:]) if formula.with_bound else (found, 0.0)
        if found.shape != expected.shape:
            raise Untraceable("the length of its result could not be traced")
        scale = magnitude(expected)
        agrees = agreement(found, expected, 64 * bounds + (method != DELTA) * 1e-9 * scale, method == DELTA)
        # Python rounds too. Near a tie, as where a variance is almost 0, that may decide its answer.
        for t in np.flatnonzero(~agrees):
            is_tie = formula.has_near_tie(sums, left, nodes[t : t + 1])[0]
            if is_tie and not self.has_users_code:
                continue
            *split, data = (
                trials.split(nodes[t], self.data) if method == DELTA else [trials.group(nodes[t], self.data)]
            )
            accident = wobble(partial(self.methods.vector, method, *split), data, expected[t])
            is_chance = is_tie and (accident > NOTICEABLE * magnitude(expected[t : t + 1])).any()
            slack = np.minimum(4 * accident, NOTICEABLE * scale)
            if (
                not is_chance
                and not agreement(found[t : t + 1], expected[t : t + 1], slack, method == DELTA)[0]
            ):
                raise disagreement(found[t], expected[t])
        return agrees

    def _check_figure(self, method: str, trials: Trials, sums: np.ndarray) -> None:
        coverage, nodes = self.plan.coverage[method], np.arange(len(sums))
        branches = list(coverage.routes)
        reached = coverage.reached(branches, sums, trials.spans.left, nodes)
        chosen = trials.splits[list(USUAL_GROUPS)].tolist()
        for flags in reached:
            if flags.any() and not flags[chosen].any():
                chosen.append(flags.argmax())
        nodes = np.array(chosen)
        agrees = self.compare(method, trials, sums, nodes, self._expected(method, trials, nodes))
        is_covered = reached[:, nodes[agrees]].any(axis=1)
        self.doubts[method] = [branches[i] for i in np.flatnonzero(~is_covered)]

    def _check_delta(self, trials: Trials, sums: np.ndarray, verdicts: dict[Branch | str, str]) -> np.ndarray:
        """Returns the trials on which the formula agrees with no excuse."""
        coverage, nodes = self.plan.coverage[DELTA], trials.splits
        agrees = self.compare(DELTA, trials, sums, nodes, self._expected(DELTA, trials, nodes))
        branches = [branch for branch in coverage.routes if branch not in verdicts]
        is_covered = coverage.reached(branches, sums, trials.spans.left, nodes[agrees]).any(axis=1)
        self.doubts[DELTA] = [branches[i] for i in np.flatnonzero(~is_covered)]
        return agrees

    def _check_program(
        self, trials: Trials, sums: np.ndarray, is_firm: np.ndarray, with_answer: bool
    ) -> Nature:
        """The grower's machine code must agree too, though its sums of one side round more."""
        assert self.assembly is not None
        formula, where = self.formulas[DELTA], (sums, trials.spans.left, trials.splits)
        expected, own_bounds = np.hsplit(formula(*where), 2)
        deltas, bounds = (
            x[:, np.newaxis] for x in run_program(self.assembly, self.plan.ledger, sums, len(expected))
        )
        agrees = agreement(deltas, expected, 64 * (bounds + own_bounds), True)
        agrees |= (deltas[:, 0] >= ALARM) & np.isfinite(deltas[:, 0])
        if not agrees.all():
            agrees |= ~is_firm if self.has_users_code else formula.has_near_tie(*where)
        if not agrees.all():
            raise disagreement(deltas[agrees.argmin()], expected[agrees.argmin()])
        nature = first_certain(map(self._nature_by_formula, self._probes(copies=64)))
        is_total = nature.kind == "total" or self.methods.adds_its_sides
        for method in ["compute_weight"] * (not is_total) + ["compute_prediction"] * with_answer:
            if method in self.reasons:
                raise Untraceable(f"the search needs {method}, and {self.reasons[method]}")
        return nature

    def _nature_by_formula(self, probes: Trials) -> Nature:
        where, weight = (
            (self.add_up(probes), probes.spans.left, probes.splits),
            self.formulas.get("compute_weight"),
        )
        deltas, bounds = self.formulas[DELTA](*where).T
        return nature_of(deltas, bounds, weight(*where) if weight else np.ones(len(deltas)))

    def _nature_in_python(self, probes: Trials) -> Nature:
        number = self.methods.number
        results = np.full((3, len(probes.splits)), np.nan)
        for t in probes.splits:
            split, data = probes.split(t, self.data)
            try:
                # Rounding in the delta is of the order of rounding in the metric.
                results[:, t] = number(DELTA, split, data), 0, number("compute_weight", data)
                results[1, t] = 1e-13 * np.nan_to_num(abs(number("compute_metric", data)), posinf=0)
            except Exception:  # a group that the search may never meet; if it does, the error is raised there
                continue
        return nature_of(*results)
