"""Hillstrom's e-mail experiment: Qini beside causalml, and what a mailing plan earns beside econml.

For Qini, the outcome is a visit, and there are two e-mails and a control. Every model has causalml's default
sizes: depth 3 for a tree and 5 for a forest, 100 rows in a leaf, 10 of each arm, and 10 columns tried per
forest split. All get the same one-hot table and all the cores. "Qini" is causalml's own normalised score,
averaged over the two e-mails; "visits gained" is Uplift's score, per 1,000 customers.

For the plans, each e-mail has a cost. They are all valued alike, and without any model: by the held-out
customers who happened to be sent what the plan prescribes.
"""

import logging
import time

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedShuffleSplit

from benchmarks.common import print_table, read_data
from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    CustomRandomForestRegressor,
)
from treesmith.metrics import Policy, Uplift

CONTROL, ARMS = "No E-Mail", ["Mens E-Mail", "Womens E-Mail"]
ALL_ARMS = np.array([CONTROL, *ARMS])
MAIL_COSTS = {"visit": 0.06, "spend": 0.5}  # by outcome, in its units: between the two e-mails' mean effects
TREE = {"max_depth": 3, "min_samples_leaf": 100}
FOREST = {"max_depth": 5, "min_samples_leaf": 100, "max_features": 10, "n_estimators": 100, "n_jobs": -1}


def ours(estimator, **parameters):
    def fit(X, y, arm, seed):
        return estimator(random_state=seed, **parameters).fit(X, y, arm).predict

    return fit


def theirs(class_name, **parameters):
    from causalml.inference import tree

    def fit(X, y, arm, seed):
        model = getattr(tree, class_name)(CONTROL, random_state=seed, **parameters)
        model.fit(X, treatment=arm.to_numpy(), y=y)
        assert list(model.classes_) == [CONTROL, *ARMS]
        if "Forest" in class_name:
            return model.predict
        return lambda rows: model.predict(rows)[:, 1:] - model.predict(rows)[:, :1]  # a tree gives rates

    return fit


def contenders():
    for kind, estimator, size, peer in (
        ("tree", CustomDecisionTreeRegressor, TREE, "UpliftTreeClassifier"),
        ("forest", CustomRandomForestRegressor, FOREST, "UpliftRandomForestClassifier"),
    ):
        for honest in (True, False):
            name = f"{'honest ' * honest}{kind}"
            metric = Uplift(control=CONTROL, min_per_arm=10, honest=honest)
            yield f"treesmith {name}", ours(estimator, metric=metric, **size)
            yield f"causalml {name}", theirs(peer, honesty=honest, **size)
        yield f"treesmith {kind}, its own defaults", ours(estimator, metric=Uplift(control=CONTROL))


def qini(effects, y, arm):
    from causalml.metrics import qini_score

    scores = []
    for name, effect in zip(ARMS, effects.T, strict=True):
        table = pd.DataFrame({"y": y, "w": (arm == name).to_numpy().astype(int), "model": effect})
        scores.append(qini_score(table[arm.isin([name, CONTROL]).to_numpy()])["model"])
    return np.mean(scores)


def visits_gained(effects, y, arm):
    metric = Uplift(control=CONTROL)
    return 1000 * metric.compute_score(effects, metric.prepare(y, arm), None)


def read_experiment():
    table = read_data("hillstrom")
    X = pd.get_dummies(table.drop(columns=["segment", "visit", "conversion", "spend"])).to_numpy(float)
    return table, X


def compare_qini(n_splits=5):
    logging.getLogger("causalml").setLevel(logging.ERROR)
    table, X = read_experiment()
    y, arm = table["visit"].to_numpy(), table["segment"]
    splits = list(StratifiedShuffleSplit(n_splits, test_size=0.3, random_state=0).split(X, arm))
    rows = []
    for name, fit in contenders():
        fit(X[:3000], y[:3000], arm[:3000], 0)  # so that no timed fit compiles
        results = []
        for seed, (train, test) in enumerate(splits):
            training = X[train], y[train], arm.iloc[train]
            start = time.perf_counter()
            predict = fit(*training, seed)
            seconds = time.perf_counter() - start
            held_out = predict(X[test]), y[test], arm.iloc[test]
            results.append((qini(*held_out), visits_gained(*held_out), seconds))
        scores, gains, times = np.transpose(results)
        rows.append(
            {
                "model": name,
                "Qini": scores.mean(),
                "spread over splits": scores.std(ddof=1),
                "visits gained": gains.mean(),
                "fit (s)": np.median(times),
            }
        )
    print_table(rows)


