"""Compile the search's own metrics once for the process, as tracing one takes longer than a small sweep."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from treesmith.compiler.compiled import compile_metric
from treesmith.compiler.program import Program
from treesmith.metrics.resolved import resolve_metric


def stock_program(metric: type, columns: Sequence[np.ndarray], is_signed: bool) -> Program:
    """The program of a metric that reads only the plain sums of its columns, pointed at these columns."""
    program = _template(metric, len(columns), is_signed)
    return replace(program, columns=[np.broadcast_to(1.0, len(columns[0])), *columns])


@cache
def _template(metric: type, n_columns: int, is_signed: bool) -> Program:
    data = np.random.default_rng(0).uniform(-1.0 * is_signed, 1.0, (64, n_columns))
    program = compile_metric(resolve_metric(metric), data, np.zeros(64, np.int32), n_classes=1).program
    assert program and np.array_equal(program.columns, [np.ones(64), *data.T])
    assert not program.n_labels and not len(program.variables)
    return program
