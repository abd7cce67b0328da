"""What a tree optimises."""

from treesmith.metrics.base import MetricBase
from treesmith.metrics.flags import Capture, FBeta, FlagMetric
from treesmith.metrics.impurity import (
    Entropy,
    Gini,
    MeanSquaredError,
    MisclassificationError,
    WeightedEntropy,
    WeightedGini,
)
from treesmith.metrics.payoff import Cost, PayoffMetric, Profit
from treesmith.metrics.policy import Policy
from treesmith.metrics.ready.deviances import Poisson, Tweedie
from treesmith.metrics.ready.quantiles import AbsoluteError, Quantile
from treesmith.metrics.ready.separation import ChiSquare, InformationValue, KolmogorovSmirnov
from treesmith.metrics.ready.sharpe import Sharpe
from treesmith.metrics.ready.survival import LogRank
from treesmith.metrics.uplift import Uplift

__all__ = [
    "AbsoluteError",
    "Capture",
    "ChiSquare",
    "Cost",
    "Entropy",
    "FBeta",
    "FlagMetric",
    "Gini",
    "InformationValue",
    "KolmogorovSmirnov",
    "LogRank",
    "MeanSquaredError",
    "MetricBase",
    "MisclassificationError",
    "PayoffMetric",
    "Poisson",
    "Policy",
    "Profit",
    "Quantile",
    "Sharpe",
    "Tweedie",
    "Uplift",
    "WeightedEntropy",
    "WeightedGini",
]
