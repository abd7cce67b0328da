"""Simulated loans, and a profit class in the style of a user's own."""

import numpy as np
import pandas as pd

from treesmith.metrics import Cost, MetricBase

LOAN_COST = Cost(fp="margin", fn="loss")


def loans(n_rows=2000, seed=0):
    """Features with a category and missing values, defaults, and each loan's stakes."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)).round(2), columns=["debt", "income", "age", "noise"])
    X["region"] = rng.choice(list("abcde"), n_rows)
    risk = 1.2 * X.debt - X.income + np.sin(3 * X.age) + 1.5 * X.region.isin(["a", "d"]) - 2.5
    y = (rng.random(n_rows) < 1 / (1 + np.exp(-risk))).to_numpy().astype(int)
    X.loc[rng.random(n_rows) < 0.1, "income"] = np.nan
    amount = rng.lognormal(0, 0.7, n_rows)
    return X, y, pd.DataFrame({"margin": amount, "loss": 4 * amount})


def cost_of(answers, y, stakes):
    return np.mean(np.where(answers == y, 0, np.where(y == 1, stakes["loss"], stakes["margin"])))


def gains(y, stakes):
    """What refusing each loan earns over granting it."""
    return np.where(y == 1, stakes["loss"], -stakes["margin"])


class OwnProfit(MetricBase):
    @staticmethod
    def compute_metric(metric_data):
        return max(np.sum(metric_data[:, 0]), 0)

    @staticmethod
    def compute_delta(split, metric_data):
        return (
            OwnProfit.compute_metric(metric_data[split])
            + OwnProfit.compute_metric(metric_data[np.invert(split)])
            - OwnProfit.compute_metric(metric_data)
        )

    @staticmethod
    def compute_prediction(metric_data):
        return np.array([0, np.mean(metric_data[:, 0])])
