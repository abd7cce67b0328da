"""Proof that an index out of range fails the run that `make test` makes with Numba's bounds checks on.

That run alone names this file. Each short array is a view of a long one, so unchecked code does no harm.
"""

import sys
import warnings

import numpy as np
import pytest

from treesmith import CustomDecisionTreeRegressor
from treesmith.splitting.state import Scratch
from treesmith.splitting.workspace import Workspace


def fit_with_one_item_in(monkeypatch, name):
    new_scratch = Workspace._new_scratch

    def shortened(*arguments):
        arrays = vars(new_scratch(*arguments))
        return Scratch(**arrays | {name: arrays[name][:1]})

    monkeypatch.setattr(Workspace, "_new_scratch", shortened)
    x = np.arange(20.0)
    CustomDecisionTreeRegressor(1, n_jobs=1).fit(x[:, None], x)


def test_a_kernel_that_is_called_by_name_raises(monkeypatch):
    with pytest.raises(IndexError, match="out of bounds"):
        fit_with_one_item_in(monkeypatch, "spare")


def test_a_kernel_that_is_called_by_address_reports_what_it_cannot_raise(monkeypatch):
    reports = []
    monkeypatch.setattr(sys, "unraisablehook", reports.append)
    fit_with_one_item_in(monkeypatch, "running")
    assert {report.exc_type for report in reports} == {IndexError}


def test_such_a_report_fails_a_test():
    with pytest.raises(pytest.PytestUnraisableExceptionWarning):
        warnings.warn(
            "pytest turns each report into this", pytest.PytestUnraisableExceptionWarning, stacklevel=1
        )
