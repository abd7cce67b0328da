"""Proof that an index out of range fails the run that `make test` makes with Numba's bounds checks on.

That run alone names this file. Each short array is a view of a long one, so unchecked code does no harm.
"""

import numpy as np
import pytest

from treesmith import CustomDecisionTreeRegressor
from treesmith.splitting.state import Scratch
from treesmith.splitting.workspace import Workspace


def fit_with_short_array(monkeypatch, name, length):
    new_scratch = Workspace._new_scratch

    def shortened(*arguments):
        arrays = vars(new_scratch(*arguments))
        return Scratch(**arrays | {name: arrays[name][:length]})

    monkeypatch.setattr(Workspace, "_new_scratch", shortened)
    x = np.arange(20.0)
    CustomDecisionTreeRegressor(2, n_jobs=1).fit(x[:, None], x)


@pytest.mark.parametrize(
    ("name", "length"), [("stack", 2), ("running", 1)], ids=["called by name", "called by address"]
)
def test_a_kernel_with_a_bad_index_raises(monkeypatch, name, length):
    with pytest.raises(IndexError, match="out of bounds"):
        fit_with_short_array(monkeypatch, name, length)
