"""Traces a metric on one fit's table, and keeps the formulas that agree with the user's own Python there.

A branch that no sample split takes stays unchecked. If a tree reaches it, it is checked on that node.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from treesmith.compiler.arrangement import MAX_MEAN_REPEATS
from treesmith.compiler.checks.additivity import Additivity, additivity_and_symmetry
from treesmith.compiler.checks.agreement import NOTICEABLE, agreement, disagreement, magnitude, sensitivity
from treesmith.compiler.checks.machine_code import run_program
from treesmith.compiler.checks.samples import (
    USUAL_GROUPS,
    SampleSplits,
    check_plan,
    orderings_of,
    probe_plans,
    real_splits,
)
from treesmith.compiler.checks.stable_sorts import TIES_ADVICE, sorting_stably
from treesmith.compiler.codegen.template import ProgramTemplate
from treesmith.compiler.formulas import DELTA, GROUP_WEIGHT, METRIC, PREDICTION, VECTOR_METHODS, TracedMetric
from treesmith.compiler.ir.graph import ExprGraph, Untraceable
from treesmith.compiler.program import ALARM
from treesmith.compiler.statistics.by_node import NodeRows, NodeSums
from treesmith.compiler.statistics.columns import MetricTable
from treesmith.compiler.tracing.tracer import CodeBranch
from treesmith.data.targets import as_table
from treesmith.metrics.calls import MetricCalls
from treesmith.metrics.sampling import sample_rows

MAX_COPIED_ROWS = 2000
MAX_ADDED_ROWS = 200_000  # beyond MAX_MEAN_REPEATS, weights may add so many rows to a split that is checked


class Review(NamedTuple):
    """What the trees grown so far have shown about the delta's formula."""

    passed: frozenset[CodeBranch] = frozenset()  # the branches on which it agreed with Python
    refusal: str | None = None  # why it cannot be used


NO_DELTA = Review(refusal="no split will be scored")  # spares tracing a delta that the caller does not need


