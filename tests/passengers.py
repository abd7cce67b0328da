"""A made-up table with every kind of column."""

import duckdb
import numpy as np
import pandas as pd

from treesmith import export_tree, load, load_tree, save, to_sql, visualize_tree

_random, _N = np.random.default_rng(0), 400
X = pd.DataFrame(
    {
        "sex": _random.choice(["female", "male"], _N),
        "age": np.where(_random.random(_N) < 0.1, np.nan, _random.integers(1, 70, _N)),
        "fare": _random.integers(5, 120, _N),
        "port": _random.choice(np.array(["C", "Q", "S", None]), _N),
        "alone": _random.random(_N) < 0.5,
        "booked": pd.Timestamp("1912-01-01") + pd.to_timedelta(_random.integers(90, size=_N), "D"),
    }
)
_chance = np.where(X.sex == "female", 0.8, np.where(X.age < 12, 0.7, 0.1)) + X.fare / 1000
y = pd.Series(np.where(_random.random(_N) < _chance, "lived", "died"), name="fate")


def assert_survives_storage(model, rows, folder):
    save(model, folder / "model.npz")
    for restored in (load(folder / "model.npz"), load_tree(export_tree(model))):
        assert restored.get_node() == model.get_node()
        assert (restored.predict(rows) == model.predict(rows)).all()
    with duckdb.connect() as database:
        database.register("people", rows)
        answers = database.sql(f"SELECT {to_sql(model)} FROM people").fetchall()
    assert [answer for (answer,) in answers] == model.predict(rows).tolist()
    visualize_tree(model, save_path=folder / "tree.html")
