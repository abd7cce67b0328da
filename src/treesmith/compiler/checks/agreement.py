"""Whether two ways of computing a metric agree, rounding aside."""

from collections.abc import Callable, Iterator

import numpy as np

from treesmith.compiler.ir.graph import Untraceable

NUDGES = (1, -2.3, 3.7, -5.1, 7.3, -0.6, 1.9, -3.1, 4.3, -6.7)
NOTICEABLE = 1e-3  # a relative difference


def agreement(
    found: np.ndarray, expected: np.ndarray, slack: np.ndarray | float, is_delta: bool
) -> np.ndarray:
    """A flag for each row of results. Deltas that are not finite all mean the same: no such cut."""
    with np.errstate(all="ignore"):
        is_close = np.abs(found - expected) <= slack + 1e-8 * np.abs(found)
    is_same = (
        ~np.isfinite(expected) if is_delta else (found == expected) | np.isnan(found) & np.isnan(expected)
    )
    return np.where(np.isfinite(found), is_close, is_same).all(axis=1)


def disagreement(found: np.ndarray, expected: np.ndarray) -> Untraceable:
    return Untraceable(
        f"its formula gave {found.squeeze()} on a trial where Python gave {expected.squeeze()}"
    )


def magnitude(results: np.ndarray) -> np.ndarray:
    """The largest finite size in each column."""
    return np.abs(np.where(np.isfinite(results), results, 0)).max(axis=0)


def nudged_copies(data: np.ndarray) -> Iterator[np.ndarray]:
    """The data with other last digits. Labels and other exact values stay, so exact data has no copies."""
    is_rounded = data != np.rint(data * 1024) / 1024 if data.dtype.kind == "f" else False
    for nudge in NUDGES if np.any(is_rounded) else ():
        yield data * (1 + is_rounded * nudge * 2.0**-46)


def wobble(compute: Callable[[np.ndarray], np.ndarray], data: np.ndarray, result: np.ndarray) -> np.ndarray:
    """How far nudges to the data's last digits move a result, which is how much is an accident."""
    moves = [np.zeros_like(result)]
    for nudged in nudged_copies(data):
        try:
            other = compute(nudged)
        except Exception:  # it raised nothing before the nudge
            return np.full_like(result, np.inf)
        is_same = (other == result) | np.isnan(other) & np.isnan(result)
        with np.errstate(all="ignore"):
            moves.append(np.where(is_same, 0, np.nan_to_num(np.abs(other - result), nan=np.inf)))
    return np.max(moves, axis=0)
