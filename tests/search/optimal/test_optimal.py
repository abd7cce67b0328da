"""What `search="optimal"` promises beyond the best tree: its limits, its gap, and its refusals."""

import _thread
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

import treesmith
from tests.payoff_cases import LOAN_COST, loans
from tests.shared_data import read_data
from treesmith import CustomDecisionTreeClassifier as Tree
from treesmith import CustomDecisionTreeRegressor, CustomRandomForestClassifier
from treesmith.data.schema import MAX_EXHAUSTIVE_CATEGORIES
from treesmith.metrics import FBeta, Gini, MetricBase, MisclassificationError, Policy, Profit
from treesmith.search.optimal.solver import Solver


def best_tree(max_depth, metric=MisclassificationError, **parameters):
    return Tree(max_depth, metric, search="optimal", **parameters)


def last_line(model, capsys):
    model.print_tree()
    return capsys.readouterr().out.splitlines()[-1]


def pendigits(return_X_y):
    table = read_data("pendigits").query("split == 'train'")
    return table.drop(columns=["digit", "split"]).to_numpy(float), table["digit"].to_numpy()


@pytest.mark.parametrize(
    ("load", "depth"),
    [(load_iris, 3), (load_wine, 2), (load_breast_cancer, 2), (load_digits, 2), (pendigits, 2)],
)
def test_it_makes_as_many_errors_as_pycontree(load, depth):
    X, y = load(return_X_y=True)
    peer = pytest.importorskip("pycontree").ConTree(max_depth=depth).fit(X, y)
    assert (best_tree(depth).fit(X, y).predict(X) != y).sum() == (peer.predict(X) != y).sum()


def test_it_finds_the_known_best_tree_of_three_levels_on_real_data():
    X, y = pendigits(True)
    model = best_tree(3).fit(X, y)
    assert ((model.predict(X) != y).sum(), model.optimality_gap_) == (2352, 0)  # as pycontree 1.0.8 finds


@pytest.mark.parametrize(("depth", "n_rows"), [(2, 8000), (3, 300)])
def test_threads_change_nothing(depth, n_rows):
    X, y, stakes = loans(n_rows)
    one, three = (best_tree(depth, LOAN_COST, n_jobs=n).fit(X, y, stakes).tree_ for n in (1, 3))
    assert all(np.array_equal(array, three.routing[name]) for name, array in one.routing.items())


def test_a_regression_tree_beats_the_refined_one():
    X = np.random.default_rng(0).normal(size=(300, 4))
    y = 2 * np.sign(X[:, 0] * X[:, 1]) + X[:, 2] + X[:, 3]
    best, refined = (CustomDecisionTreeRegressor(2, search=it).fit(X, y) for it in ("optimal", "refine"))
    assert best.optimality_gap_ == 0
    assert best.score(X, y) > refined.score(X, y)


def test_a_policy_keeps_its_large_leaves(capsys):
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(1500, 3)), rng.integers(2, size=1500)
    y = arm * np.sign(X[:, 0] * X[:, 1]) + rng.normal(size=1500)
    best, refined = (Tree(2, Policy, search=it).fit(X, y, arm) for it in ("optimal", "refine"))
    assert best.optimality_gap_ == 0
    assert best.tree_.n_rows.min() >= best.min_samples_leaf_ > 1
    assert best.tree_.gain.sum() >= refined.tree_.gain.sum()
    assert set(best.tree_.feature) == {-1, 0, 1}
    assert f"at least {best.min_samples_leaf_} rows in each leaf" in last_line(best, capsys)


def test_cross_validation_chooses_the_price_of_a_leaf():
    X, y, stakes = loans(400)
    chosen = best_tree(3, LOAN_COST, ccp_alpha="cv").fit(X, y, stakes)
    given = best_tree(3, LOAN_COST, ccp_alpha=chosen.ccp_alpha_).fit(X, y, stakes)
    assert chosen.ccp_alpha_ > 0
    assert np.array_equal(chosen.predict(X), given.predict(X))


