"""One registration is all that a new NumPy function needs."""

import numpy as np
import pytest

from tests.compiler.brute_force import metric_of
from tests.compiler.running import compile_for
from treesmith import MetricNotCompiledWarning
from treesmith.compiler.tracing.dtypes import same_type
from treesmith.compiler.tracing.tracer import RULES, TraceRule

Y = np.arange(60) % 2


@pytest.mark.parametrize("conjugate", [np.conjugate, lambda column: column.conjugate()])
def test_a_function_and_its_method_compile_once_they_have_a_rule(conjugate, monkeypatch):
    metric = metric_of(compute_delta=lambda split, data: conjugate(data[split, 0]).sum())
    with pytest.warns(MetricNotCompiledWarning, match="conjugate` is not compiled"):
        compile_for(metric, Y)
    monkeypatch.setitem(RULES, "conjugate", TraceRule(lambda tracer, a: a, dtype=same_type, is_method=True))
    assert compile_for(metric, Y).is_compiled
