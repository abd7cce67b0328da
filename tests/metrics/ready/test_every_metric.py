"""What holds for all the ready metrics: weights, files, the command line and errors."""

import numpy as np
import pandas as pd
import pytest

import treesmith
from treesmith import CustomDecisionTreeClassifier as Classifier
from treesmith import CustomDecisionTreeRegressor as Regressor
from treesmith import metrics
from treesmith.cli.main import main

N = 240
random = np.random.default_rng(0)
X = pd.DataFrame({"a": random.integers(15, size=N), "b": random.choice(["p", "q", "r"], N)})
TABLE = X.assign(
    amount=random.gamma(2, 1 + X.a).round(3),
    claims=random.poisson(0.1 + X.a / 10),
    bad=(random.random(N) < 0.15 + X.a / 25).astype(int),
    years=random.uniform(0.5, 1, N).round(2),
    died=random.random(N) < 0.7,
)
CASES = {  # by --metric: the same in Python, the target, and the metric's column
    "mae": (metrics.AbsoluteError(), "amount", None),
    "quantile:quantile=[0.2,0.8]": (metrics.Quantile([0.2, 0.8]), "amount", None),
    "poisson:exposure=years": (metrics.Poisson("years"), "claims", "years"),
    "tweedie:power=1.2,exposure=years": (metrics.Tweedie(1.2, "years"), "claims", "years"),
    "logrank:event=died": (metrics.LogRank("died"), "amount", "died"),
    "iv:min_per_class=5": (metrics.InformationValue(5), "bad", None),
    "ks": (metrics.KolmogorovSmirnov(), "bad", None),
    "kolmogorovsmirnov": (metrics.KolmogorovSmirnov(), "amount", None),
    "chi2": (metrics.ChiSquare(), "bad", None),
    "sharpe:periods=12": (metrics.Sharpe(12), "amount", None),
}


def case(option, kind="DecisionTree", table=TABLE, **parameters):
    metric, target, column = CASES[option]
    maker = getattr(treesmith, f"Custom{kind}{'Classifier' if target == 'bad' else 'Regressor'}")
    model = maker(metric=metric, max_depth=2, random_state=0, **parameters)
    return model, {"X": table[["a", "b"]], "y": table[target], "metric_data": column and table[[column]]}


@pytest.mark.parametrize("option", CASES)
def test_a_whole_weight_repeats_its_row(option):
    weights = np.random.default_rng(1).integers(4, size=N)
    weighted, rows = case(option, min_samples_leaf=1)
    repeated, copies = case(option, table=TABLE.iloc[np.arange(N).repeat(weights)], min_samples_leaf=1)
    score = weighted.fit(**rows, sample_weight=weights).score(**rows, sample_weight=weights)
    assert score == pytest.approx(repeated.fit(**copies).score(**copies))
    np.testing.assert_allclose(weighted.tree_.scores, repeated.tree_.scores)


@pytest.mark.parametrize("option", CASES)
@pytest.mark.parametrize("weights", [np.ones(N), 1.0 + X.a % 3, np.sqrt(TABLE.years)])
def test_the_scale_of_the_weights_does_not_matter(option, weights):
    model, rows = case(option, table=TABLE.assign(claims=TABLE.claims * (X.a > 4)), min_samples_leaf=10)
    first, *others = (model.fit(**rows, sample_weight=weights * scale).tree_ for scale in (1, 1 / N, 1000))
    for tree in others:
        if not option.startswith(("mae", "quantile")):  # rounding chooses between equally good quantiles
            np.testing.assert_allclose(tree.scores, first.scores)
        np.testing.assert_allclose(
            tree.delta * first.delta[0] / tree.delta[0], first.delta, rtol=1e-6, atol=1e-12
        )


@pytest.mark.parametrize("option", CASES)
def test_a_weighted_forest_is_compiled_and_scores_the_same_after_loading(option, tmp_path):
    forest, rows = case(option, "RandomForest", n_estimators=3)
    assert forest.fit(**rows, sample_weight=TABLE.years).metric_compiled_
    treesmith.save(forest, tmp_path / "model.npz")
    loaded = treesmith.load(tmp_path / "model.npz")
    assert repr(loaded.metric) == repr(forest.metric)
    assert loaded.score(**rows) == forest.score(**rows)