@pytest.mark.parametrize(("depth", "metric"), [(3, LOAN_COST), (2, Gini)])
@pytest.mark.parametrize("n_rounds", [0, 1, 3])
def test_a_search_that_is_stopped_gives_a_true_bound(depth, metric, n_rounds, monkeypatch):
    X, y, stakes = loans(300)
    given = X, y, stakes if metric is LOAN_COST else None
    best = best_tree(depth, metric).fit(*given)
    solve, rounds = Solver.solve, iter(range(n_rounds))

    def stopping(solver, *arguments):
        if threading.current_thread() is threading.main_thread():  # refinement, which has no clock
            return solve(solver, *arguments)
        solve_trials = solver._solve_trials

        def counted(n_trials):
            solver.stop[0] = next(rounds, None) is None
            solve_trials(n_trials)

        solver._solve_trials = counted
        return solve(solver, *arguments)

    monkeypatch.setattr(Solver, "solve", stopping)
    with pytest.warns(ConvergenceWarning, match="Not proved"):
        stopped = best_tree(depth, metric, n_jobs=1).fit(*given)
    gain = stopped.tree_.gain.sum()
    assert Tree(depth, metric, search="refine").fit(*given).tree_.gain.sum() <= gain + 1e-9
    assert gain - 1e-9 <= best.tree_.gain.sum() <= gain + stopped.optimality_gap_ * len(y) + 1e-9


def test_the_time_limit_ends_a_hopeless_search(capsys):
    X, y, stakes = loans(3000)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model = best_tree(7, LOAN_COST, time_limit=0.2).fit(X, y, stakes)
    assert model.score(X, y, stakes) >= Tree(7, LOAN_COST).fit(X, y, stakes).score(X, y, stakes)
    assert model.optimality_gap_ > 0
    assert last_line(model, capsys).startswith("Not proved optimal, as the search reached its time_limit")


def test_ctrl_c_gives_the_best_tree_so_far(monkeypatch, no_collections):
    solve, once = Solver.solve, threading.Lock()

    def interrupted(solver, *arguments):
        if threading.current_thread() is not threading.main_thread() and once.acquire(blocking=False):
            _thread.interrupt_main()
        return solve(solver, *arguments)

    monkeypatch.setattr(Solver, "solve", interrupted)
    with pytest.warns(ConvergenceWarning, match="interrupted"):
        model = best_tree(6, LOAN_COST, time_limit=None, n_jobs=1).fit(*loans(3000))
    assert model.optimality_gap_ > 0
    assert model.get_n_leaves() > 1


@pytest.mark.parametrize("name", ["model.json", "model.npz"])
@pytest.mark.parametrize("metric", [LOAN_COST, None])
def test_the_proof_is_saved_with_the_tree(name, metric, tmp_path, capsys):
    X, y, stakes = loans(200)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(X.pop("debt") * 100, "D")
    estimator = Tree if metric else CustomDecisionTreeRegressor
    model = estimator(2, metric, search="optimal", time_limit=30).fit(X, y, stakes)
    treesmith.save(model, tmp_path / name)
    for copy in (treesmith.load(tmp_path / name), pickle.loads(pickle.dumps(model))):
        assert (copy.optimality_gap_, copy.time_limit) == (0, 30)
        assert last_line(copy, capsys).startswith("Proved optimal: no tree of depth 2")


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({}, "depth 2 does better on the training rows."),
        ({"ccp_alpha": 0.01}, "rows, once each leaf is charged a ccp_alpha of 0.01."),
        ({"ccp_alpha": "cv"}, "once each leaf is charged a ccp_alpha of"),
        ({"min_samples_leaf": 0.1}, "depth 2 with at least 20 rows in each leaf does"),
        ({"min_samples_split": 50}, "with at least 50 rows at each split does"),
        ({"min_weight_fraction_leaf": 0.1}, "with at least 0.1 of the weight in each leaf does"),
        ({"budget": 0.05}, "depth 2 within the budget"),
    ],
)
def test_the_note_names_its_conditions(parameters, words, tmp_path, capsys):
    model = best_tree(2, LOAN_COST, **{"min_samples_leaf": 1} | parameters).fit(*loans(200))
    assert words in (note := last_line(model, capsys))
    for name in ("model.json", "model.npz"):
        treesmith.save(model, tmp_path / name)
        assert last_line(treesmith.load(tmp_path / name), capsys) == note


def test_the_note_names_the_columns_of_too_many_categories(tmp_path, capsys):
    rng = np.random.default_rng(0)
    levels = {"shop": MAX_EXHAUSTIVE_CATEGORIES + 1, "kind": 3}
    X = pd.DataFrame({name: rng.integers(n, size=200).astype(str) for name, n in levels.items()})
    treesmith.save(best_tree(3).fit(X, rng.integers(2, size=200)), tmp_path / "model.json")
    assert last_line(treesmith.load(tmp_path / "model.json"), capsys).endswith(
        f"drop shop, or merge categories until it has at most {MAX_EXHAUSTIVE_CATEGORIES}."
    )


