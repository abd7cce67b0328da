"""What a tree optimises."""

from treesmith.metrics.base import MetricBase
from treesmith.metrics.impurity import (
    Entropy,
    Gini,
    MeanSquaredError,
    MisclassificationError,
    WeightedEntropy,
    WeightedGini,
)

__all__ = [
    "Entropy",
    "Gini",
    "MeanSquaredError",
    "MetricBase",
    "MisclassificationError",
    "WeightedEntropy",
    "WeightedGini",
]
