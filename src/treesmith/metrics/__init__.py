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
from treesmith.metrics.uplift import Uplift

__all__ = [
    "Capture",
    "Cost",
    "Entropy",
    "FBeta",
    "FlagMetric",
    "Gini",
    "MeanSquaredError",
    "MetricBase",
    "MisclassificationError",
    "PayoffMetric",
    "Policy",
    "Profit",
    "Uplift",
    "WeightedEntropy",
    "WeightedGini",
]