@pytest.mark.parametrize("search", ["refine", "optimal"])
def test_the_scale_of_the_weights_changes_nothing(search):
    X, y, _ = loans(300)
    X = X.drop(columns="region")
    model = Tree(3, MisclassificationError, search=search, min_weight_fraction_leaf=0.011)
    expected = model.fit(X, y).predict(X)
    for weight in (2.0**-1000, 2.0**-700, 2.0**700):
        assert np.array_equal(model.fit(X, y, sample_weight=np.full(300, weight)).predict(X), expected)


@pytest.mark.parametrize("weight", [1e-300, 1e300])
def test_an_impurity_whose_total_cannot_be_scaled_is_refused(weight):
    with pytest.raises(ValueError, match="brings them nearer to 1"):
        best_tree(2, Gini).fit(*loans(100)[:2], sample_weight=np.full(100, weight))


def test_a_budget_of_zero_leaves_one_leaf_and_no_gap():
    model = best_tree(2, LOAN_COST, budget=0).fit(*loans(300))
    assert (model.get_n_leaves(), model.optimality_gap_) == (1, 0)


@pytest.mark.parametrize("seed", range(4))
def test_under_a_budget_every_split_changes_an_answer(seed):
    rng = np.random.default_rng(seed)
    X, payoffs = rng.integers(6, size=(60, 2)), np.outer(rng.integers(-5, 9, 60), [0, 1])
    tree = best_tree(3, Profit, budget=0.1).fit(X, None, payoffs).tree_
    firsts = tree.left[tree.left >= 0]
    twins = firsts[(tree.left[firsts] < 0) & (tree.left[firsts + 1] < 0)]
    assert len(twins) and (tree.decision[twins] != tree.decision[twins + 1]).all()


def test_a_regressor_that_is_too_deep_is_offered_what_suits_it():
    with pytest.raises(ValueError, match=r"max_depth is 5\. Use max_depth=2, or search='refine'"):
        CustomDecisionTreeRegressor(search="optimal").fit(*loans(100)[:2])


def test_the_proof_lapses_when_the_tree_or_its_rows_change(capsys):
    X, y, stakes = loans(300)
    model = best_tree(2, LOAN_COST).fit(X, y, stakes)
    collapsed = model.collapse(1)
    for changed in (
        collapsed,
        model.refit(X[:200], y[:200], stakes[:200]),
        model.grow(X, y, stakes),
        model.set_params(search="refine").fit(X, y, stakes),
    ):
        assert not hasattr(changed, "optimality_gap_")
        assert "optimal" not in last_line(changed, capsys)


class Spread(MetricBase):
    def compute_delta(self, split, metric_data):
        return abs(metric_data[split].mean() - metric_data[~split].mean())


class DistanceToMedian(MetricBase):
    """It adds up over leaves, but is no formula over sums, so its best split is not known exactly."""

    greater_is_better = False

    def compute_metric(self, metric_data):
        return np.abs(metric_data - np.median(metric_data)).cumsum().max()


@pytest.mark.filterwarnings("ignore::treesmith.MetricNotCompiledWarning")
def test_a_metric_that_is_no_formula_over_sums_is_refused():
    X, y, stakes = loans(200)
    with pytest.raises(ValueError, match="search='optimal' needs"):
        best_tree(2, DistanceToMedian).fit(X, y, stakes["loss"])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_depth": None}, "needs a max_depth"),
        ({"oblique_features": 2}, "cannot honour oblique_features"),
        ({"monotonic_cst": {"debt": 1}}, "cannot honour monotonic_cst"),
        ({"max_features": 2}, "cannot honour max_features"),
        ({"max_leaf_nodes": 3}, "cannot honour max_leaf_nodes"),
        ({"min_impurity_decrease": 0.01}, "cannot honour min_impurity_decrease"),
        ({"metric": FBeta()}, "FBeta judges the whole model"),
        ({"metric": Spread}, "Spread does not add up"),
        ({"metric": Gini, "max_depth": 3}, "for Gini, but max_depth is 3. Use max_depth=2, or metric=Mis"),
        ({"time_limit": -1}, "'time_limit' parameter"),
    ],
)
def test_what_it_cannot_honour_is_refused(parameters, message):
    X, y, _ = loans(200)
    with pytest.raises(ValueError, match=message):
        best_tree(2).set_params(**parameters).fit(X, y)


def test_a_forest_is_refused():
    with pytest.raises(ValueError, match="finds one best tree"):
        CustomRandomForestClassifier(search="optimal").fit(*loans(100)[:2])
