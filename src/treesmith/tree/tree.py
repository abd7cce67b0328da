"""One tree as flat arrays."""

from dataclasses import dataclass, replace

import numpy as np

from treesmith.runtime.lazy import cached_property

# The kinds of node. splits.py has a record for each kind of split, which says how it routes a row.
LEAF, AXIS, CATEGORY, OBLIQUE = 0, 1, 2, 3

# The threshold of a "missing or not" split: every value goes left, and missing ones right.
ALL_VALUES = float(np.finfo(np.float64).max)

NODE_NUMBERS = ("n_rows", "weight", "metric", "delta", "gain")  # the statistics that are one number a node


@dataclass(frozen=True, eq=False)
class Structure:
    """The arrays that route rows, with one entry per node, never changed once built.

    Node 0 is the root. A split's children are `left[i]` and `left[i] + 1`, and come after it. The `terms` of
    a CATEGORY split are the codes that go left, and those of an OBLIQUE split are the features in its sum.
    """

    kind: np.ndarray  # uint8
    left: np.ndarray  # int32; -1 at a leaf
    feature: np.ndarray  # int32; -1 at a leaf and at an OBLIQUE split
    threshold: np.ndarray  # float64; finite, and 0 where unused
    missing_left: np.ndarray  # bool: whether a row goes left if its value is NaN; never at an OBLIQUE split
    term_start: np.ndarray  # int64, one longer: node i owns terms[term_start[i] : term_start[i + 1]]
    terms: np.ndarray  # int32
    term_weights: np.ndarray  # float64, as long as terms; 0 for categories

    @property
    def n_nodes(self) -> int:
        return len(self.kind)

    @property
    def n_leaves(self) -> int:
        return (self.n_nodes + 1) // 2

    @property
    def routing(self) -> dict[str, np.ndarray]:
        """The arrays above, by name."""
        return {name: getattr(self, name) for name in Structure.__dataclass_fields__}

    @property
    def n_terms(self) -> np.ndarray:
        return self.term_start[1:] - self.term_start[:-1]

    @property
    def term_owners(self) -> np.ndarray:
        """The node that each of `terms` belongs to."""
        return np.repeat(np.arange(self.n_nodes), self.n_terms)

    def terms_of(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """The categories that go left, or an oblique split's features, with their weights."""
        span = slice(self.term_start[node], self.term_start[node + 1])
        return self.terms[span], self.term_weights[span]


@dataclass(frozen=True, eq=False, kw_only=True)
class Tree(Structure):
    """A structure with each node's statistics and prediction. What is not known is NaN.

    A regressor's node predicts its `scores`, and a classifier's its `decision`. That indexes the schema's
    `answers`, as a classifier's scores do; `shares` are by class, whatever the answers are.
    """

    n_rows: np.ndarray  # float64: training rows of positive weight
    weight: np.ndarray  # float64: their total weight
    metric: np.ndarray  # float64: compute_metric
    delta: np.ndarray  # float64: compute_delta of the node's split; 0 at a leaf
    gain: np.ndarray  # float64: the delta as a total, which adds up over the tree
    shares: np.ndarray  # float64 (nodes, classes): probabilities; for regression (nodes, targets): means of y
    scores: np.ndarray  # float64 (nodes, scores): compute_prediction, or what an edit left or set
    has_own_scores: bool  # if not, `scores` equals `shares`
    is_fixed: np.ndarray  # bool: the user set this leaf's prediction, so data must not change it
    decision_override: np.ndarray | None = None  # int32: the answer that a budget or the user chose; else -1
    errors: np.ndarray | None = None  # like scores: their standard errors, if the metric gives them
    unclipped_shares: np.ndarray | None = None  # like shares: the rows' own, if clipped or calibrated

    def __post_init__(self) -> None:
        needs_comparing = not self.has_own_scores and self.scores is not self.shares
        if needs_comparing and not np.array_equal(self.scores, self.shares, equal_nan=True):
            raise ValueError("The scores differ from the shares, so has_own_scores must be True.")

    @classmethod
    def of(cls, structure: Structure, **arrays: np.ndarray) -> "Tree":
        """The inverse of `statistics`. Without `scores`, the tree predicts by its `shares`."""
        has_own_scores = "scores" in arrays
        arrays = {"scores": arrays["shares"], "is_fixed": np.zeros(structure.n_nodes, bool), **arrays}
        if "decision_override" in arrays and (arrays["decision_override"] == -1).all():
            del arrays["decision_override"]
        return cls(**structure.routing, **arrays, has_own_scores=has_own_scores)

    @property
    def statistics(self) -> dict[str, np.ndarray]:
        """The arrays that the tree holds beside its structure, by name."""
        names = [*NODE_NUMBERS, "shares", "is_fixed", "decision_override", "errors", "unclipped_shares"]
        if self.has_own_scores:
            names.append("scores")
        return {name: array for name in names if (array := getattr(self, name)) is not None}

    def array(self, name: str) -> np.ndarray:
        """The array of this name or, for one that is None, an array that means the same."""
        if (array := getattr(self, name)) is not None:
            return array
        if name == "decision_override":
            return np.full(self.n_nodes, -1, np.int32)
        return self.shares if name == "unclipped_shares" else np.full_like(self.scores, np.nan)

    @property
    def observed_shares(self) -> np.ndarray:
        """The share of each class among a node's own rows, which times the node's weight is a count."""
        return self.array("unclipped_shares")

    @cached_property
    def decision(self) -> np.ndarray:
        """Each node's answer: that of the largest score, the first if tied, unless overridden."""
        best, override = self.scores.argmax(axis=1), self.decision_override
        return best if override is None else np.where(override >= 0, override, best)

    def with_decision(self, decision: np.ndarray) -> "Tree":
        """Make the nodes give these answers, whatever their scores. With -1, a node follows its scores."""
        override = np.where(decision == self.scores.argmax(axis=1), -1, decision).astype(np.int32)
        return replace(self, decision_override=override if override.max() >= 0 else None)

    def with_shares(self, shares: np.ndarray) -> "Tree":
        """Replace the shares, and with them any scores that are not the tree's own."""
        return replace(self, shares=shares, scores=self.scores if self.has_own_scores else shares)

    def with_scores(self, scores: np.ndarray) -> "Tree":
        """Replace the scores. They are the tree's own unless they equal the shares."""
        has_own_scores = not np.array_equal(scores, self.shares, equal_nan=True)
        return replace(self, scores=scores if has_own_scores else self.shares, has_own_scores=has_own_scores)
