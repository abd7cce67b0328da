"""What the search for a direction works on."""

from dataclasses import dataclass

import numpy as np

from treesmith.data.schema import Schema
from treesmith.runtime.structs import Bits, Bundle, Floats, FloatTable, Ints
from treesmith.splitting.columns.node_sorting import RADIX_ROOM
from treesmith.splitting.settings import GrowthSettings

MAX_TERMS = 64
SCALE_ROWS = 2000


@dataclass(frozen=True)
class Effort:
    n_rounds: int  # of fitting a direction to the rows' preferences at the best cut so far
    n_newton_steps: int
    most_rows: int  # that a direction is fitted to; its cut is then found on all
    fewest_rows: int  # in a node that is worth the search
    strictness: float  # scales what a term must earn


THOROUGH = Effort(n_rounds=3, n_newton_steps=4, most_rows=1024, fewest_rows=6, strictness=1.0)
CHEAP = Effort(n_rounds=1, n_newton_steps=0, most_rows=128, fewest_rows=20, strictness=0.0)


class Slants(Bundle):
    """The columns that an oblique split may combine: numbers that are not constrained to be monotone."""

    values: FloatTable  # (rows, these columns)
    features: Ints  # their indices in the table
    centres: Floats  # robust ones, so that neither units nor outliers matter
    scales: Floats  # the inverse of a spread
    most_terms: int
    pool_size: int  # how many columns are weighed against each other at a time
    n_rounds: int
    n_newton_steps: int
    most_rows: int
    fewest_rows: int
    term_price: float  # in units of chi-squared


class Direction(Bundle):
    """One thread's memory for fitting a direction. The *pool* is the columns under consideration."""

    slants: Slants
    sample: Ints  # rows
    pulls: Floats  # of the sample: how much each would rather be left
    stakes: Floats
    sides: Floats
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
    slope: Floats
    coefficients: Floats
    terms: Ints  # the result: columns of `slants`, ascending
    weights: Floats  # in the user's units
    offset: Floats  # one number: roughly where along the direction the boundary lies
    strength: Floats  # one number: the chi-squared of its fit to the sample
    keys: Bits  # for sorting a node's rows along it


def new_slants(X: np.ndarray, schema: Schema, settings: GrowthSettings) -> Slants | None:
    most_terms, max_features = settings.oblique_features, settings.max_features
    effort = CHEAP if settings.in_forest else THOROUGH
    features = np.flatnonzero(
        [column.kind == "number" for column in schema.columns] & (settings.monotone == 0)
    )
    if min(len(features), most_terms) < 2:
        return None
    values = np.ascontiguousarray(X if len(features) == X.shape[1] else X[:, features], np.float64)
    most_terms = min(most_terms, len(features), MAX_TERMS)
    centres, spreads = _centres_and_spreads(values)
    pool_size = max(most_terms, 24) if max_features == X.shape[1] else max(2 * max_features, 4)
    return Slants(
        values=values,
        features=features.astype(np.int32),
        centres=centres,
        scales=1 / spreads,
        most_terms=min(most_terms, pool_size),
        pool_size=min(pool_size, len(features), MAX_TERMS),
        n_rounds=effort.n_rounds,
        n_newton_steps=effort.n_newton_steps,
        most_rows=effort.most_rows,
        fewest_rows=effort.fewest_rows,
        term_price=effort.strictness * 2 * np.log(5 * len(features)),  # noise passes at one node in twenty
    )


def new_direction(slants: Slants) -> Direction:
    n_rows, size = slants.most_rows, slants.pool_size + 1  # with the intercept
    by_row = ("pulls", "stakes", "sides", "margins", "curvature", "residuals", "weighted")
    by_column = ("means", "spreads", "slope", "coefficients", "weights", "offset", "strength")
    return Direction(
        slants=slants,
        sample=np.zeros(n_rows, np.int32),
        pool=np.arange(len(slants.features), dtype=np.int32),
        merits=np.zeros((3, len(slants.features))),
        samples=np.zeros((size, n_rows + 8)),
        gram=np.zeros((size, size)),
        terms=np.zeros(size, np.int32),
        keys=np.empty(2 * len(slants.values) + RADIX_ROOM, np.uint64),
        **{name: np.zeros(n_rows) for name in by_row},
        **{name: np.zeros(size) for name in by_column},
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
