"""Stand-ins for `scipy.stats`."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from treesmith.compiler.libraries.registry import stand_in


@stand_in("scipy.stats.sem")
def standard_error(a: np.ndarray, axis: int | None = 0, ddof: int = 1) -> np.ndarray:
    n = np.size(a) if axis is None else np.shape(a)[axis]
    return np.where(n > 1, np.std(a, axis, ddof=ddof) / np.sqrt(n), np.nan)


@stand_in("scipy.stats.norm.sf")
def normal_tail(x: np.ndarray, loc: ArrayLike = 0, scale: ArrayLike = 1) -> np.ndarray:
    return special.ndtr(np.subtract(loc, x) / scale)
