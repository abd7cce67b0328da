"""Proved best trees beside pycontree and pystreed, and how close refinement comes to them.

Categories are one-hot and missing values are -1, as the peers take only numbers. The peers use one thread.
"""

import time
from functools import cache, partial

import numpy as np
import pandas as pd
from pycontree import ConTree
from pystreed import STreeDInstanceCostSensitiveClassifier
from sklearn.datasets import make_classification
from sklearn.model_selection import KFold

from benchmarks.common import best_time, geometric_mean, print_table, read_task
from benchmarks.earnings import COST, COST_SETS, read_folds
from treesmith import CustomDecisionTreeClassifier
from treesmith.metrics import MisclassificationError

SETS = ("pendigits", "letter", "adult", "churn_tv", "bank_marketing", "credit_gmsc")
PEER_SECONDS = 60  # at this limit, pycontree's time and our speed-up are lower bounds

tree = partial(CustomDecisionTreeClassifier, metric=MisclassificationError, search="optimal", time_limit=None)


@cache
def read_rows(name):
    """Training and held-out rows: the customary ones, or the first of five folds."""
    table, target, is_training = read_task(name)
    X, y = pd.get_dummies(table).fillna(-1).to_numpy(float), pd.factorize(target)[0]
    if is_training is None:
        is_training = np.isin(np.arange(len(y)), next(KFold(5, shuffle=True, random_state=0).split(y))[0])
    return (X[is_training], y[is_training]), (X[~is_training], y[~is_training])


@cache
def fitted(name, depth, search="optimal", n_jobs=-1):
    X, y = read_rows(name)[0]
    tree(depth, search=search).fit(X[:100], y[:100])  # so that nothing is left to compile
    return best_time(partial(tree(depth, search=search, n_jobs=n_jobs).fit, X, y), repeats=10, budget=2)


def errors(model, X, y):
    return int((model.predict(X) != y).sum())


def accuracy(depth, names=SETS):
    print(f"Fewest errors at depth {depth}\n")
    table = []
    for name in names:
        X, y = read_rows(name)[0]
        theirs, peer = best_time(
            lambda X=X, y=y: ConTree(max_depth=depth, time_limit=PEER_SECONDS).fit(X, y), budget=2
        )
        ours, model = fitted(name, depth)
        table.append(
            {
                "data": f"{name}, {len(X):,} x {X.shape[1]}",
                "errors": errors(model, X, y),
                "pycontree's": errors(peer, X, y),
                "seconds": ours,
                "on one thread": fitted(name, depth, n_jobs=1)[0],
                "pycontree, s": theirs,
                "speed-up": theirs / ours,
            }
        )
    print_table(
        [*table, {"data": "geometric mean", "speed-up": geometric_mean([it["speed-up"] for it in table])}]
    )


def costs(names=COST_SETS):
    print("Per-row costs at depth 3: every cut, beside pystreed's 10 a column\n")
    table = []
    for name in names:
        train, test = read_folds(name)[0]
        X, held_out = (np.nan_to_num(rows.numbers, nan=-1) for rows in (train, test))
        tree(3, metric=COST).fit(X[:300], train.y[:300], train.costs[:300])
        contenders = {
            "treesmith": (tree(3, metric=COST), (train.y, train.costs)),
            "refined": (tree(3, metric=COST, search="refine"), (train.y, train.costs)),
            "pystreed": (
                STreeDInstanceCostSensitiveClassifier(max_depth=3, n_thresholds=10),
                (np.column_stack(train.paid()[::-1]),),
            ),
        }
        for label, (model, targets) in contenders.items():
            start = time.perf_counter()
            model.fit(X, *targets)
            seconds = time.perf_counter() - start
            table.append(
                {
                    "data": name,
                    "search": label,
                    "seconds": seconds,
                    "training cost": np.where(model.predict(X), *train.paid()).sum(),
                    "held-out savings": test.savings(model.predict(held_out)).mean(),
                }
            )
    print_table(table)


def million_rows():
    X, y = make_classification(1_000_000, 20, n_informative=10, flip_y=0.1, random_state=0)
    tree(2).fit(X[:100], y[:100])
    seconds, model = best_time(partial(tree(2).fit, X, y), repeats=1)
    print_table([{"job": "depth 2, a million rows x 20", "seconds": seconds, "gap": model.optimality_gap_}])


def refinement(names=SETS):
    print("Depth 3: training errors / held-out accuracy\n")
    table = [{"data": name} for name in names]
    for row in table:
        train, test = read_rows(row["data"])
        for search in ("greedy", "refine", "optimal"):
            model = fitted(row["data"], 3, search)[1]
            row[search] = f"{errors(model, *train):,} / {model.score(*test):.3f}"
        row["refine, s"], row["on one thread"] = (fitted(row["data"], 3, "refine", n)[0] for n in (-1, 1))
    print_table(table)


def main():
    accuracy(2)
    accuracy(3)
    refinement()
    costs()
    million_rows()


if __name__ == "__main__":
    main()