# A planner takes X, y, each row's index in ALL_ARMS, the cost and a seed. Its plan gives such indices.


def single_arm(X, y, arm, cost, seed):
    best = np.argmax([y[arm == k].mean() - cost * (k > 0) for k in range(len(ALL_ARMS))])
    return lambda rows: np.full(len(rows), best)


def by_policy(estimator, **parameters):
    def fit(X, y, arm, cost, seed):
        return estimator(metric=Policy(costs=cost), random_state=seed, **parameters).fit(X, y, arm).predict

    return fit


def by_uplift(estimator, **parameters):
    def fit(X, y, arm, cost, seed):
        model = estimator(metric=Uplift(), random_state=seed, **parameters).fit(X, y, arm)
        return lambda rows: np.column_stack([np.zeros(len(rows)), model.predict(rows) - cost]).argmax(axis=1)

    return fit


def by_econml_on_our_scores(**parameters):
    from econml.policy import PolicyTree

    def fit(X, y, arm, cost, seed):
        scores = Policy(costs=cost).prepare(y, arm, X=X)
        return PolicyTree(random_state=seed, **parameters).fit(X, scores).predict

    return fit


def by_econml(**parameters):
    from econml.policy import DRPolicyTree
    from sklearn.dummy import DummyClassifier
    from sklearn.ensemble import HistGradientBoostingRegressor

    def fit(X, y, arm, cost, seed):
        outcomes = HistGradientBoostingRegressor(max_depth=3, random_state=seed)
        model = DRPolicyTree(
            model_regression=outcomes, model_propensity=DummyClassifier(), random_state=seed, **parameters
        )
        return model.fit(y - cost * (arm > 0), arm, X=X).predict

    return fit


def planners():
    yield "the best single arm in training", single_arm
    for depth in (2, 3):
        yield f"Policy tree, depth {depth}", by_policy(CustomDecisionTreeClassifier, max_depth=depth)
        yield f"econml DRPolicyTree, depth {depth}", by_econml(max_depth=depth)
        yield f"econml PolicyTree on Policy's scores, depth {depth}", by_econml_on_our_scores(max_depth=depth)
        yield f"Uplift tree, depth {depth}", by_uplift(CustomDecisionTreeRegressor, max_depth=depth)
    yield "Policy tree, its own defaults", by_policy(CustomDecisionTreeClassifier)
    yield 'Policy tree, ccp_alpha="cv"', by_policy(CustomDecisionTreeClassifier, ccp_alpha="cv")
    yield "Policy forest, its own defaults", by_policy(CustomRandomForestClassifier)
    yield "Uplift forest, its own defaults", by_uplift(CustomRandomForestRegressor)


def gain_over_no_mail(plan, y, arm, cost):
    """Per 1,000 customers, by inverse-chance weighting."""
    surplus = (y - y.mean()) / (np.bincount(arm) / len(arm))[arm]
    return 1000 * np.mean(surplus * (arm == plan) - surplus * (arm == 0) - cost * (plan > 0))


def compare_plans(n_splits=10):
    table, X = read_experiment()
    arm = (table["segment"].to_numpy()[:, np.newaxis] == ALL_ARMS).argmax(axis=1)
    splits = list(StratifiedShuffleSplit(n_splits, test_size=0.3, random_state=0).split(X, arm))
    rows = []
    for name, fit in planners():
        rows.append(row := {"plan": name})
        for outcome, cost in MAIL_COSTS.items():
            y = table[outcome].to_numpy(float)
            plans = (
                fit(X[train], y[train], arm[train], cost, seed) for seed, (train, _) in enumerate(splits)
            )
            gains = [
                gain_over_no_mail(plan(X[test]), y[test], arm[test], cost)
                for plan, (_, test) in zip(plans, splits, strict=True)
            ]
            row |= {f"{outcome} gained": np.mean(gains), f"spread of {outcome}": np.std(gains, ddof=1)}
    print_table(rows)


def main():
    compare_qini()
    compare_plans()


if __name__ == "__main__":
    main()