@pytest.mark.parametrize("option", CASES)
def test_the_command_line_gives_the_same_model(option, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("rows.csv", index=False)
    model, rows = case(option)
    fit = f"fit rows.csv --target {rows['y'].name} --features a,b --metric {option} --max-depth 2 --cv 2"
    assert main([*fit.split(), "-o", "model.json"]) == 0
    assert "constant answer" in capsys.readouterr().out
    assert main(["evaluate", "model.json", "rows.csv"]) == 0
    assert model.fit(**rows).evaluate(**rows).summary() in capsys.readouterr().out


def test_an_event_may_be_yes_or_no(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.assign(died=np.where(TABLE.died, "Yes", "no")).to_csv("rows.csv", index=False)
    fit = "fit rows.csv --target amount --features a,b --metric logrank:event=died --max-depth 2 -o m.json"
    assert main(fit.split()) == main(["evaluate", "m.json", "rows.csv"]) == 0
    model, rows = case("logrank:event=died")
    assert model.fit(**rows).evaluate(**rows).summary() in capsys.readouterr().out


@pytest.mark.parametrize("metric", ["ks", "median.py:Median"])
def test_an_error_about_guessed_classes_suggests_a_regression(metric, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("rows.csv", index=False)
    (tmp_path / "median.py").write_text(
        "import numpy as np\n"
        "class Median:\n"
        "    greater_is_better = False\n"
        "    def compute_metric(self, y): return np.abs(y - np.median(y)).sum()\n"
        "    def compute_prediction(self, y): return np.median(y)\n"
    )
    fit = f"fit rows.csv --target claims --features a,b --metric {metric} --max-depth 1 --cv 2".split()
    assert main(fit) == 1
    assert "give --task regress" in capsys.readouterr().err
    assert main([*fit, "--task", "classify"]) == 1
    assert "--task regress" not in capsys.readouterr().err
    assert main([*fit, "--task", "regress"]) == 0


@pytest.mark.parametrize(
    ("model", "y", "data", "message"),
    [
        (Classifier(1, metrics.Poisson), TABLE.bad, None, "needs a regressor"),
        (Classifier(1, metrics.AbsoluteError), TABLE.bad, None, "needs a regressor"),
        (Regressor(1, metrics.ChiSquare), TABLE.bad, None, "needs a classifier"),
        (Classifier(1, metrics.InformationValue), X.b, None, "two classes, but y has 3"),
        (Classifier(1, metrics.InformationValue), TABLE.bad * 0, None, "only one"),
        (Regressor(1, metrics.Poisson), TABLE.claims.mask(X.index == 7, -1), None, "row 7 has -1"),
        (Regressor(1, metrics.Poisson), TABLE.claims, TABLE.years.mask(X.index == 3, 0), "exposure.*row 3"),
        (Regressor(1, metrics.Poisson), TABLE.claims, TABLE[["years", "a"]], r"Poisson\(exposure=...\)"),
        (Regressor(1, metrics.Poisson("years")), TABLE.claims, None, "needs metric_data"),
        (Regressor(1, metrics.Tweedie(2)), TABLE.claims, None, "a y above 0"),
        (Regressor(1, metrics.LogRank), TABLE.amount, None, "needs metric_data"),
        (Regressor(1, metrics.LogRank), TABLE.amount, TABLE.died + 1, "an event of 1.*has 2"),
        (Regressor(1, metrics.LogRank), TABLE.amount, X.b, "Write 1 or yes where the event happened"),
        (Regressor(1, metrics.LogRank), TABLE.amount, np.zeros(N), "every row is censored"),
    ],
)
def test_bad_data_is_refused(model, y, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, data)


@pytest.mark.parametrize(
    ("metric", "setting"),
    [
        (metrics.Quantile, 95),
        (metrics.Quantile, [0.5, 0.5]),
        (metrics.Tweedie, 0.5),
        (metrics.Poisson, np.ones(3)),
        (metrics.InformationValue, 0),
        (metrics.Sharpe, -1),
    ],
)
def test_a_bad_setting_is_refused(metric, setting):
    with pytest.raises(ValueError, match=f"{metric.__name__}'s .* must be"):
        metric(setting)
