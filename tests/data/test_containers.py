"""The same table, held in any way, gives the same model and the same predictions, or a refusal."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    Split,
    build_tree,
    export_tree,
)
from treesmith.metrics import Policy

N_ROWS = 120
TEXT_DICTIONARY = pa.dictionary(pa.int8(), pa.string())
PANDAS_TYPES = {
    "amount": ["float64", "float32", "Float64", "object", "double[pyarrow]"],
    "count": ["float64", "Int16", "UInt64", "object", "int32[pyarrow]"],
    "town": [
        "object",
        "string",
        "category",
        pd.ArrowDtype(pa.large_string()),
        pd.ArrowDtype(TEXT_DICTIONARY),
    ],
    "member": ["object", "boolean", "bool[pyarrow]"],
    "joined": ["object", "datetime64[ns]", "datetime64[s]", "timestamp[ms][pyarrow]"],
}
POLARS_TYPES = {
    "amount": [pl.Float64, pl.Float32, pl.Decimal(10, 2)],
    "count": [pl.Int64, pl.UInt8, pl.Int128, pl.Float32],
    "town": [pl.String, pl.Categorical],
    "member": [pl.Boolean],
    "joined": [pl.Date, pl.Datetime("ns"), pl.Datetime("ms")],
}
ARROW_TYPES = {
    "amount": [pa.float64(), pa.float32(), pa.float16(), pa.decimal128(10, 2)],
    "count": [pa.int64(), pa.uint16(), pa.float64()],
    "town": [pa.string(), pa.large_string(), pa.string_view(), TEXT_DICTIONARY],
    "member": [pa.bool_()],
    "joined": [pa.date32(), pa.date64(), pa.timestamp("s"), pa.timestamp("ns")],
}


def random_table(rng):
    """Columns of Python values with gaps, and a target that depends on them all."""
    draws = rng.integers(0, 60, (5, N_ROWS))
    amount, count, town, member, joined = draws.tolist()
    columns = {
        "amount": [k / 4 - 3 for k in amount],
        "count": count,
        "town": [["Oslo", "Åre", "Bern", "St. Ives"][k // 15] for k in town],
        "member": [k >= 30 for k in member],
        "joined": [datetime.datetime(2024, 1, 1) + datetime.timedelta(k) for k in joined],
    }
    gapped = {name: [None if rng.random() < 0.1 else it for it in cells] for name, cells in columns.items()}
    return gapped, (draws >= 30).sum(axis=0) + rng.normal(0, 0.1, N_ROWS)


def pick(rng, options):
    return options[rng.integers(len(options))]


def as_pandas(table, rng):
    frame = pd.DataFrame(
        {name: pd.Series(cells, dtype=pick(rng, PANDAS_TYPES[name])) for name, cells in table.items()}
    )
    return frame.set_axis(pick(rng, [frame.index, rng.permutation(N_ROWS), ["same"] * N_ROWS]))


def as_polars(table, rng):
    frame = pl.DataFrame(table).cast({name: pick(rng, POLARS_TYPES[name]) for name in table})
    return pick(rng, [frame, frame.lazy()])


def as_arrow(table, rng):
    whole = pa.table(
        {name: pa.array(cells).cast(pick(rng, ARROW_TYPES[name])) for name, cells in table.items()}
    )
    return pick(rng, [whole, whole.to_batches()[0], pa.concat_tables([whole[:50], whole[50:]])])


def as_rows(table, rng):
    rows = list(zip(*table.values(), strict=True))
    exact = [[Decimal(it) if isinstance(it, float) else it for it in row] for row in rows]
    masked = np.ma.array(
        [[0 if it is None else it for it in row] for row in rows], object, mask=pd.isna(np.array(rows))
    )
    return pick(rng, [rows, exact, np.array(rows, object), masked])


def with_a_column_as_text(table, rng):
    name = pick(rng, ["amount", "count", "joined"])
    return pd.DataFrame(table | {name: [None if it is None else str(it) for it in table[name]]})


CONTAINERS = [as_pandas, as_polars, as_arrow, as_rows] * 3 + [with_a_column_as_text]


@pytest.mark.parametrize("seed", range(4))
def test_a_table_in_any_container_gives_the_same_model_or_a_refusal(seed):
    rng = np.random.default_rng(seed)
    table, y = random_table(rng)
    held_out = random_table(rng)[0]
    reference = CustomDecisionTreeRegressor(max_depth=6).fit(pd.DataFrame(table), y)
    assert reference.feature_importances_.all()
    expected = reference.predict(pd.DataFrame(held_out))
    refused = []
    for container in CONTAINERS * 3:
        names = list(table) if container is as_rows else rng.permutation(list(table)).tolist()
        asked = container({name: held_out[name] for name in names}, rng)
        np.testing.assert_array_equal(reference.predict(asked), expected)
        try:
            model = CustomDecisionTreeRegressor(max_depth=6).fit(container(table, rng), y)
        except ValueError:
            refused.append(container)
            continue
        assert export_tree(model)["tree"] == export_tree(reference)["tree"]
        np.testing.assert_array_equal(model.predict(container(held_out, rng)), expected)
    assert set(refused) == {with_a_column_as_text}


def test_a_stream_is_read_once_by_an_edit_or_a_score():
    def stream():
        return table.to_reader()

    rng = np.random.default_rng(0)
    table, arm = pa.table({"x": rng.normal(size=200)}), rng.integers(2, size=200)
    y = arm * table["x"].to_numpy()
    written = build_tree(Split("x"), table, y)
    assert build_tree(Split("x"), stream(), y).get_node() == written.get_node()
    assert written.refit(stream(), -y).get_node() == written.refit(table, -y).get_node()
    policy = CustomDecisionTreeClassifier(1, Policy()).fit(table, y, arm)
    assert policy.score(stream(), y, arm) == policy.score(table, y, arm)
