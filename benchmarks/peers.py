"""Each library behind one interface: a function that trains, and returns a function that predicts.

Each gets the table in the form that it likes best before the clock starts: text as pandas categories for
treesmith, as bytes for YDF, and as codes for the others.
"""

import os
import warnings

import biosphere
import numpy as np
import obliquetree
import pandas as pd
import sklearnex.ensemble
import xgboost
import ydf
from sklearn import ensemble, tree

import treesmith
from benchmarks.jobs import UserGini, UserMulticlassGini, UserVariance

UNREACHED_DEPTH = 100  # stands for no limit, where a library needs a number


class Treesmith:
    name = "treesmith"

    def prepare(self, X):
        return X.astype({X.columns[j]: "category" for j in _text_columns(X)}) if _text_columns(X) else X

    def fit(self, job, X, y):
        metric = UserVariance if y.dtype.kind == "f" else UserGini if y.max() < 2 else UserMulticlassGini
        kind = ("RandomForest" if job.n_trees else "DecisionTree") + _task(y)
        model = getattr(treesmith, f"Custom{kind}")(metric=metric, **_size(job)).fit(X, y)
        assert model.metric_compiled_
        return model.predict


class ScikitLearn:
    """It has no categorical splits, so it gets each category's code as a number."""

    name = "scikit-learn"

    def prepare(self, X):
        return _coded(X) if _text_columns(X) else X

    def fit(self, job, X, y):
        if job.n_trees:
            return getattr(ensemble, f"RandomForest{_task(y)}")(n_jobs=-1, **_size(job)).fit(X, y).predict
        return getattr(tree, f"DecisionTree{_task(y)}")(**_size(job)).fit(X, y).predict


class ObliqueTree:
    """With axis splits only. It has no forests."""

    name = "obliquetree"

    def prepare(self, X):
        self.categories = _text_columns(X)
        if not self.categories:
            return np.array(X)
        matrix = _coded(X)
        for codes in (matrix[:, j] for j in self.categories):  # it refuses categories that training lacked
            codes[codes > codes[: len(codes) * 4 // 5].max()] = 0
        return matrix

    def fit(self, job, X, y):
        estimator = getattr(obliquetree, _task(y))
        with warnings.catch_warnings(action="ignore"):
            return (
                estimator(use_oblique=False, max_depth=job.depth or -1, categories=self.categories)
                .fit(X, y)
                .predict
            )


class Ydf:
    name = "YDF"

    def prepare(self, X):
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.asarray(X))
        text = _text_columns(X)
        return {
            f"x{j}": np.array(column.fillna(""), "S") if j in text else column.to_numpy(np.float32)
            for j, (_, column) in enumerate(frame.items())
        }

    def fit(self, job, X, y):
        is_regression = y.dtype.kind == "f"
        settings = {
            "label": "y",
            "task": ydf.Task.REGRESSION if is_regression else ydf.Task.CLASSIFICATION,
            "max_depth": job.depth + 1 if job.depth else -1,  # it counts the root as depth 1
            "min_examples": 1,
            "max_vocab_count": -1,
            "num_threads": os.cpu_count(),
        }
        if job.n_trees:
            learner = ydf.RandomForestLearner(
                num_trees=job.n_trees,
                num_candidate_attributes=len(X) if is_regression else int(len(X) ** 0.5),
                compute_oob_performances=False,
                **settings,
            )
        else:
            learner = ydf.CartLearner(validation_ratio=0.0, **settings)
        model = learner.train(X | {"y": y}, verbose=0)
        if is_regression:
            return model.predict
        classes = np.array(model.label_classes()).astype(int)
        if len(classes) == 2:
            return lambda rows: classes[(model.predict(rows) > 0.5).astype(int)]
        return lambda rows: classes[model.predict(rows).argmax(axis=1)]


class Biosphere:
    """It knows only squared error, which on 0 and 1 is Gini, and takes neither categories nor gaps."""

    name = "biosphere"

    def prepare(self, X):
        return _without_gaps(_numbers(X, np.float64))

    def fit(self, job, X, y):
        if job.n_trees:
            n_drawn = None if y.dtype.kind == "f" else "sqrt"
            model = biosphere.RandomForest(job.n_trees, job.depth, n_drawn, n_jobs=-1)
        else:
            model = biosphere.DecisionTree(job.depth, None)
        model.fit(X, y.astype(np.float64))
        return _answering(model.predict, y)


class XgboostExact:
    """One round of squared error without shrinkage is a tree, or a forest on samples without replacement."""

    name = "XGBoost exact"

    def prepare(self, X):
        return _numbers(X, np.float32)

    def fit(self, job, X, y):
        settings = {"tree_method": "exact", "eta": 1, "lambda": 0, "max_depth": job.depth or UNREACHED_DEPTH}
        if job.n_trees:
            share = 1 if y.dtype.kind == "f" else X.shape[1] ** -0.5
            settings |= {"num_parallel_tree": job.n_trees, "subsample": 0.632, "colsample_bylevel": share}
        return _answering(xgboost.train(settings, xgboost.DMatrix(X, y), 1).inplace_predict, y)


class IntelBinned:
    """scikit-learn-intelex's forest, which is not exact: it cuts each column only between 256 bins.

    It would hand a table with gaps back to scikit-learn.
    """

    name = "sklearnex (binned)"

    def prepare(self, X):
        return _without_gaps(_numbers(X, np.float32))

    def fit(self, job, X, y):
        forest = getattr(sklearnex.ensemble, f"RandomForest{_task(y)}")
        return forest(n_jobs=-1, **_size(job)).fit(X, y).predict


def exact_peers(job, y):
    """Those that can do the job. For many classes biosphere has no criterion, and XGBoost no single tree."""
    peers = [ScikitLearn()] if job.n_trees else [ScikitLearn(), ObliqueTree()]
    if not (job.n_trees and job.name.startswith("flights")):  # a minute, or 15 times scikit-learn's time
        peers.append(Ydf())
    return [*peers, Biosphere(), XgboostExact()] if y.dtype.kind == "f" or y.max() < 2 else peers


def _answering(predict, y):
    """Turn a regression on 0 and 1 into a classifier."""
    return predict if y.dtype.kind == "f" else lambda rows: predict(rows) > 0.5


def _task(y):
    return "Regressor" if y.dtype.kind == "f" else "Classifier"


def _size(job):
    return {"max_depth": job.depth, "random_state": 0} | (
        {"n_estimators": job.n_trees} if job.n_trees else {}
    )


def _text_columns(X):
    if not isinstance(X, pd.DataFrame):
        return []
    return [j for j, dtype in enumerate(X.dtypes) if not pd.api.types.is_numeric_dtype(dtype)]


def _coded(X):
    text = _text_columns(X)
    columns = (
        column.factorize(use_na_sentinel=False)[0] if j in text else column
        for j, (_, column) in enumerate(X.items())
    )
    return np.column_stack(list(columns)).astype(np.float64)


def _numbers(X, dtype):
    return np.ascontiguousarray(_coded(X) if _text_columns(X) else X, dtype)


def _without_gaps(X):
    """A missing value becomes a number above all the others of its column."""
    return np.where(np.isnan(X), np.nanmax(X, axis=0) + 1, X)
