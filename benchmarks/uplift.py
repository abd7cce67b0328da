"""Held-out Qini and fit time on Hillstrom's e-mail experiment, beside causalml.

The outcome is a visit, and there are two e-mails and a control. Every model has causalml's default sizes:
depth 3 for a tree and 5 for a forest, 100 rows in a leaf, 10 of each arm, and 10 columns tried per
forest split. All get the same one-hot table and all the cores. "Qini" is causalml's own normalised score,
averaged over the two e-mails; "visits gained" is Uplift's score, per 1,000 customers.
"""

import logging
import time

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedShuffleSplit

from benchmarks.common import print_table, read_data
from treesmith import CustomDecisionTreeRegressor, CustomRandomForestRegressor
from treesmith.metrics import Uplift

CONTROL, ARMS = "No E-Mail", ["Mens E-Mail", "Womens E-Mail"]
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


def main(n_splits=5):
    logging.getLogger("causalml").setLevel(logging.ERROR)
    table = read_data("hillstrom")
    X = pd.get_dummies(table.drop(columns=["segment", "visit", "conversion", "spend"])).to_numpy(float)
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


if __name__ == "__main__":
    main()
