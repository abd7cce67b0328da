"""Oblique trees beside obliquetree and axis trees, and oblique forests beside scikit-learn's."""

import itertools
import warnings

import numpy as np
import obliquetree
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import RepeatedKFold

from benchmarks.common import best_time, geometric_mean, print_table, read_task
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, CustomRandomForestClassifier

DEPTHS = {"adult": 4, "pendigits": 6, "letter": 8, "california_housing": 4, "diamonds": 4}
BUNDLED = {"digits": 6, "wine": 3, "breast_cancer": 3, "diabetes": 3}  # with scikit-learn
UNTUNED = {"credit_gmsc": 4, "bank_marketing": 4, "flights": 4, "titanic": 3} | BUNDLED  # chose no default
REGRESSIONS = {"california_housing", "diamonds", "diabetes"}
SMALL = 1000  # a set of fewer rows is dealt into folds five times over
MAX_LEVELS = 100  # text with more is left out, as obliquetree refuses a level that it did not train on


def read(name):
    if name in BUNDLED:
        return *getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True), None
    return read_task(name)


def coded(column):
    """A level so rare that a fold may lack it joins the commonest."""
    codes = column.factorize(use_na_sentinel=False)[0]
    counts = np.bincount(codes)
    return np.unique(np.where(counts[codes] < 5, counts.argmax(), codes), return_inverse=True)[1]


class Task:
    """A data set, as treesmith likes it, and as obliquetree does: coded, filled in and standardised."""

    def __init__(self, name):
        self.name, self.is_regression = name, name in REGRESSIONS
        self.depth = (DEPTHS | UNTUNED)[name]
        self.X, y, is_training = read(name)
        texts = self.X.select_dtypes(exclude="number")
        self.X = self.X.drop(columns=texts.columns[texts.nunique() > MAX_LEVELS])
        self.y = y.to_numpy(float) if self.is_regression else y.factorize(sort=True)[0]
        if is_training is None:
            folds = RepeatedKFold(n_splits=5, n_repeats=5 if len(y) < SMALL else 1, random_state=0)
            self.folds = list(folds.split(y))
        else:
            self.folds = [(np.flatnonzero(is_training), np.flatnonzero(~is_training))]
        numbers = self.X.select_dtypes("number")
        numbers = (numbers.fillna(numbers.median()) - numbers.mean()) / numbers.std().replace(0, 1)
        codes = [coded(column) for _, column in self.X.drop(columns=numbers.columns).items()]
        self.matrix = np.ascontiguousarray(np.column_stack([numbers, *codes]))
        self.n_numbers = numbers.shape[1]
        text = dict.fromkeys(self.X.columns.difference(numbers.columns), "category")
        self.X = self.X.astype(text) if text else np.ascontiguousarray(self.X, float)

    def measure(self, model, X, repeats, seeds=(None,)):
        """The mean test error, fit time and time to predict every row."""
        results = []
        for (train, test), seed in itertools.product(self.folds, seeds):
            if seed is not None:
                model.set_params(random_state=seed)
            X_train, X_test = X.take(train, axis=0), X.take(test, axis=0)
            fit_time, _ = best_time(lambda: model.fit(X_train, self.y[train]), repeats, budget=1)  # noqa: B023
            answers, truth = model.predict(X_test), self.y[test]
            error = (
                np.mean((answers - truth) ** 2) / truth.var()
                if self.is_regression
                else np.mean(answers != truth)
            )
            results.append((error, fit_time, best_time(lambda: model.predict(X), 5)[0]))
        return np.mean(results, axis=0)

    def ours(self, n_terms, search, repeats=3, **parameters):
        estimator = CustomDecisionTreeRegressor if self.is_regression else CustomDecisionTreeClassifier
        model = estimator(self.depth, oblique_features=n_terms, search=search, random_state=0, **parameters)
        model.fit(self.X[:3000], self.y[:3000]).predict(self.X)  # so that no timed call compiles
        return self.measure(model, self.X, repeats, range(1 if len(self.folds) > 1 else 5))

    def theirs(self, n_terms, repeats=3):
        if (self.name, n_terms) == ("diabetes", "all"):  # obliquetree 1.1.1 corrupts its memory, and aborts
            return np.full(3, np.nan)
        estimator = obliquetree.Regressor if self.is_regression else obliquetree.Classifier
        model = estimator(
            max_depth=self.depth,
            n_pair=self.n_numbers if n_terms == "all" else n_terms,
            categories=list(range(self.n_numbers, self.matrix.shape[1])),
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore"):
            return self.measure(model, self.matrix, repeats)


def trees(tasks, n_terms, repeats):
    rows = []
    for task in tasks:
        peer = task.theirs(n_terms, repeats)
        greedy, auto = (task.ours(n_terms, search, repeats) for search in ("greedy", "auto"))
        axis, refined_axis = (task.ours(None, search, 1) for search in ("auto", "refine"))
        rows.append(
            {
                f"{n_terms} features a split": f"{task.name}, depth {task.depth}",
                "obliquetree error": peer[0],
                "greedy error": greedy[0],
                "error": auto[0],
                "ratio to obliquetree": auto[0] / peer[0],
                "ratio to axis tree": auto[0] / axis[0],
                "ratio to refined axis tree": auto[0] / refined_axis[0],
                "obliquetree fit, s": peer[1],
                "greedy speed-up": peer[1] / greedy[1],
                "fit speed-up": peer[1] / auto[1],
                "predict speed-up": peer[2] / auto[2],
            }
        )
    means = {
        name: geometric_mean([row[name] for row in rows if np.isfinite(row[name])])
        for name in rows[0]
        if "ratio" in name or "-up" in name
    }
    print_table([*rows, {f"{n_terms} features a split": "geometric mean"} | means])


def forests(tasks):
    rows = []
    for task in tasks:
        peer = task.measure(RandomForestClassifier(n_jobs=-1, random_state=0), task.X, 2)
        ours = task.measure(CustomRandomForestClassifier(oblique_features="all", random_state=0), task.X, 2)
        names = ("scikit-learn error", "treesmith error", "scikit-learn fit, s", "treesmith fit, s")
        rows.append(
            {"forest of 100": task.name} | dict(zip(names, (peer[0], ours[0], peer[1], ours[1]), strict=True))
        )
    print_table(rows)


def main():
    tasks = {name: Task(name) for name in DEPTHS}
    for group, repeats in ((tasks.values(), 3), ([Task(name) for name in UNTUNED], 1)):
        for n_terms in ("all", 2):
            trees(group, n_terms, repeats)
    forests([tasks["pendigits"], tasks["letter"]])


if __name__ == "__main__":
    main()
