"""A small table with every kind of column, and a client that speaks the builder's JSON."""

import json

import numpy as np
import pandas as pd
import pytest

from treesmith.builder.protocol import answer
from treesmith.builder.workbench import Workbench
from treesmith.fitting.arguments import Arguments


def make_loans(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(50, 15, n_rows).round(3)),
            "age": rng.integers(18, 80, n_rows),
            "region": rng.choice(["north", "south", "<b>east", "west"], n_rows),
            "opened": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700, size=n_rows), "D"),
            "owner": rng.random(n_rows) < 0.4,
            "grade": pd.Categorical(rng.choice(list("CBA"), n_rows), list("CBA"), ordered=True),
            "amount": rng.lognormal(7, 1.5, n_rows).round(2),
        }
    )
    risk = 2 * (X["income"] < 43) + 1.5 * (X["region"] == "south") + (X["age"] < 30) + rng.normal(size=n_rows)
    return X, (risk > 2).astype(int).rename("bad"), risk.rename("risk")


class Client:
    """Every reply must survive strict JSON. It must succeed or, given `error`, fail with those words."""

    def __init__(self, estimator, *given, held_out=None, **options):
        self.bench = Workbench(estimator, Arguments(*given), **options)
        if held_out:
            self.bench.hold_out(Arguments(*held_out))

    def __call__(self, op, error=None, **arguments):
        self.reply = json.loads(json.dumps(answer(self.bench, {"op": op, **arguments}), allow_nan=False))
        if error is not None:
            assert error in self.reply["error"]
            return self.reply
        assert "error" not in self.reply, self.reply["error"]
        return next(iter(self.reply.values()))

    @property
    def model(self):
        return self.bench.estimator()


@pytest.fixture(scope="session")
def loans():
    """Features, a class and an amount."""
    return make_loans(800, 0)


@pytest.fixture(scope="session")
def later():
    return make_loans(500, 1)


@pytest.fixture
def client():
    return Client
