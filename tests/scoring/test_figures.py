"""The report's figures, against scikit-learn, SciPy and plain calculations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.calibration import calibration_curve
from sklearn.metrics import f1_score, roc_auc_score

import treesmith
from tests.payoff_cases import LOAN_COST, loans
from treesmith import CustomDecisionTreeClassifier as Tree
from treesmith import CustomDecisionTreeRegressor as Regressor
from treesmith import CustomRandomForestClassifier as Forest
from treesmith import Leaf, Split, build_tree
from treesmith.metrics import AbsoluteError, Cost, FBeta, Policy, Quantile, Uplift
from treesmith.scoring import estimates

approx = pytest.approx
training, (X, y, stakes) = loans(), loans(1500, 1)
WEIGHTS = np.random.default_rng(0).gamma(2, size=len(y))


@pytest.fixture(scope="module")
def tree():
    return Tree(3, LOAN_COST).fit(*training)


@pytest.fixture(scope="module")
def forest():
    return Forest(8, 5, random_state=0).fit(*training[:2])


def members(model, table, nodes):
    """For each line of `nodes`, which rows pass through it."""
    return model.decision_path(table).toarray().astype(bool).T[nodes.apply_index]


def psi(before, after):
    return np.sum((after - before) * np.log(after / before))


def test_every_node_has_wilsons_interval_for_its_rate_and_students_for_its_cost(tree):
    nodes = tree.evaluate(X, y, stakes).nodes
    costs = np.where(tree.predict(X) == y, 0, np.where(y == 1, stakes.loss, stakes.margin))
    assert len(nodes) == 2 * tree.get_n_leaves() - 1
    for node, rows in zip(nodes.itertuples(), members(tree, X, nodes), strict=True):
        wilson = stats.binomtest(y[rows].sum(), rows.sum()).proportion_ci(method="wilson")
        assert (node.rows, node.rate, node.rate_low, node.rate_high) == approx(
            (rows.sum(), y[rows].mean(), *wilson)
        )
        student = stats.ttest_1samp(costs[rows], 0).confidence_interval()
        assert (node.metric_low, node.metric_high) == approx(tuple(student))


def test_the_training_figures_that_a_tree_holds_are_those_of_its_rows(tree):
    held, given = (tree.evaluate(X, y, stakes, training=rows).nodes for rows in (None, training))
    again = tree.evaluate(*training).nodes
    for name in ("rows", "share", "rate", "metric"):
        np.testing.assert_allclose(held[f"{name}_train"], again[name])
        np.testing.assert_allclose(given[f"{name}_train"], again[name])
    np.testing.assert_allclose(held.rate_train_low, again.rate_low)
    np.testing.assert_allclose(given.metric_train_high, again.metric_high)
    assert held.metric_train_high.isna().all()


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_the_root_of_weighted_rows_has_the_interval_of_the_total_whatever_the_weights_scale(tree, scale):
    plain, report = (tree.evaluate(X, y, stakes, WEIGHTS * factor) for factor in (1, scale))
    root = report.nodes.iloc[0]
    assert (root.metric, root.metric_low, root.metric_high) == approx((plain.total, *plain.interval))
    assert root.rate == approx(np.average(y, weights=WEIGHTS))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_intervals_keep_their_digits_in_any_unit(unit):
    plain, scaled = (Regressor(1).fit(X, y * factor).evaluate(X, y * factor) for factor in (1, unit))
    np.testing.assert_allclose(np.divide(scaled.interval, unit**2), plain.interval)
    np.testing.assert_allclose(scaled.nodes.mean_low / unit, plain.nodes.mean_low)


def test_a_table_of_counts_has_the_figures_of_its_observations():
    old, new = (pd.DataFrame({"x": rows.debt.round(), "y": bad}) for rows, bad in (training[:2], (X, y)))
    counted = new.value_counts().reset_index()
    model = Tree(2).fit(old[["x"]], old.y)
    one = model.evaluate(new[["x"]], new.y)
    other = model.evaluate(counted[["x"]], counted.y, sample_weight=counted["count"])
    np.testing.assert_allclose(other.nodes.rate_low, one.nodes.rate_low)
    assert (other.psi, *other.auc_interval) == approx((one.psi, *one.auc_interval))


def test_a_leaf_fails_if_its_rows_change_and_hardly_ever_by_chance(tree):
    verdicts = [tree.evaluate(*loans(1000, seed)).nodes.verdict for seed in range(2, 12)]
    assert sum((verdict == "failed").sum() for verdict in verdicts) <= 3
    leaves = tree.apply(X)
    largest = np.bincount(leaves).argmax()
    nodes = tree.evaluate(X, np.where(leaves == largest, 1 - y, y), stakes).nodes
    failed = nodes[nodes.verdict == "failed"]
    assert failed.apply_index.tolist() == [largest]
    assert "higher than in training" in failed.reason.item()
    assert "answering 1 does better" in failed.reason.item()


@pytest.mark.parametrize("n_bad", [0, 1, 2, 3, 17, 18, 19, 20])
def test_a_rate_is_judged_by_fishers_exact_test(n_bad):
    model = Tree(0).fit(np.zeros((100, 1)), np.arange(100) < 25)
    verdict = model.evaluate(np.zeros((45, 1)), np.arange(45) < n_bad).nodes.verdict.item()
    tails = [stats.fisher_exact([[n_bad, 45 - n_bad], [25, 75]], side).pvalue for side in ("less", "greater")]
    assert verdict == ("failed" if 2 * min(tails) <= 0.05 else "held")


def test_a_leaf_that_no_row_reaches_is_not_said_to_have_held(tree):
    nodes = tree.evaluate(X[:3], y[:3], stakes[:3]).nodes
    assert set(nodes.verdict[nodes.is_leaf]) == {"too few rows"}


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_auc_is_scikit_learns(tree, forest, weights):
    for model, data in ((tree, stakes), (forest, None)):
        expected = roc_auc_score(y, model.predict_proba(X)[:, 1], sample_weight=weights)
        assert model.evaluate(X, y, data, weights).auc == approx(expected)


def test_ks_is_scipys_and_the_interval_of_auc_is_delongs(tree):
    report, risk = tree.evaluate(X, y, stakes), tree.predict_proba(X)[:, 1]
    assert report.ks == approx(stats.ks_2samp(risk[y == 1], risk[y == 0]).statistic)
    wins = (np.sign(risk[y == 1, None] - risk[y == 0]) + 1) / 2
    error = np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))
    assert report.auc_interval == approx(stats.norm.interval(0.95, wins.mean(), error))


def test_lift_calibration_and_approval_follow_from_sorting_the_rows(forest):
    report, risk = forest.evaluate(X, y), forest.predict_proba(X)[:, 1]
    shared = pd.Series(y).groupby(risk).transform("mean").to_numpy()[np.argsort(-risk)]
    np.testing.assert_allclose(report.lift.lift, [shared[: 150 * k].mean() / y.mean() for k in range(1, 11)])
    observed, predicted = calibration_curve(y, risk, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(
        report.calibration[["observed", "predicted"]].T, [observed, predicted], atol=0.01
    )
    for line in report.approval[::50].itertuples():
        is_approved = risk <= line.threshold
        assert (line.approval_rate, line.bad_rate) == approx((is_approved.mean(), y[is_approved].mean()))


def test_of_two_texts_the_rarer_is_positive_unless_another_is_named():
    names = np.array(["good", "bad"])
    model = Tree(1).fit(training[0], names[training[1]])
    assert model.evaluate(X, names[y]).nodes.rate[0] == approx(y.mean())
    assert model.evaluate(X, names[y], positive="good").nodes.rate[0] == approx(1 - y.mean())
    with pytest.raises(ValueError, match="positive is 'poor', but the classes are"):
        model.evaluate(X, names[y], positive="poor")
    model = Tree(1, Cost(fp=1, fn=2, positive="good")).fit(training[0], names[training[1]])
    assert model.evaluate(X, names[y]).nodes.rate[0] == approx(1 - y.mean())


def test_psi_is_of_the_leaves_and_of_each_columns_training_deciles_or_categories():
    model = Tree(1).fit(*training[:2])
    moved = X.assign(noise=X.noise + 1, region=X.region.replace("b", "c").mask(X.index < 30, "b"))
    report = model.evaluate(moved, y, training=training[0])
    shares = [pd.Series(model.apply(rows)).value_counts(normalize=True) for rows in (training[0], moved)]
    assert report.psi == approx(psi(*shares))
    table = report.stability.set_index("column")
    for name in X:
        sides = [training[0][name], moved[name]]
        if name != "region":
            edges = [-np.inf, *sides[0].dropna().quantile(np.arange(1, 10) / 10, "lower"), np.inf]
            sides = [pd.cut(side, edges, labels=False).fillna(-1) for side in sides]
        assert table.psi[name] == approx(
            psi(*(side.value_counts(normalize=True) for side in sides)), abs=2e-3
        )
    assert table.reading.to_dict() == dict.fromkeys(X, "stable") | dict.fromkeys(
        ["noise", "region"], "large shift"
    )
    # A file holds no categories of a column that no split uses.
    loaded = treesmith.load_tree(treesmith.export_tree(model))
    pd.testing.assert_frame_equal(loaded.evaluate(moved, y, training=training[0]).stability, report.stability)
    assert loaded.evaluate(moved, y).stability is None


@pytest.mark.parametrize("usual", [0, 1])
def test_a_rare_flag_that_becomes_common_is_a_shift(usual):
    old, new = (np.where(np.arange(1000) < n, 1 - usual, usual)[:, None] for n in (20, 300))
    report = Tree(0).fit(old, y[:1000]).evaluate(new, y[:1000], training=old)
    assert report.stability.psi.item() == approx(psi(np.array([0.02, 0.98]), np.array([0.3, 0.7])))


def test_a_fault_in_the_training_rows_is_said_to_be_there(tree):
    with pytest.raises(ValueError, match="In the training rows: X lacks the columns"):
        tree.evaluate(X, y, stakes, training=X.drop(columns="debt"))


@pytest.mark.parametrize("most_rows", [25_000, 500])
def test_a_score_that_is_no_mean_has_the_bootstraps_interval(most_rows, monkeypatch):
    monkeypatch.setattr(estimates, "MAX_RESAMPLED_ROWS", most_rows)
    model = Tree(2, FBeta).fit(*training[:2])
    report, flags = model.evaluate(X, y), model.predict(X)

    def f1(truth, given, axis):
        return 2 * (truth * given).sum(axis) / (truth + given).sum(axis)

    low, high = stats.bootstrap(
        (y, flags), f1, paired=True, n_resamples=1000, random_state=0
    ).confidence_interval
    assert report.total == approx(f1_score(y, flags))
    assert report.interval == approx((low, high), abs=0.12 * (high - low))
    assert report.difference_interval[0] < report.total - report.constant < report.difference_interval[1]


def test_a_quantile_is_estimated_again_with_an_interval_of_about_the_true_width():
    rng = np.random.default_rng(0)
    rows = rng.integers(8, size=(16_000, 1))
    amounts = 10.0 * rows[:, 0] + rng.normal(size=len(rows))
    model = Regressor(3, Quantile(0.5)).fit(rows[:800], amounts[:800])
    nodes = model.evaluate(rows, amounts).nodes.query("is_leaf")
    medians = [np.median(amounts[within]) for within in members(model, rows, nodes)]
    np.testing.assert_allclose(nodes.estimate, medians, atol=0.01)
    reach = stats.t.ppf(0.975, 9) * np.sqrt(np.pi / 2 / 2000)
    assert (nodes.estimate_high - nodes.estimate).mean() == approx(reach, rel=0.25)


def experiment(rows, seed):
    rng = np.random.default_rng(seed)
    arm = rng.choice(["none", "mail", "call"], len(rows))
    return rows, rng.normal(size=len(rows)) + (arm == "mail") * (rows.debt > 0).to_numpy(), pd.Series(arm)


def test_an_arms_effect_is_welchs_and_the_area_under_its_qini_curve_is_the_score():
    model = Regressor(2, Uplift(control="none"), random_state=0).fit(*experiment(training[0], 0))
    _, outcome, arm = held_out = experiment(X, 1)
    report = model.evaluate(*held_out)
    effects, nodes, areas = report.effects.set_index("arm"), report.nodes, []
    for name, curve in report.qini.groupby("arm"):
        welch = stats.ttest_ind(outcome[arm == name], outcome[arm == "none"], equal_var=False)
        ends = effects.loc[name, ["effect_low", "effect_high"]]
        assert tuple(ends) == approx(tuple(welch.confidence_interval()), abs=1e-3)
        for effect, rows in zip(nodes[f"effect_{name}"], members(model, X, nodes), strict=True):
            assert effect == approx(
                outcome[rows & (arm == name)].mean() - outcome[rows & (arm == "none")].mean()
            )
        assert (curve.treated.iloc[-1], curve.gain.iloc[-1]) == approx((1, effects.effect[name]))
        areas.append(np.trapezoid(curve.gain, curve.treated) - effects.effect[name] / 2)
        assert effects.qini[name] == approx(areas[-1])
    assert np.mean(areas) == approx(report.total)
    # Mail adds 1 for half of the rows, so treating those first gains a triangle of area 1/8.
    assert effects.qini_low["mail"] < 1 / 8 < effects.qini_high["mail"]


def test_a_policys_effects_are_net_of_costs():
    model = Tree(1, Policy(costs=0.3, control="none")).fit(*experiment(training[0], 0))
    report = model.evaluate(*experiment(X, 1))
    for line in report.effects.itertuples():
        assert line.effect_low < {"mail": 0.2, "call": -0.3}[line.arm] < line.effect_high
    assert report.auc is None


def test_rules_mention_gaps_only_in_columns_that_have_some_in_either_table():
    root = Split("debt", 0, Split("income", 0, Leaf(0), Leaf(1)), Leaf(1))
    full, gappy = X.fillna(0), X.assign(debt=X.debt.mask(X.index == 5)).fillna({"income": 0})

    def rules(trained_on, judged_on):
        model = treesmith.load_tree(treesmith.export_tree(build_tree(root, trained_on, y)))
        return model.evaluate(judged_on, y).leaves.rule.tolist()[1:]

    assert rules(full, full) == ["debt <= 0 and income > 0", "debt > 0"]
    assert rules(X, full) == ["debt <= 0 and (income > 0 or missing)", "debt > 0"]
    assert rules(full, gappy) == ["debt <= 0 and income > 0", "(debt > 0 or missing)"]
    assert str(build_tree(root).evaluate(full, y)).endswith("would go to nodes 3, 5.")


def test_the_note_says_where_gaps_really_go():
    rows = np.arange(10.0)[:, None]
    fitted = Tree(1).fit(rows, rows[:, 0] > 6)
    assert fitted.evaluate(rows, rows[:, 0] > 6).gap_note.endswith("larger in training.")
    assert fitted.predict([[np.nan]]).tolist() == [False]
    written = build_tree(Split(0, 6), rows, rows[:, 0] > 6)
    assert written.evaluate(rows, rows[:, 0] > 6).gap_note.endswith("go to node 3.")


def test_a_file_that_does_not_say_where_training_had_gaps_keeps_or_missing():
    full = X.fillna(0)
    document = treesmith.export_tree(Tree(1).fit(full, y))
    del document["params"]["settings"]["columns_with_gaps"]
    model = treesmith.load_tree(document)
    assert "or missing" in "".join(model.evaluate(full, y).leaves.rule)
    assert "or missing" not in "".join(model.evaluate(full, y, training=full).leaves.rule)


def test_a_pickled_result_prints_but_holds_no_rows(tree):
    report = tree.evaluate(X, y, stakes, training=training)
    copy = pickle.loads(stored := pickle.dumps(report))
    assert str(copy) == str(report)
    assert len(stored) < 5000
    with pytest.raises(ValueError, match="holds no rows"):
        copy.to_html()


@pytest.mark.parametrize("metric", [None, Quantile(0.8)])
def test_a_number_that_was_set_by_hand_fails_where_the_rows_ask_for_another(metric):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(4000, 1))
    amounts = 10 * x[:, 0] + rng.normal(size=4000)
    model = Regressor(1, metric).fit(x[:2000], amounts[:2000])

    def leaf_with(change):
        edited = model.set_answer(3, model.predict([[1]])[0] + change)
        return edited.evaluate(x[2000:], amounts[2000:]).nodes.set_index("node").loc[3]

    assert leaf_with(0).verdict != "failed"
    assert (leaf_with(-0.3).verdict, leaf_with(-0.3).reason) == ("failed", "a higher answer does better")
    assert leaf_with(0.3).reason == "a lower answer does better"


def test_an_action_without_a_payoff_leaves_every_figure_but_the_metrics(tree):
    whole = tree.evaluate(X, y, stakes, training=training)
    edited = tree.set_answer(int(whole.leaves.leaf[0]), "refer", new_action=True)
    report = edited.evaluate(X, y, stakes, training=training)
    assert (report.auc, report.psi) == (whole.auc, whole.psi)
    pd.testing.assert_frame_equal(report.stability, whole.stability)
    pd.testing.assert_series_equal(report.nodes.rate, whole.nodes.rate)
    assert "metric" not in report.nodes
    assert report.answers.rows.tolist()[2] == whole.leaves.rows[0]
    assert "so it has no total" in str(report)
    assert "so it has no total" in report.to_html()
    for figure in (lambda: report.total, lambda: edited.score(X, y, stakes)):
        with pytest.raises(ValueError, match="judges the answers"):
            figure()


def test_a_policy_with_an_action_without_a_payoff_has_a_page_of_its_rows():
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=(600, 1)), rng.integers(2, size=600)
    spent = arm * x[:, 0] + rng.normal(size=600)
    edited = Tree(1, Policy()).fit(x, spent, arm).set_answer(2, "call", new_action=True)
    report = edited.evaluate(x, spent, arm, training=(x, spent, arm))
    assert report.answers.rows.sum() == 600
    assert "so it has no total" in report.to_html()


def test_a_regressors_constant_is_the_best_on_these_rows():
    x, amounts = np.arange(201.0)[:, None], np.random.default_rng(0).gamma(2, size=201)
    later = amounts + 5
    assert Regressor(1).fit(x, amounts).evaluate(x, later).constant == approx(later.var())
    report = Regressor(1, AbsoluteError()).fit(x, amounts).evaluate(x, later)
    assert report.constant == approx(np.abs(later - np.median(later)).mean())


def test_written_actions_that_a_cost_does_not_know_have_their_rates():
    table = pd.DataFrame({"x": np.arange(90.0)})
    bad = (table.x >= 45).astype(int)
    root = Split(
        "x", 29.5, left=Leaf("approve"), right=Split("x", 59.5, left=Leaf("refer"), right=Leaf("no"))
    )
    model = build_tree(root, table, bad, actions=["approve", "refer", "no"]).set_params(metric=Cost(fn=5))
    report = model.evaluate(table, bad)
    assert report.answers.rate.tolist() == approx([0, 0.5, 1])
    assert "so it has no total" in report.to_html()
