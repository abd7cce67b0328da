"""A fitted tree or forest as plain data."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from treesmith.data.schema import Schema
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import Tree


@dataclass(frozen=True, eq=False)
class Model:
    """All that prediction, pictures and exports need. The metric's code is no part of it.

    A forest adds its trees' leaf values in order, starting from 0, and divides by their number. A classifier
    answers with the class of the largest score, the first if tied; a regressor with the scores themselves.
    """

    schema: Schema
    trees: tuple[Tree, ...]
    is_forest: bool = False
    metric_name: str = "metric"
    score_names: tuple[str, ...] = ()  # of a regressor with several scores, such as one per treatment
    # JSON values that only the estimators interpret: their parameters, and a ready metric's settings
    settings: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.trees)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "predictor"}

    @property
    def answers_by_metric(self) -> bool:
        """Whether the scores are the metric's own, and not just class shares or the mean of y."""
        return any(tree.scores is not tree.shares for tree in self.trees)
