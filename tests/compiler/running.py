"""Runs a Program's machine code by the letter of its contract, without the split search."""

import numpy as np
from scipy.special import xlogy

from tests.compiler.brute_force import metric_of
from treesmith.compiler.checks.samples import SampleSplits
from treesmith.compiler.codegen.llvm import SIGNATURE
from treesmith.compiler.compiled import compile_metric
from treesmith.compiler.formulas import PREDICTION, TracedMetric
from treesmith.compiler.ir.graph import ExprGraph
from treesmith.compiler.program import ALARM, BLOCK
from treesmith.compiler.statistics.columns import MetricTable
from treesmith.metrics.calls import MetricCalls
from treesmith.metrics.resolved import resolve_metric


def compile_for(metric, y, data=None, task="classification", **options):
    data = np.asarray(y if data is None else data, dtype=float).reshape(len(y), -1)
    return compile_metric(
        resolve_metric(metric), data, y, int(y.max()) + 1 if task == "classification" else 0, **options
    )


def unchecked_results(statistic, data, groups, weights):
    """Each group with the traced formula's result, but for those that the formula would leave to Python."""
    metric = resolve_metric(metric_of(compute_delta=lambda split, data: 0, compute_prediction=statistic))
    table = MetricTable(ExprGraph(), data, np.zeros(len(data)))
    traced = TracedMetric(MetricCalls(metric, np.ones_like(data)), table, 0, None)
    if PREDICTION in traced.reasons:
        return []
    samples, coverage = (
        SampleSplits.of([(rows, rows[:0]) for rows in groups], weights),
        traced.coverage[PREDICTION],
    )
    sums = traced.by_node.add_up(traced.by_node.load(table), samples)
    results = traced.formulas[PREDICTION](sums, samples.splits)[:, 0]
    fails = coverage.reached(coverage.failures, sums, samples.splits)
    return [(groups[i], results[i]) for i in np.flatnonzero(~fails.any(axis=0))]


def on_grid(values):
    grid = 2.0 ** (np.ceil(np.log2(np.abs(values).sum() + 1e-300)) - 52)
    rounded = np.round(values / grid) * grid
    return rounded, np.abs(rounded - values).max()


def run(program, formula, rows):
    """The formula's `out` for every cut of these rows."""
    centres = program.variables[:, rows[len(rows) // 2]]
    deviations = program.variables[:, rows] - centres[:, None]
    values, noise = zip(
        *(
            on_grid(column[rows] * np.prod(deviations[factors[factors >= 0]], axis=0))
            for column, factors in zip(program.columns, program.factors, strict=True)
        ),
        strict=True,
    )
    counts = np.zeros((0, len(rows)))
    if program.layout.n_classes:
        is_label = program.class_codes[rows] == np.arange(program.layout.n_classes)[:, None]
        counts = np.cumsum(is_label * values[program.layout.class_column], axis=1)
    sides = counts, counts[:, -1:] - counts
    summaries = [(c * c).sum(axis=0) for c in sides] + [xlogy(c, c).sum(axis=0) for c in sides]
    slots = np.vstack([np.cumsum(values, axis=1), summaries, counts])
    node = np.concatenate([slots[:, -1], noise, [1e-14] * 4, centres, program.constants])
    left, out = np.zeros((len(slots), BLOCK)), np.zeros(2 * BLOCK)
    left[:, : len(rows)] = slots
    SIGNATURE(formula.address)(left.ctypes.data, node.ctypes.data, out.ctypes.data, len(rows) - 1)
    return out


def checked_deltas(program, rows, expected):
    """The machine's deltas and the expected ones, but for the few cuts that would be put to Python."""
    found = deltas_by_machine(program, rows)
    is_checked = ~(np.isfinite(found) & (found >= ALARM))
    assert is_checked.any()
    return found[is_checked], np.asarray(expected)[is_checked]


def assert_gives_deltas(compiled, rows, expected, is_over_sums=True):
    """At each cut of the rows. Deltas that are not finite all mean the same."""
    assert compiled.program is not None, compiled.explain()
    assert compiled.is_over_sums == is_over_sums, compiled.explain()
    if is_over_sums:
        pair = checked_deltas(compiled.program, rows, expected)
    else:
        pair = compiled.trial_deltas(np.tile(rows, (len(rows) - 1, 1)), np.arange(1, len(rows))), expected
    np.testing.assert_allclose(*(np.where(np.isfinite(x), x, np.nan) for x in pair), rtol=1e-7, atol=1e-8)


def deltas_by_machine(program, rows):
    return run(program, program.delta, rows)[: len(rows) - 1]
