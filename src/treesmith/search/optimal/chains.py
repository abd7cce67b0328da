"""Every cut of a node, as lists of its rows.

A *chain* lists rows in groups of equal value. In an ordered chain, the rows up to the end of any group are
one side of a cut. A column has a chain from each end towards its median, whose own group neither needs, so a
column that is mostly one value is short. If it has missing values, two more chains begin with those. In a
chain of categories, any set of the groups is one side of a cut.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from treesmith.data.schema import MAX_EXHAUSTIVE_CATEGORIES
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import uint32, uint64
from treesmith.runtime.structs import Longs, Words
from treesmith.runtime.threads import ThreadPool
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.splitting.columns.sparse import BIN_SHIFT
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT, PRESORTED

# The kinds of chain. The first chain of a node is `ALL_ROWS`, and has no cuts.
ALL_ROWS, ORDERED, FEW_LEVELS, MANY_LEVELS = 0, 1, 2, 3

MIN_SHARED_ROWS = 50_000  # with fewer, threads would mostly wait for the interpreter
KEPT = 2  # flags the place of a row that goes into the smaller node


class Chain(NamedTuple):
    """Its entries are as in `splitting/records.py`: rows, flagged where a group begins."""

    kind: int
    feature: int
    entries: np.ndarray


class Chains(NamedTuple):
    """The chains of one node, end to end. Its rows are numbered from 0."""

    kinds: np.ndarray
    features: np.ndarray
    starts: np.ndarray
    entries: np.ndarray

    @classmethod
    def of(cls, chains: Sequence[Chain]) -> "Chains":
        kinds, features, entries = zip(*chains, strict=True)
        starts = np.cumsum([0, *map(len, entries)])
        return cls(np.array(kinds, np.uint8), np.array(features), starts, np.concatenate(entries))

    @property
    def n_rows(self) -> int:
        return int(self.starts[1])

    def take(self, is_kept: np.ndarray) -> "Chains":
        """The chains of the marked rows."""
        places = (np.cumsum(is_kept, dtype=np.uint32) - is_kept) << ENTRY_SHIFT | is_kept * np.uint32(KEPT)
        starts, entries = np.empty_like(self.starts), np.empty(len(self.entries) + 1, np.uint32)
        keep_entries(self.starts, self.entries, places, starts, entries)
        return self._replace(starts=starts, entries=entries[: starts[-1]])

    def groups(self, chain: int) -> tuple[np.ndarray, np.ndarray]:
        """A chain's rows, and the number of each one's group."""
        entries = self.entries[self.starts[chain] : self.starts[chain + 1]]
        return (entries >> ENTRY_SHIFT).astype(np.intp), np.cumsum(entries & CUT_BEFORE, dtype=np.intp) - 1


def table_chains(table: RankedTable, threads: ThreadPool) -> list[Chain]:
    """The chains of all the rows."""
    if len(table.X) * table.density < MIN_SHARED_ROWS:
        threads = threads.alone()
    by_feature = threads.map(lambda feature, _: _column_chains(table, feature), range(table.X.shape[1]))
    all_rows = Chain(ALL_ROWS, -1, np.arange(len(table.X), dtype=np.uint32) << ENTRY_SHIFT)
    return [all_rows, *(chain for chains in by_feature for chain in chains)]


def level_orders(table: RankedTable, chains: Sequence[Chain], keys: np.ndarray) -> list[Chain]:
    """A column of many levels has too many sets, so it is cut in the order of its levels' mean keys."""
    orders = []
    for feature in (chain.feature for chain in chains if chain.kind == MANY_LEVELS):
        codes = table.category_codes(feature)
        for key in keys:
            means = np.bincount(codes, key) / np.maximum(np.bincount(codes), 1)
            orders += _chains_in_order(
                feature, means.argsort(kind="stable").argsort().astype(codes.dtype)[codes]
            )
    return orders


def _chains_in_order(feature: int, keys: np.ndarray) -> list[Chain]:
    """The chains that cut the rows by these keys, none of which is missing."""
    return list(_ordered_chains(feature, _sorted_entries(keys), 0))


def _column_chains(table: RankedTable, feature: int) -> list[Chain]:
    column, columns, n_rows = table.schema.columns[feature], table.columns, len(table.X)
    if column.kind == "category" and not column.is_ordered:
        codes = table.category_codes(feature)
        counts = np.bincount(codes, minlength=len(column.categories) + 1)
        if np.count_nonzero(counts) <= 2:
            return _chains_in_order(feature, codes)
        kind = MANY_LEVELS if np.count_nonzero(counts[:-1]) > MAX_EXHAUSTIVE_CATEGORIES else FEW_LEVELS
        return [Chain(kind, feature, _sorted_entries(codes))]
    if table.is_sparse:
        return _sparse_chains(table, feature)
    if columns.layouts[feature] == PRESORTED:
        entries = columns.ranks[feature, :n_rows]
    else:
        bins, n_bins = table.bins(feature), columns.n_bins[feature]
        if n_bins == 3 and bins.max() == 1:  # two values, and none in the bin for missing ones
            return [_chain_of_rarer(feature, bins == 1)]
        entries = _sorted_entries(bins.astype(np.min_scalar_type(n_bins - 1), copy=False))
    values = table.X[:, feature]
    n_missing = int(np.isnan(values).sum()) if np.isnan(values[entries[-1] >> ENTRY_SHIFT]) else 0
    return list(_ordered_chains(feature, entries, n_missing))


