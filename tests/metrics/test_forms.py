"""A metric that reads its data by name gets the same tree as its twin on a plain array, however it runs."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, CustomRandomForestClassifier
from treesmith.cli.main import main
from treesmith.metrics import MetricBase

RNG = np.random.default_rng(0)
N = 200
X = pd.DataFrame({"a": RNG.integers(0, 6, N) * 1.0, "kind": RNG.choice(list("pqr"), N)})
X.loc[::9, "a"] = np.nan
Y = (RNG.random(N) < 0.2 + 0.1 * X.a.fillna(0) + 0.2 * (X.kind == "q")).to_numpy(int)
AMOUNT = np.where(RNG.random(N) < 0.1, np.nan, RNG.gamma(4, 5, N))
DATA = pd.DataFrame({"bought": Y == 1, "amount": AMOUNT, "region": RNG.choice(["north", "south"], N)})
EARNED = np.nan_to_num(AMOUNT) * Y - np.where(DATA.region == "north", 11, 7)
WEIGHTS = RNG.integers(0, 4, N)


class Plain(MetricBase):
    greater_is_better = True

    def profit(self, d):
        return d[:, 0].sum()

    def compute_metric(self, d):
        return max(self.profit(d), 0.0)

    def compute_prediction(self, d):
        return np.array([0.0, self.profit(d) / len(d)])


class Named(Plain):
    def profit(self, d):
        return np.nansum(d.loc[d["bought"] == 1, "amount"]) - np.where(d.region == "north", 11, 7).sum()


class PlainInPython(Plain):
    def compute_metric(self, d):
        return float(str(super().compute_metric(d)))


class InPython(PlainInPython, Named):
    pass


def tree(metric, **settings):
    return CustomDecisionTreeClassifier(metric=metric, max_depth=2, **settings)


@pytest.mark.filterwarnings("ignore::treesmith.MetricNotCompiledWarning")
@pytest.mark.parametrize(
    ("metric", "data"),
    [
        (Named, DATA),
        (Named, pa.table(DATA)),
        (Named, DATA.to_records(index=False)),
        (InPython, DATA),
        (InPython, {name: column.to_numpy() for name, column in DATA.items()}),
    ],
)
def test_names_text_and_gaps_give_the_plain_tree(metric, data):
    twin = Plain if metric is Named else PlainInPython
    model, plain = tree(metric).fit(X, Y, data, WEIGHTS), tree(twin).fit(X, Y, EARNED[:, None], WEIGHTS)
    assert model.metric_compiled_ == (metric is Named)
    assert np.array_equal(model.apply(X), plain.apply(X))
    np.testing.assert_allclose(model.tree_.scores, plain.tree_.scores)


def test_metric_columns_are_named_in_scores_and_edits():
    table, plain = pd.concat([X, DATA], axis=1), tree(Plain).fit(X, Y, EARNED[:, None])
    model = pickle.loads(pickle.dumps(tree(Named, metric_columns=list(DATA)).fit(table, Y)))
    south = (DATA.region == "south").to_numpy()  # so that the text has other codes
    rows, plain_rows = (table[south], Y[south]), (X[south], Y[south], EARNED[south, None])
    assert model.score(*rows) == pytest.approx(plain.score(*plain_rows))
    assert str(model.evaluate(*rows)) == str(plain.evaluate(*plain_rows)).replace("Plain", "Named")
    np.testing.assert_allclose(model.refit(*rows).tree_.scores, plain.refit(*plain_rows).tree_.scores)


def test_a_forest_reads_names_in_any_number_of_threads():
    def scores(metric, data, n_jobs):
        forest = CustomRandomForestClassifier(4, metric=metric, max_depth=3, n_jobs=n_jobs, random_state=0)
        return forest.fit(X, Y, data).predict_proba(X)

    assert np.array_equal(scores(Named, DATA, 1), scores(Named, DATA, 2))


def test_the_command_line_gives_names_text_and_gaps(tmp_path, capsys):
    pd.concat([X, DATA], axis=1).assign(y=Y).to_csv(data := tmp_path / "data.csv", index=False)
    options = ["--target", "y", "--metric", f"{__file__}:Named", "--metric-columns", ",".join(DATA)]
    assert not main(["fit", str(data), *options, "--max-depth", "2", "-o", str(tmp_path / "model.json")])
    capsys.readouterr()
    assert not main(["predict", str(tmp_path / "model.json"), str(data)])
    answers = list(map(int, capsys.readouterr().out.split()[1:]))
    assert answers == tree(Plain).fit(X, Y, EARNED[:, None]).predict(X).tolist()
    assert not main(["evaluate", str(tmp_path / "model.json"), str(data), *options])


def metric_of(statistic, **members):
    members = {"compute_metric": lambda _, d: statistic(d), "greater_is_better": False, **members}
    return type("Mine", (MetricBase,), members)()


@pytest.mark.parametrize(
    ("data", "statistic", "ddof"),
    [
        (pd.DataFrame({"x": EARNED}), lambda d: d["x"].var(), 1),
        (pd.Series(EARNED, name="x"), lambda d: d.x.var(), 1),
        (pd.Series(EARNED), lambda d: d.dropna().var(), 1),
        ({"x": EARNED}, lambda d: d["x"].var(), 0),
        (pd.DataFrame({"x": EARNED}), lambda d: d[:, 0].var() + 0 * d["x"].sum(), 0),
        (pd.DataFrame({"x": EARNED}), lambda d: d.T[0].var(), 0),
        (np.array([EARNED, DATA.region], object).T, lambda d: d[d[:, 1] != "east", 0].var(), 0),
    ],
)
def test_a_column_is_of_the_kind_that_was_passed(data, statistic, ddof):
    model = tree(metric_of(statistic), min_samples_leaf=5).fit(X, Y, data)
    assert model.metric_compiled_, model.explain_metric()
    assert model.tree_.metric[0] == pytest.approx(EARNED.var(ddof=ddof))


def test_a_regressor_with_a_named_target_is_scored_by_its_loss():
    counts = RNG.poisson(3, N)
    metric = metric_of(lambda d: np.var(d["n"]) * 2, compute_prediction=lambda _, d: d["n"].mean())
    model = CustomDecisionTreeRegressor(2, metric).fit(X, counts, {"n": counts, "region": DATA.region})
    plain = CustomDecisionTreeRegressor(2).fit(X, counts)
    assert model.score(X, counts, {"n": counts, "region": DATA.region}) == pytest.approx(
        plain.score(X, counts)
    )


def test_a_score_may_read_names_where_the_other_methods_do_not():
    metric = metric_of(lambda d: d[:, 0].var(), compute_score=lambda _, answers, d, w: d["x"].sum())
    assert tree(metric).fit(X, Y, {"x": EARNED}).score(X, Y, {"x": EARNED}) == pytest.approx(EARNED.sum())


def test_a_metric_that_hides_its_errors_still_gets_its_names():
    def statistic(d):
        try:
            return d["x"].var()
        except Exception:
            return 0.0

    assert tree(metric_of(statistic)).fit(X, Y, {"x": EARNED}).tree_.metric[0] == pytest.approx(EARNED.var())


def test_a_wrong_name_and_an_unskipped_gap_are_named():
    with pytest.raises(KeyError, match="no column 'amont'; its columns are"):
        tree(metric_of(lambda d: d["amont"].var())).fit(X, Y, {"amount": EARNED})
    with pytest.raises(ValueError, match=r"column 'amount' contains NaN.* skip them as np.nanmean"):
        tree(metric_of(lambda d: d["amount"].var())).fit(X, Y, {"amount": AMOUNT})


@pytest.mark.parametrize("holder", [np.array, lambda text: text[:, None].astype(object), pd.DataFrame])
def test_numbers_held_as_text_reach_a_metric_on_a_plain_array_as_floats(holder):
    class Positive(MetricBase):
        greater_is_better = False

        def compute_metric(self, d):
            return np.var(np.maximum(d[:, 0], 0) + (d[:, 0] == -7))

    earned = EARNED.round()
    parsed, plain = (
        CustomDecisionTreeRegressor(2, Positive).fit(X, Y, metric_data=data)
        for data in (holder(earned.astype(str)), earned)
    )
    assert parsed.metric_compiled_ and len(plain.tree_.delta) > 1
    np.testing.assert_array_equal(parsed.tree_.delta, plain.tree_.delta)


def test_digits_stay_text_for_a_metric_that_reads_its_columns_by_name():
    class Zones(MetricBase):
        greater_is_better = False

        def compute_metric(self, d):
            return np.var(d["zone"] == "01")

    zones = pd.DataFrame({"zone": np.where(X.a > 2, "01", "1")})
    model = CustomDecisionTreeRegressor(1, Zones).fit(X, Y, metric_data=zones)
    assert model.tree_.delta[0] == pytest.approx(np.var(X.a > 2))
