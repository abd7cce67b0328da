"""Finds out from probes whether a delta is a total or an average, and whether its sides may be swapped."""

import math
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

import numpy as np

from treesmith.compiler.checks.samples import Probes


class Additivity(Enum):
    """How the deltas of a tree's splits add up to the gain of the whole tree."""

    TOTAL = "total"  # as they are
    AVERAGE = "average"  # each multiplied by its node's `compute_weight`
    NONE = "other"  # not at all


class _Outcome(NamedTuple):
    """What the metric gave for one probe."""

    delta: float
    slack: float  # how far rounding may have moved the delta
    size: float  # compute_weight
    is_telling: bool  # the delta is finite, and is more than rounding


def additivity_and_symmetry(batches: Iterable[tuple[np.ndarray, ...]]) -> tuple[Additivity, bool]:
    """Each batch has the deltas, their error bounds and the groups' sizes for one of the `probe_plans`.

    A later batch is read only if the deltas so far were all 0, as a profit's often are.
    """
    for deltas, bounds, sizes in batches:
        with np.errstate(all="ignore"):
            slacks = 8 * bounds + 1e-9 * np.abs(deltas)  # infinite or NaN if the delta is
        columns = deltas, slacks, sizes.ravel(), slacks < np.abs(deltas)
        outcomes = list(map(_Outcome, *(column.tolist() for column in columns)))
        n_rounds = len(outcomes) // len(Probes._fields)
        rounds = [Probes(*outcomes[i::n_rounds]) for i in range(n_rounds)]
        telling = [probes for probes in rounds if probes.a_bc.is_telling and probes.doubled.is_telling]
        if ratios := [probes.doubled.delta / probes.a_bc.delta for probes in telling]:
            break
    # Listing each row twice doubles a total, and leaves an average as it is.
    is_total = 2 * sum(ratio > 1.7 for ratio in ratios) > len(ratios)
    is_scaled = all(abs(ratio / (2 if is_total else 1) - 1) < 0.2 for ratio in ratios)
    if not is_scaled or any(_depends_on_order(probes, is_total) for probes in rounds):
        return Additivity.NONE, _is_symmetric(rounds)
    return Additivity.TOTAL if is_total else Additivity.AVERAGE, _is_symmetric(rounds)


def _depends_on_order(probes: Probes[_Outcome], is_total: bool) -> bool:
    """Whether cutting off A and then B gains more or less than cutting off C and then B."""
    gap = allowed = 0.0
    for sign, outcome in ((1, probes.a_bc), (1, probes.b_c), (-1, probes.ab_c), (-1, probes.a_b)):
        scale = 1.0 if is_total else outcome.size
        gain = outcome.delta * scale
        gap += sign * gain
        allowed += outcome.slack * scale + 1e-6 * abs(gain)
    return allowed < abs(gap) < math.inf


def _is_symmetric(rounds: list[Probes[_Outcome]]) -> bool:
    pairs = [pair for p in rounds for pair in ((p.a_bc, p.swapped), (p.single, p.single_swapped))]
    finite = [(a, b) for a, b in pairs if math.isfinite(a.delta) or math.isfinite(b.delta)]
    is_mirrored = all(abs(a.delta - b.delta) <= a.slack + b.slack for a, b in finite)
    return is_mirrored and any(a.is_telling for a, _ in pairs)
