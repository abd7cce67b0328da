"""Whether two ways of computing a metric agree, rounding aside."""

from collections.abc import Callable, Iterator

import numpy as np

from treesmith.compiler.ir.graph import Untraceable

NUDGES = (1, -2.3, 3.7, -5.1, 7.3, -0.6, 1.9, -3.1, 4.3, -6.7)
NOTICEABLE = 1e-3  # a relative difference


def agreement(found: np.ndarray, expected: np.ndarray, slack: np.ndarray, is_delta: bool) -> np.ndarray:
    """A flag for each row of results. Deltas that are not finite all mean the same: no such cut."""
    with np.errstate(all="ignore"):
        is_close = np.abs(found - expected) <= slack + 1e-8 * np.abs(found)
    is_same = ~np.isfinite(expected) if is_delta else _is_same(found, expected)
    return np.logical_and.reduce(np.where(np.isfinite(found), is_close, is_same), axis=1)


def disagreement(found: np.ndarray, expected: np.ndarray, advice: str = "") -> Untraceable:
    found, expected = found.squeeze(), expected.squeeze()
    return Untraceable(f"its formula gave {found} on sample rows where Python gave {expected}{advice}")


def magnitude(results: np.ndarray) -> np.ndarray:
    """The largest finite size in each column."""
    return np.abs(np.where(np.isfinite(results), results, 0)).max(axis=0)


def nudged_copies(data: np.ndarray) -> Iterator[np.ndarray]:
    """The data with other last digits. Labels and other exact values stay, so exact data has no copies."""
    is_rounded = data != np.rint(data * 1024) / 1024 if data.dtype.kind == "f" else False
    for nudge in NUDGES if np.any(is_rounded) else ():
        yield data * (1 + is_rounded * nudge * 2.0**-46)


def sensitivity(compute: Callable[..., np.ndarray], data: np.ndarray, result: np.ndarray) -> np.ndarray:
    """How far nudges to the data's last digits move a result, which is the part due to rounding."""
    most = np.zeros_like(result)
    for nudged in nudged_copies(data):
        try:
            other = compute(nudged)
        except Exception:  # it raised nothing before the nudge, so rounding decides everything
            return np.full_like(result, np.inf)
        with np.errstate(all="ignore"):
            move = np.nan_to_num(np.abs(other - result), nan=np.inf)
        most = np.maximum(most, np.where(_is_same(other, result), 0, move))
    return most


def _is_same(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a == b) | np.isnan(a) & np.isnan(b)
