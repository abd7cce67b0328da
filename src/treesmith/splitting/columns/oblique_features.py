"""The columns that oblique splits may combine, measured once for a fit."""

from typing import NamedTuple

import numpy as np

from treesmith.data.schema import Schema
from treesmith.runtime.structs import Floats, FloatTable, Ints, Struct
from treesmith.splitting.settings import GrowthSettings

MAX_TERMS = 64
SCALE_ROWS = 2000


class Effort(NamedTuple):
    """How hard to search for a direction."""

    n_rounds: int  # of fitting a direction to the rows' preferences at the best cut so far
    n_pair_rounds: int  # of then trying angles through pairs of columns
    n_newton_steps: int
    max_rows: int  # that a direction is fitted to; its cut is then found on all
    min_rows: int  # in a node that is worth the search


THOROUGH = Effort(n_rounds=3, n_pair_rounds=2, n_newton_steps=4, max_rows=1024, min_rows=6)
CHEAP = Effort(n_rounds=1, n_pair_rounds=0, n_newton_steps=0, max_rows=128, min_rows=20)


class ObliqueFeatures(Struct):
    """The columns that an oblique split may combine: numbers that are not constrained to be monotone."""

    values: FloatTable  # (rows, these columns)
    features: Ints  # their indices in the table
    centres: Floats  # robust ones, so that neither units nor outliers matter
    scales: Floats  # the inverse of a spread
    max_terms: int
    pool_size: int  # how many columns are weighed against each other at a time
    effort: Effort
    term_penalty: float  # the chi-squared that a term must earn; noise does so at one node in twenty


def oblique_features_of(X: np.ndarray, schema: Schema, settings: GrowthSettings) -> ObliqueFeatures | None:
    max_terms, max_features = settings.oblique_features, settings.max_features
    is_number = np.array([column.kind == "number" for column in schema.columns])
    features = np.flatnonzero(is_number & (settings.monotone == 0))
    if min(len(features), max_terms) < 2:
        return None
    values = np.ascontiguousarray(X if len(features) == X.shape[1] else X[:, features], np.float64)
    max_terms = min(max_terms, len(features), MAX_TERMS)
    centres, spreads = _centres_and_spreads(values)
    pool_size = max(max_terms, 24) if max_features == X.shape[1] else max(2 * max_features, 4)
    return ObliqueFeatures(
        values=values,
        features=features.astype(np.int32),
        centres=centres,
        scales=1 / spreads,
        max_terms=min(max_terms, pool_size),
        pool_size=min(pool_size, len(features), MAX_TERMS),
        effort=CHEAP if settings.in_forest else THOROUGH,
        term_penalty=0.0 if settings.in_forest else 2 * np.log(5 * len(features)),
    )


def _centres_and_spreads(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median, and how far from it nine in ten of the other values lie, in a sample of the rows."""
    sample = values[:: len(values) // SCALE_ROWS + 1].T
    centres = _quantile(sample, 0.5)
    distances = abs(sample - centres[:, None])
    spreads = _quantile(np.where(distances > 0, distances, np.nan), 0.9)
    for j in np.flatnonzero(spreads == 0):  # constant in the sample, though perhaps not in the table
        spreads[j] = np.fmax.reduce(abs(values[:, j] - centres[j]), initial=0) or 1
    return centres, spreads


def _quantile(table: np.ndarray, share: float) -> np.ndarray:
    """Of each row, ignoring NaN; 0 if there is nothing else."""
    places = (np.count_nonzero(table == table, axis=1) * share).astype(int)
    return np.nan_to_num(np.sort(table, axis=1)[np.arange(len(table)), places])
