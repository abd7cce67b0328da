"""Stand-ins for NumPy's shorthands that join arrays."""

from typing import Any

import numpy as np

from treesmith.compiler.libraries.registry import stand_in


@stand_in("numpy.c_.__getitem__")
def side_by_side(key: Any) -> np.ndarray:
    return np.column_stack(key if isinstance(key, tuple) else [key])


@stand_in("numpy.r_.__getitem__")
def end_to_end(key: Any) -> np.ndarray:
    return np.concatenate([x if np.ndim(x) else [x] for x in (key if isinstance(key, tuple) else [key])])


@stand_in("numpy.hstack")
def horizontal_stack(tup: Any) -> np.ndarray:
    return np.concatenate(tup, 1) if np.ndim(tup[0]) > 1 else end_to_end(tuple(tup))
