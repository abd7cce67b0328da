"""The open data sets kept beside the repository. Tests that need one skip without it."""

from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(__file__).parents[2] / "shared" / "data"


def read_data(name):
    path = FOLDER / f"{name}.csv.gz"
    if not path.exists():
        pytest.skip(f"needs {path.name}")
    return pd.read_csv(path, keep_default_na=False, na_values=[""])