def _chain_of_rarer(feature: int, is_high: np.ndarray) -> Chain:
    """A column of two values needs no sort: its one chain is the rows that have the rarer."""
    rarer = np.flatnonzero(is_high if 2 * np.count_nonzero(is_high) < len(is_high) else ~is_high)
    entries = rarer.astype(np.uint32) << ENTRY_SHIFT
    entries[0] |= CUT_BEFORE
    return Chain(ORDERED, feature, entries)


def _sparse_chains(table: RankedTable, feature: int) -> list[Chain]:
    """No chain lists the median's group. So if that is the zeros, as is usual, one entry stands for them."""
    stored, n_rows = table.columns.stored, len(table.X)
    words = stored.words[stored.column_starts[feature] : stored.column_starts[feature + 1]]
    if not len(words):
        return []
    bins, rows = words >> BIN_SHIFT, words.astype(np.uint32)
    are_positive = not (stored.zero_bins[feature] or table.columns.has_gaps[feature])
    if are_positive and 2 * len(words) < n_rows:  # a shortcut for the commonest kind of column
        return [Chain(ORDERED, feature, _entries(rows[::-1], bins[::-1]))]
    n_negative, n_present = bins.searchsorted([stored.zero_bins[feature], table.columns.n_bins[feature] - 1])
    n_zeros, n_missing = n_rows - len(words), len(words) - n_present
    is_median = n_negative <= (n_rows - n_missing) // 2 < n_negative + n_zeros
    zeros = np.zeros(1, np.uint32) if is_median else np.delete(np.arange(n_rows, dtype=np.uint32), rows)
    rows = np.concatenate([rows[:n_negative], zeros, rows[n_negative:]])
    bins = np.concatenate(
        [bins[:n_negative], np.full(len(zeros), stored.zero_bins[feature]), bins[n_negative:]]
    )
    return list(_ordered_chains(feature, _entries(rows, bins), n_missing, n_negative if is_median else None))


def _sorted_entries(keys: np.ndarray) -> np.ndarray:
    order = np.argsort(keys, kind="stable")
    return _entries(order.astype(np.uint32), keys[order])


def _entries(rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For rows that are in order of key."""
    entries = rows << ENTRY_SHIFT
    entries[1:] |= keys[1:] != keys[:-1]
    entries[0] |= CUT_BEFORE
    return entries


def _ordered_chains(
    feature: int, entries: np.ndarray, n_missing: int, middle: int | None = None
) -> Iterator[Chain]:
    """The entries are in ascending order, with the missing values last. `middle` is that of the median."""
    if not (n_present := len(entries) - n_missing):
        return
    rows, begins = entries >> ENTRY_SHIFT << ENTRY_SHIFT, entries[:n_present] & CUT_BEFORE != 0
    begins[0] = True
    middle = n_present // 2 if middle is None else middle
    n_below = middle - int(begins[middle::-1].argmax())
    first_above = middle + 1 + int(np.append(begins[middle + 1 :], True).argmax())
    below = rows[:n_below] | begins[:n_below]
    above = (rows[first_above:n_present] | np.append(begins[first_above + 1 :], True))[::-1]
    chains = [chain for chain in (below, above) if len(chain)]
    if n_missing:
        missing = rows[n_present:]
        missing[0] |= CUT_BEFORE
        chains += [np.concatenate([missing, chain]) for chain in chains] or [missing]
    yield from (Chain(ORDERED, feature, chain) for chain in chains)


@entry_point
def keep_entries(starts: Longs, entries: Words, places: Words, new_starts: Longs, kept: Words) -> None:
    """Copy the entries of the rows whose `places` are KEPT. A place also holds the row's new number."""
    count = uint64(0)
    for chain in range(len(starts) - 1):
        new_starts[chain] = count
        begins = uint64(CUT_BEFORE)  # a dropped row passes its flag on to the next
        for i in range(uint64(starts[chain]), uint64(starts[chain + 1])):
            place = uint64(places[uint32(entries[i] >> ENTRY_SHIFT)])
            is_kept = (place & uint64(KEPT)) // uint64(KEPT)
            begins |= uint64(entries[i] & CUT_BEFORE)
            kept[count] = place & ~uint64(KEPT) | begins
            begins &= ~is_kept
            count += is_kept
    new_starts[len(starts) - 1] = count
