"""What is asked of one tree's growth."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from treesmith.runtime.threads import ThreadPool

NO_LIMIT = 2**31 - 1


@dataclass(frozen=True, eq=False)
class GrowthSettings:
    """The limits on one tree, and what the tree is for."""

    max_features: int
    monotone: np.ndarray  # int64: -1, 0 or 1 for each feature
    max_depth: int = NO_LIMIT
    max_leaves: int = NO_LIMIT
    min_rows_to_split: int = 2
    min_leaf_rows: int = 1
    min_leaf_share: float = 0.0  # of the total weight
    min_gain: float = 0.0  # per unit of the root's size
    requires_gain: bool = False  # no split that gains nothing is taken in the hope of gains below it
    oblique_features: int = 0  # the most that a split may combine; below 2, splits are not oblique
    needs_evidence: bool = False  # an impurity's oblique tree must clearly beat plainer ones
    is_draft: bool = False  # thresholds are left at the exact middle of their gaps, and weights unrounded
    in_forest: bool = False  # a forest gains more from quick and varied directions than from the best
    is_subtree: bool = False  # it continues another tree's leaf, so being unable to split is unremarkable


def present_rows(n_rows: int, weights: np.ndarray | None) -> np.ndarray:
    """The rows of positive weight. No others take part in a tree."""
    return np.arange(n_rows) if weights is None else np.flatnonzero(weights > 0)


class TreeJob(NamedTuple):
    """One tree to grow, on the rows of positive weight. Every step of its search is given this."""

    settings: GrowthSettings
    weights: np.ndarray | None
    seed: int
    threads: ThreadPool

    def with_settings(self, **changes: Any) -> "TreeJob":
        return self._replace(settings=replace(self.settings, **changes))
