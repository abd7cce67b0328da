"""Run the command line in this process, on a small table of loans."""

import io
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from treesmith.cli.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def table(self):
        return pd.read_csv(io.StringIO(self.out), keep_default_na=False)


def make_loans(n_rows=300):
    rng = np.random.default_rng(0)
    loans = pd.DataFrame(
        {
            "LoanId": np.arange(n_rows) + 1,
            "income": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(50, 15, n_rows).round(2)),
            "branch": rng.choice(["007", "7", "012"], n_rows),
            "home": rng.choice(["own", "rent"], n_rows),
            "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(60, size=n_rows), "D"),
            "amount": rng.integers(1, 50, n_rows) * 100,
        }
    )
    risk = (loans["income"] < 45) * 2.0 + (loans["branch"] == "007") * 2 + rng.normal(size=n_rows) * 0.7
    return loans.assign(bad=(risk > 1.5).astype(int))


@pytest.fixture
def loans(tmp_path, monkeypatch):
    """The table, also saved as loans.csv in the working folder."""
    monkeypatch.chdir(tmp_path)
    table = make_loans()
    table.to_csv("loans.csv", index=False)
    return table


@pytest.fixture
def run(capsys):
    """Run a command line. It must succeed or, given `error`, fail with one line that holds those words."""

    def run_command(line, *more, error=None):
        try:
            status = main([*line.split(), *more])
        except SystemExit as stop:
            status = stop.code
        result = Result(status, *capsys.readouterr())
        if error is None:
            assert status == 0, result.err
        else:
            assert status != 0
            assert error in result.err
            assert result.err.count("\n") == 1
        return result

    return run_command
