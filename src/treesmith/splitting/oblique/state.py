"""The memory in which a direction is fitted."""

import numpy as np

from treesmith.runtime.sorting import RADIX_ROOM
from treesmith.runtime.structs import Bits, Floats, FloatTable, Ints, Struct
from treesmith.splitting.columns.oblique_features import ObliqueFeatures

N_BINS = 64  # in which a pair's sample is summed along each angle


class ObliqueScratch(Struct):
    """One thread's memory for fitting a direction. The *pool* is the columns under consideration."""

    oblique: ObliqueFeatures
    sample: Ints  # rows
    preferences: Floats  # of the sample: how much each would rather be left
    is_left: Floats  # 1 for a row that the best cut so far sends left
    stakes: Floats  # the size of each preference
    sides: Floats  # 1 for a row that prefers the right, -1 for the left
    margins: Floats
    curvature: Floats
    residuals: Floats
    pool: Ints
    merits: FloatTable  # sums for screening each column
    samples: FloatTable  # (pool, sample), standardised
    weighted: Floats
    means: Floats
    spreads: Floats
    gram: FloatTable
    rhs: Floats  # the right-hand side of the normal equations, and then their solution
    coefficients: Floats
    pair_gains: FloatTable  # below the diagonal: what each pair of the pool explains
    bins: Ints  # of the sample
    bin_sums: Floats
    terms: Ints  # the result: columns of `oblique`, ascending
    weights: Floats  # in the user's units
    offset: Floats  # one number: roughly where along the direction the boundary lies
    strength: Floats  # one number: the chi-squared of its fit to the sample
    keys: Bits  # for sorting a node's rows along it


def new_oblique_scratch(oblique: ObliqueFeatures) -> ObliqueScratch:
    n_rows, size = oblique.effort.max_rows, oblique.pool_size + 1  # with the intercept
    by_row = ("preferences", "is_left", "stakes", "sides", "margins", "curvature", "residuals", "weighted")
    by_column = ("means", "spreads", "rhs", "coefficients", "weights", "offset", "strength")
    return ObliqueScratch(
        oblique=oblique,
        sample=np.zeros(n_rows, np.int32),
        pool=np.arange(len(oblique.features), dtype=np.int32),
        merits=np.zeros((3, len(oblique.features))),
        samples=np.zeros((size, n_rows + 8)),
        gram=np.zeros((size, size)),
        pair_gains=np.zeros((size, size)),
        bins=np.zeros(n_rows, np.int32),
        bin_sums=np.zeros(N_BINS),
        terms=np.zeros(size, np.int32),
        keys=np.empty(2 * len(oblique.values) + RADIX_ROOM, np.uint64),
        **{name: np.zeros(n_rows) for name in by_row},
        **{name: np.zeros(size) for name in by_column},
    )
