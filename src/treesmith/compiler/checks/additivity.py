"""Whether a delta is a total or an average, and whether its sides may be swapped, from probes."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

import numpy as np

from treesmith.runtime.jit import kernel


class Additivity(Enum):
    """How the deltas of a tree's splits add up to the gain of the whole tree."""

    TOTAL = "total"  # as they are
    AVERAGE = "average"  # each multiplied by its node's `compute_weight`
    NONE = "other"  # not at all


class Nature(NamedTuple):
    kind: str
    symmetric: bool
    is_certain: bool  # not if every delta was 0, as a profit's often is


def first_certain(natures: Iterable[Nature]) -> Nature:
    for nature in natures:
        if nature.is_certain:
            break
    return nature


def nature_of(deltas: np.ndarray, bounds: np.ndarray, sizes: np.ndarray) -> Nature:
    """From the results of one of the `probe_patterns`."""
    results = np.array([deltas, bounds, sizes.ravel()]).reshape(3, 8, -1)
    n_ratios, n_doubling, symmetric = _scaling_and_symmetry(results)
    is_total = 2 * n_doubling > n_ratios
    kind = "other" if not _adds_up(results, is_total) else "total" if is_total else "average"
    return Nature(kind, symmetric, n_ratios > 0)


@kernel
def _slack(results: np.ndarray, trial: int, i: int) -> float:
    return 8 * results[1, trial, i] + 1e-9 * abs(results[0, trial, i])


@kernel
def _is_telling(results: np.ndarray, trial: int, i: int) -> bool:
    return _slack(results, trial, i) < abs(results[0, trial, i]) < np.inf


@kernel
def _scaling_and_symmetry(results: np.ndarray) -> tuple[int, int, bool]:
    """How many rounds show what doubling the rows does, how many double the delta, and the symmetry."""
    deltas, n_ratios, n_doubling, is_mirrored, is_shown = results[0], 0, 0, True, False
    for i in range(deltas.shape[1]):
        if _is_telling(results, 0, i) and _is_telling(results, 4, i):
            n_ratios, n_doubling = n_ratios + 1, n_doubling + (deltas[4, i] / deltas[0, i] > 1.7)
        for a, b in ((0, 7), (5, 6)):
            if np.isfinite(deltas[a, i]) or np.isfinite(deltas[b, i]):
                is_mirrored &= abs(deltas[a, i] - deltas[b, i]) <= _slack(results, a, i) + _slack(
                    results, b, i
                )
            is_shown |= _is_telling(results, a, i)
    return n_ratios, n_doubling, is_mirrored and is_shown


@kernel
def _adds_up(results: np.ndarray, is_total: bool) -> bool:
    """Whether both ways to cut a round into A, B and C gain the same, and doubling scales as it should."""
    deltas = results[0]
    for i in range(deltas.shape[1]):
        gap = allowed = 0.0
        for trial in range(4):
            scale = 1.0 if is_total else results[2, trial, i]
            total = deltas[trial, i] * scale
            gap += total if trial < 2 else -total
            allowed += _slack(results, trial, i) * scale + 1e-6 * abs(total)
        is_scaled = abs(deltas[4, i] / deltas[0, i] / (1 + is_total) - 1) < 0.2
        if allowed < abs(gap) < np.inf or (
            _is_telling(results, 0, i) and _is_telling(results, 4, i) and not is_scaled
        ):
            return False
    return True
