"""Metrics that read their data by name or through pandas, against the real pandas."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.compiler.brute_force import metric_of
from tests.compiler.running import assert_gives_deltas
from treesmith.compiler.compiled import compile_metric
from treesmith.metrics.resolved import resolve_metric

RNG = np.random.default_rng(0)
N = 90
TABLE = pd.DataFrame(
    {
        "y": RNG.integers(0, 3, N),
        "bought": RNG.random(N) < 0.4,
        "amount": RNG.gamma(2, 10, N),
        "gaps": np.where(RNG.random(N) < 0.2, np.nan, RNG.normal(1e6, 1, N)),
        "region": RNG.choice(["north", "south", "east", "west", "centre"], N),
        "plan": RNG.choice(np.array(["basic", "full", None]), N),
        "month": pd.to_datetime("2024-01-01") + pd.to_timedelta(31 * RNG.integers(0, 3, N), "D"),
    }
)
MARGINS = {"north": 0.1, "south": 0.3, "east": 0.2, "west": 0.5, "centre": 0.0}


def with_new_columns(d):
    d = d.copy()
    d["earned"] = d["amount"] * d["bought"]
    d.loc[d.region == "north", "earned"] = 0
    return d.earned.sum() if len(d) > 3 else 0.0


def group_by_group(d):
    rates = []
    for _, group in d.groupby("region"):
        if len(group) >= 2:
            rates.append(group["bought"].mean())
    return max(rates) - min(rates) if rates else 0.0


def row_by_row(d):
    total = 0.0
    for _, row in d.iterrows():
        total += row["amount"] * MARGINS[row["region"]] if row["bought"] else -1
    return total


OF_FRAMES = {
    "columns": lambda d: (d["amount"] * d.bought).sum() / d.shape[0],
    "loc": lambda d: d.loc[d["y"] > 0, "amount"].sum() + d.loc[d.bought]["y"].sum() + d.iloc[:, 2].mean(),
    "std": lambda d: d.amount.std() + np.std(d.amount) + d.amount.sem() + d.amount.values.var(),
    "moments": lambda d: d.amount.skew() + d.amount.kurt(),
    "gaps": lambda d: d.gaps.var() + d.gaps.count() + d.gaps.isna().mean() + np.mean(d.gaps - 1e6),
    "deviations": lambda d: ((d.gaps - d.gaps.mean()) ** 2).sum(),
    "filled": lambda d: d.gaps.fillna(0).mean() + len(d.dropna()) + d.dropna(subset=["plan"]).amount.sum(),
    "text": lambda d: (
        (d.region == "north").mean() + d.region.isin(["east", "mars"]).sum() + (d.plan != "full").sum()
    ),
    "text_methods": lambda d: d.region.str.upper().str.startswith("N").mean(),
    "map": lambda d: (d.region.map(MARGINS) * d.amount).sum() + d.plan.map({"full": 2}).sum(),
    "apply": lambda d: d.amount.apply(lambda x: x if x > 10 else 0).sum(),
    "apply_to_rows": lambda d: d.apply(lambda row: row["amount"] * row.y, axis=1).sum(),
    "elements": lambda d: d.amount.clip(upper=30).where(d.bought, 0).sum() + d.amount.between(5, 9).sum(),
    "gini": lambda d: 1 - (d.y.value_counts(normalize=True) ** 2).sum(),
    "entropy": lambda d: -sum(p * np.log2(p) for p in d.region.value_counts() / len(d)),
    "commonest": lambda d: d.plan.value_counts().max() + d.y.value_counts().iloc[0] + d.y.mode()[0],
    "count_of_one": lambda d: d.region.value_counts().get("east", 0) + d.region.nunique(),
    "unique": lambda d: sum(d[d.region == r].amount.mean() for r in d.region.unique()),
    "groupby": lambda d: d.groupby("region")["amount"].mean().std(),
    "groupby_dates": lambda d: d.groupby("month").amount.sum().min(),
    "groupby_two": lambda d: (d.groupby(["plan", "bought"]).size() ** 2).sum(),
    "agg": lambda d: d.groupby("y").amount.agg(["mean", "count"]).prod(axis=1).max(),
    "named_agg": lambda d: d.groupby("y").agg(n=("amount", "size"), v=("amount", "var")).v.sum(),
    "group_apply": lambda d: d.groupby("y").apply(lambda g: np.average(g.bought, weights=g.amount)).mean(),
    "transform": lambda d: ((d.amount - d.groupby("y").amount.transform("mean")) ** 2).mean(),
    "unstack": lambda d: d.groupby(["y", "bought"]).amount.sum().unstack(fill_value=0).max(axis=1).sum(),
    "corr": lambda d: d.amount.cov(d.gaps) + (d.amount.corr(d.y * 1.0 + d.amount**2) if len(d) > 2 else 0),
    "several_columns": lambda d: d[["amount", "y"]].var().sum() + d[["amount", "y"]].sum(axis=1).mean(),
    "dummies": lambda d: pd.get_dummies(d.region).mean().pow(2).sum(),
    "cut": lambda d: d.groupby(pd.cut(d.amount, [0, 10, 20, 40])).bought.mean().sum(),
    "query": lambda d: d.query("y > 0 and region != 'north'").amount.sum(),
    "median": lambda d: (d.amount - d.amount.median()).abs().sum() + d.gaps.quantile(0.25) - d.gaps.max(),
    "drawdown": lambda d: ((d.amount - 20).cumsum().cummax() - (d.amount - 20).cumsum()).max(),
    "turnover": lambda d: d.amount.diff().abs().sum() + d.amount.pct_change().mean(),
    "ranks": lambda d: (d.amount.rank(pct=True) * d.y).sum(),
    "largest": lambda d: d.amount.nlargest(3).sum() + d.sort_values("amount").head(4).y.sum(),
    "windows": lambda d: d.amount.rolling(3).mean().sum() + (d.amount.expanding().max() - d.amount).mean(),
    "nan_extremes": lambda d: np.nanmax(d.gaps.values - 1e6) - np.nanmin(d.amount.values),
    "filter": lambda d: d.groupby("y").filter(lambda g: len(g) > 2).amount.sum(),
    "pairs": lambda d: d[["y", "bought"]].value_counts(normalize=True).max(),
    "real_series": lambda d: (pd.Series(MARGINS) * d.groupby("region").amount.sum()).sum(),
    "scipy": lambda d: stats.entropy(d.region.value_counts()),
    "new_columns": with_new_columns,
    "group_by_group": group_by_group,
    "row_by_row": row_by_row,
}
OF_ORDER = ("median", "drawdown", "turnover", "ranks", "largest", "windows", "nan_extremes")
OF_DICTS = {
    "columns": lambda d: d["amount"][d["bought"]].sum() + d.amount.std() + d.loc[d.y == 1, "amount"].sum(),
    "positions": lambda d: d[:, 2].sum() + d[d["y"] > 0][:, 0].sum() + (d[:, 4] == "east").sum(),
    "gaps": lambda d: np.nanvar(d["gaps"]) + np.nansum(d["gaps"] - 1e6) + np.isnan(d["gaps"]).sum(),
    "text": lambda d: (np.unique(d["region"], return_counts=True)[1] ** 2).sum(),
    "lookup": lambda d: sum(MARGINS[r] * np.sum(d["region"] == r) for r in set(d["region"])),
    "series": lambda d: pd.Series(d["y"]).value_counts(normalize=True).max() + pd.Series(d["amount"]).var(),
    "frame": lambda d: pd.DataFrame({"g": d["region"], "x": d["amount"]}).groupby("g")["x"].sum().max(),
}


def chi_square(split, d):
    table = pd.crosstab(split, d["region"])
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.values.sum()
    return ((table - expected) ** 2 / expected).sum().sum()


def distance(split, d):
    left, right = (d.loc[side, "region"].value_counts(normalize=True) for side in (~split, split))
    labels = left.index.union(right.index)
    return left.sub(right, fill_value=0).abs().sum() + right.reindex(labels, fill_value=0).min()


def sides_by_name(split, d):
    d["side"] = np.where(split, "right", "left")
    means = d.groupby("side")["amount"].mean()
    if len(means) < 2:
        return 0.0
    return abs(means["right"] - means["left"])


DELTAS = {
    "chi_square": chi_square,
    "distance": distance,
    "sides_by_name": sides_by_name,
    "shares": lambda split, d: pd.crosstab(d.y, split, normalize="columns").cumsum().std(axis=1).max(),
    "concat": lambda split, d: pd.concat([d[split], d[~split]]).amount.var() - d[split].amount.var(),
}


def assert_compiles_exactly(compute_delta, table, rows_of, is_over_sums=True):
    y = TABLE.y.to_numpy()
    metric, data = resolve_metric(metric_of(compute_delta=compute_delta)).prepare(y, None, table, None)
    compiled = compile_metric(metric, data, y, 3, warns=False)
    rows = np.arange(20, 44)
    with warnings.catch_warnings(action="ignore"):
        expected = [compute_delta(np.arange(24) >= cut, rows_of(metric, data, rows)) for cut in range(1, 24)]
    assert_gives_deltas(compiled, rows, expected, is_over_sums)


def as_delta(function):
    return lambda split, d: function(d[split]) - 0.5 * function(d[~split])


@pytest.mark.parametrize("name", [*OF_FRAMES, *DELTAS])
def test_pandas_compiles_to_what_pandas_gives(name):
    compute_delta = DELTAS.get(name) or as_delta(OF_FRAMES[name])
    assert_compiles_exactly(
        compute_delta,
        TABLE,
        lambda _, __, rows: TABLE.iloc[rows].reset_index(drop=True),
        name not in OF_ORDER,
    )


@pytest.mark.parametrize("name", OF_DICTS)
def test_the_columns_of_a_dict_compile_as_arrays(name):
    columns = {name: column.to_numpy() for name, column in TABLE.items()}
    assert_compiles_exactly(
        as_delta(OF_DICTS[name]),
        columns,
        lambda metric, data, rows: metric.columns.present(data[rows], "table"),
    )
