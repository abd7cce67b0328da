"""The layout of a formula's arguments."""

import numpy as np
import pytest

from tests.compiler.running import compile_for, deltas_by_machine
from treesmith.compiler.codegen.llvm import SIGNATURE
from treesmith.compiler.program import BLOCK, Layout
from treesmith.metrics import Gini, MisclassificationError


@pytest.mark.parametrize("n_parts", [1, 2])
def test_the_parts_of_a_layout_follow_each_other_without_gaps(n_parts):
    layout = Layout.of(n_columns=3, n_classes=5, class_column=1, n_variables=2, n_parts=n_parts)
    starts = [0, layout.squares, layout.entropy, layout.first_count, layout.first_low_count]
    starts += [layout.first_noise, layout.first_centre, layout.first_constant]
    assert np.diff(starts).tolist() == [3 * n_parts, 2, 2, 5, 5 * (n_parts - 1), 3 * n_parts + 4, 2]
    assert (layout.n_slots, layout.class_column) == (layout.first_noise, n_parts)
    assert n_parts == 1 or layout == Layout.of(3, 5, 1, 2).widened()


@pytest.mark.parametrize(("metric", "n_classes"), [(Gini, 2), (MisclassificationError, 9)])
def test_a_wide_formula_adds_the_two_parts_of_each_sum(metric, n_classes):
    y = np.random.default_rng(0).integers(n_classes, size=40)
    program = compile_for(metric(), y).program
    layout = program.layout.widened()
    columns = np.cumsum(program.columns, axis=1)
    counts = np.cumsum(y == np.arange(layout.n_classes)[:, None], axis=1)
    left = np.zeros((layout.n_slots, BLOCK))
    left[: layout.n_columns : 2, :40], left[1 : layout.n_columns : 2, :40] = 0.75 * columns, 0.25 * columns
    left[layout.first_count :, :40] = np.vstack([0.75 * counts, 0.25 * counts])
    node, out = np.zeros(layout.first_constant + len(program.constants)), np.zeros(BLOCK)
    node[: layout.n_slots], node[layout.first_constant :] = left[:, 39], program.constants
    SIGNATURE(program.delta.wide_address())(left.ctypes.data, node.ctypes.data, out.ctypes.data, 39)
    np.testing.assert_allclose(out[:39], deltas_by_machine(program, np.arange(40)), atol=1e-14)