class Compilation:
    """A traced metric whose formulas have been checked. `program` is None if the delta runs as Python."""

    def __init__(
        self, calls: MetricCalls, y: np.ndarray, n_classes: int, with_prediction: bool, review: Review
    ) -> None:
        self.calls = calls
        self.data = calls.data
        self.y = y
        self.n_classes = n_classes
        self.with_prediction = with_prediction
        self.review = review
        self.widths: dict[str, int] = {}  # the length of each method's result
        table = MetricTable(ExprGraph(), self.data, y)
        self.traced = TracedMetric(calls, table, n_classes, review.refusal)
        self.formulas = self.traced.formulas
        self.has_users_code = self.traced.tracer.has_users_code
        self.leaves_ties_open = self.traced.tracer.leaves_ties_open
        self._checked_data = sorting_stably(self.data) if self.leaves_ties_open else self.data
        self._check(table)
        for method in self.traced.reasons:
            self.formulas.pop(method, None)
        table.release()

    def _check(self, table: MetricTable) -> None:
        traced = self.traced
        # Branches must be checked before the program is made; without any, the table is loaded only once.
        has_branches = DELTA in self.formulas and bool(traced.coverage[DELTA].routes)
        template = None if has_branches else traced.attempt(DELTA, traced.template, self.with_prediction)
        self._loaded = traced.by_node.load(table)
        samples = self._first_samples(table)
        sums = self.add_up(samples)
        had_agreed = traced.attempt(DELTA, self._check_delta, samples, sums)
        if has_branches:
            template = traced.attempt(DELTA, traced.template, self.with_prediction)
            self._loaded = traced.by_node.load(table)
            sums = self.add_up(samples)
        for method in traced.group_methods:
            traced.attempt(method, self._check_group_method, method, samples, sums)
            if method in traced.reasons:
                self.call(method, samples.group(0, self.data))  # to raise what it raises, and learn its width
        found = traced.attempt(DELTA, self._check_program, template, samples, sums, had_agreed)
        self.template = template if found else None
        if self.review is NO_DELTA:
            found = Additivity.NONE, False
        elif found is None:
            self.calls.number(DELTA, *samples.split(0, self.data))  # to raise what it raises
            found = additivity_and_symmetry(map(self._probe_python, self._probes(copies=4)))
        additivity, self.is_symmetric = found
        self.additivity = Additivity.TOTAL if self.calls.adds_its_sides else additivity
        is_total = self.additivity is Additivity.TOTAL
        self.program = self.template.program_on(table, self._loaded.rows, is_total) if self.template else None

    def add_up(self, rows: NodeRows) -> NodeSums:
        return self.traced.by_node.add_up(self._loaded, rows)

    def _first_samples(self, table: MetricTable) -> SampleSplits:
        data, values = as_table(self.data), self._loaded.inputs.values
        rows = sample_rows(len(data), values if len(values) else data.T)
        self._orderings = orderings_of(rows, data)
        most_copies = max(1, min(len(data), MAX_COPIED_ROWS) // len(rows))
        samples = check_plan(len(rows), most_copies).on(self._orderings)
        if self.has_users_code and len(data) > len(rows):
            return real_splits(rows, data, table.extreme_rows).followed_by(samples)
        return samples

    def call(self, method: str, data: np.ndarray) -> np.ndarray:
        """The user's own result for a group, as a vector of the right length."""
        if method not in VECTOR_METHODS:
            self.widths[method] = 1
            return np.array([self.calls.number(method, data)])
        values = self.calls.vector(method, data)
        n_answers = self.calls.n_actions or self.n_classes
        width = self.widths.setdefault(method, self.widths.get(PREDICTION, n_answers or len(values)))
        if len(values) != width:
            unit = ", one for each class or each of action_names" if n_answers else " for every group"
            raise ValueError(
                f"{self.calls.name}.{method} must return {width} numbers{unit}, but returned {len(values)}."
            )
        return values

    def _in_python(self, method: str, samples: SampleSplits, nodes: np.ndarray) -> np.ndarray:
        """The user's own results, a row for each node."""
        data = self._checked_data
        if method == DELTA:
            return np.array([[self.calls.number(DELTA, *samples.split(node, data))] for node in nodes])
        return np.array([self.call(method, samples.group(node, data)) for node in nodes])

    def _check_on(self, method: str, samples: SampleSplits, sums: NodeSums, nodes: np.ndarray) -> np.ndarray:
        """Flags the nodes on which the formula agrees with Python, and marks their branches as checked.

        A failure that the formula foresees leaves its branch unchecked, so that it matters only if the search
        meets it too. With leaves of a good size it mostly does not.
        """
        coverage, agrees = self.traced.coverage[method], np.zeros(len(nodes), bool)
        fails = coverage.reached(coverage.failures, sums, nodes)
        fails[:, 0] = False  # the first is an ordinary group, so a failure there refuses the formula
        ran = np.flatnonzero(~fails.any(axis=0))
        try:
            expected = self._in_python(method, samples, nodes[ran])
            again = self._in_python(method, samples, nodes[:1]) if self.has_users_code else expected[:1]
        except Exception as error:
            raise Untraceable(f"it raises {error!r} on some groups") from None
        if not np.array_equal(again, expected[:1], equal_nan=True):
            raise Untraceable("it gives different results for the same rows")
        agrees[ran] = self._compare(method, samples, sums, nodes[ran], expected)
        coverage.mark_checked(sums, nodes[agrees])
        return agrees

    def _compare(
        self, method: str, samples: SampleSplits, sums: NodeSums, nodes: np.ndarray, expected: np.ndarray
    ) -> np.ndarray:
        """Refuse a formula that differs from Python. Flags the nodes where no near tie had to excuse it."""
        formula, coverage, is_delta = self.formulas[method], self.traced.coverage[method], method == DELTA
        failures = coverage.failures
        for branch, flags in zip(failures, coverage.reached(failures, sums, nodes), strict=True):
            if flags.any():
                raise Untraceable(branch.failure)
        found = formula(sums, nodes)
        found, bounds = (found[:, :1], found[:, 1:]) if formula.with_bound else (found, np.zeros(1))
        if found.shape != expected.shape:
            raise Untraceable("the length of its result could not be traced")
        scale = magnitude(expected)
        agrees = agreement(found, expected, 64 * bounds if is_delta else 64 * bounds + 1e-9 * scale, is_delta)
        # Python rounds too. Near a tie, as where a variance is almost 0, that may decide its result.
        for t in np.flatnonzero(~agrees):
            node, row = nodes[t], slice(t, t + 1)
            is_tie = formula.has_near_tie(sums, nodes[row])[0]
            if is_tie and not self.has_users_code:
                continue
            table = self._checked_data
            *split, data = samples.split(node, table) if is_delta else [samples.group(node, table)]
            rounding = sensitivity(partial(self.calls.vector, method, *split), data, expected[t])
            is_chance = is_tie and (rounding > NOTICEABLE * magnitude(expected[row])).any()
            slack = np.minimum(4 * rounding, NOTICEABLE * scale) + is_tie * 1e-9 * scale
            if not is_chance and not agreement(found[row], expected[row], slack, is_delta)[0]:
                raise disagreement(found[t], expected[t], TIES_ADVICE if self.leaves_ties_open else "")
        return agrees

    def _check_group_method(self, method: str, samples: SampleSplits, sums: NodeSums) -> None:
        """Check the usual groups, and one more for each branch that they do not reach."""
        coverage, chosen = self.traced.coverage[method], samples.splits[USUAL_GROUPS].tolist()
        for flags in coverage.reached(coverage.unchecked, sums, np.arange(len(sums.values))):
            if flags.any() and not flags[chosen].any():
                chosen.append(flags.argmax())
        self._check_on(method, samples, sums, np.array(chosen))

    def _check_delta(self, samples: SampleSplits, sums: NodeSums) -> np.ndarray:
        coverage = self.traced.coverage[DELTA]
        coverage.unchecked = [branch for branch in coverage.routes if branch not in self.review.passed]
        return self._check_on(DELTA, samples, sums, samples.splits)

    def _check_program(
        self, template: ProgramTemplate, samples: SampleSplits, sums: NodeSums, had_agreed: np.ndarray
    ) -> tuple[Additivity, bool]:
        if template.blank.passes is None:
            self._check_machine_code(template, samples, sums, had_agreed)
        additivity, is_symmetric = additivity_and_symmetry(map(self._probe_formula, self._probes(copies=64)))
        is_total, reasons = additivity is Additivity.TOTAL or self.calls.adds_its_sides, self.traced.reasons
        for method, is_needed in ((GROUP_WEIGHT, not is_total), (PREDICTION, self.with_prediction)):
            if is_needed and method in reasons:
                raise Untraceable(f"the search needs {method}, and {reasons[method]}")
        return additivity, is_symmetric

    def _check_machine_code(
        self, template: ProgramTemplate, samples: SampleSplits, sums: NodeSums, had_agreed: np.ndarray
    ) -> None:
        """The search's machine code must agree too, though its sums of one side round more."""
        formula = self.formulas[DELTA]
        results = formula(sums, samples.splits)
        expected = results[:, :1]
        deltas, bounds = run_program(template, self.traced.by_node, sums.values)
        agrees = agreement(deltas, expected, 64 * (bounds + results[:, 1:]), is_delta=True)
        agrees |= (deltas[:, 0] >= ALARM) & np.isfinite(deltas[:, 0])
        if not agrees.all():
            agrees |= ~had_agreed if self.has_users_code else formula.has_near_tie(sums, samples.splits)
        if not agrees.all():
            raise disagreement(deltas[agrees.argmin()], expected[agrees.argmin()])

    def _probes(self, copies: int) -> Iterator[SampleSplits]:
        return (plan.on(self._orderings) for plan in probe_plans(self._orderings.shape[1], copies))

    def _probe_formula(self, probes: SampleSplits) -> tuple[np.ndarray, ...]:
        sums, nodes, weight = self.add_up(probes), probes.splits, self.formulas.get(GROUP_WEIGHT)
        deltas, bounds = self.formulas[DELTA](sums, nodes).T
        return deltas, bounds, weight(sums, nodes) if weight else np.ones(len(nodes))

    def _probe_python(self, probes: SampleSplits) -> tuple[np.ndarray, ...]:
        number = self.calls.number
        deltas, bounds, sizes = np.full((3, len(probes.splits)), np.nan)
        for t in probes.splits:
            split, data = probes.split(t, self.data)
            # The search may never meet this group. If it does, the error is raised there.
            with suppress(Exception):
                deltas[t], bounds[t], sizes[t] = number(DELTA, split, data), 0, number(GROUP_WEIGHT, data)
                # Rounding in the delta is of the order of rounding in the metric.
                bounds[t] = 1e-13 * np.nan_to_num(abs(number(METRIC, data)), posinf=0)
        return deltas, bounds, sizes

    def trial_deltas(self, groups: np.ndarray, n_left: np.ndarray) -> np.ndarray:
        """The deltas of splits that the search may never meet, so an error only gives NaN."""
        samples = SampleSplits.of_groups(groups, n_left)
        if formula := self.formulas.get(DELTA):
            deltas, bounds = formula(self.add_up(samples), samples.splits).T
            return np.where(np.abs(deltas) <= bounds, 0.0, deltas)
        deltas = np.full(len(groups), np.nan)
        for t in samples.splits:
            with suppress(Exception):
                deltas[t] = self.calls.number(DELTA, *samples.split(t, self.data))
        return deltas

    def check_splits(
        self, method: str, splits: Sequence[Sequence[np.ndarray]], weights: np.ndarray | None
    ) -> None:
        """Refuse a formula that differs from Python on splits of a grown tree. Python's errors are raised."""
        samples = SampleSplits.of(splits, weights)
        for t in samples.splits:  # to the nearest weights that Python can take as repeats
            copies = samples.copies[samples.spans.starts[t] : samples.spans.stops[t]]
            most = MAX_MEAN_REPEATS * len(copies) + MAX_ADDED_ROWS
            copies[:] = np.ceil(copies * min(1, most / copies.sum()))
        expected = self._in_python(method, samples, samples.splits)
        self._compare(method, samples, self.add_up(samples), samples.splits, expected)

    def reviewed(
        self, splits: Sequence[Sequence[np.ndarray]], weights: np.ndarray | None, is_alarm: bool
    ) -> Review | None:
        """What is known of the delta once these splits are checked. None if that is nothing new."""
        try:
            self.check_splits(DELTA, splits, weights)
            if not is_alarm:
                return None
            # These are the true weights: a branch that only fractions reach has no Python to differ from.
            samples, coverage = SampleSplits.of(splits, weights), self.traced.coverage[DELTA]
            reached = coverage.reached(coverage.unchecked, self.add_up(samples), samples.splits)
            passed = [coverage.unchecked[i] for i in np.flatnonzero(reached.any(axis=1))]
            if failure := next((branch.failure for branch in passed if branch.failure), None):
                raise Untraceable(failure)
            if not passed:
                raise Untraceable("rounding decides whether it takes one of its branches")
            return Review(self.review.passed.union(passed))
        except Untraceable as refusal:
            return Review(refusal=f"{refusal} ({self.calls.place_of(DELTA)})")
