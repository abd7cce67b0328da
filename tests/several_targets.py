"""A small table with three targets on different scales."""

import numpy as np
import pandas as pd


def shops(n_rows=400, seed=0):
    """Features with text and gaps, and each shop's sales, returns and visits, none of them negative."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "area": rng.uniform(20, 200, n_rows).round(1),
            "age": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(30, size=n_rows)),
            "region": rng.choice(["north", "south", "east", "west"], n_rows),
        }
    )
    Y = pd.DataFrame(
        {
            "sales": X["area"] / 10 + rng.gamma(2, 1, n_rows),
            "returns": 6.0 * (X["region"] == "south") + rng.gamma(2, 0.5, n_rows),
            "visits": rng.poisson(3 + 8 * (X["age"] > 15)),
        }
    )
    return X, Y
