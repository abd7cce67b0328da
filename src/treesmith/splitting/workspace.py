"""Allocate the grower's state."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from treesmith.compiler.program import BLOCK, N_SUMMARIES
from treesmith.runtime.jit import c_function, int64
from treesmith.runtime.structs import numba_type
from treesmith.splitting import state
from treesmith.splitting.categorical import TOUR_STAGE, search_levels
from treesmith.splitting.column_search import search_columns
from treesmith.splitting.columns.histogram import CELLS_PER_ROW, COPIES, MAX_CELLS, MAX_COPIED
from treesmith.splitting.columns.node_sorting import RADIX_ROOM
from treesmith.splitting.oblique.search import search_slants
from treesmith.splitting.oblique.state import Direction, Slants, new_direction
from treesmith.splitting.partition import BATCH
from treesmith.splitting.settings import GrowthSettings
from treesmith.splitting.state import Columns, Growth, Limits, Metric, Scratch, Search, Searches
from treesmith.splitting.statistics.classes import add_up_labels, add_up_wide_labels, load_labels
from treesmith.splitting.statistics.table import are_whole

DEEPEST_STACK = 64  # the smaller child is grown first, so the stack holds at most log2(rows) nodes


def new_limits(settings: GrowthSettings, total_weight: float, root_size: float) -> Limits:
    return Limits(
        max_depth=settings.max_depth,
        min_rows_to_split=max(settings.min_rows_to_split, 2 * settings.min_leaf_rows),
        min_leaf_rows=settings.min_leaf_rows,
        min_leaf_weight=settings.min_leaf_share * total_weight,
        min_gain=settings.min_gain * root_size,
        max_features=settings.max_features,
        is_draft=settings.is_draft,
        monotone=settings.monotone,
    )


class Workspace:
    """One thread's memory, kept from tree to tree, as fresh pages cost about a tenth of a forest's time."""

    def __init__(self, columns: Columns, metric: Metric, slants: Slants | None) -> None:
        self.columns, self.metric = columns, metric
        self.direction = new_direction(slants) if slants else None
        self.search, self.scratch = (
            _new_search(columns, metric),
            _new_scratch(columns, metric, self.direction),
        )
        self._buffers: dict[str, np.ndarray] = {}

    def new_growth(self, limits: Limits, weights: np.ndarray | None, seed: int, in_place: bool) -> Growth:
        """Start a tree on the rows of positive weight. Unless `in_place`, its entries are yet to be set."""
        columns, metric = self.columns, self.metric
        rows = np.arange(columns.n_rows, dtype=np.int32) if weights is None else np.flatnonzero(weights > 0)
        n_rows, is_sorted = len(rows), (columns.feed == state.SORTED) & (metric.n_columns > 0)
        entries, entries_of = columns.cells, np.arange(len(is_sorted))
        if not in_place:
            entries = self._empty("entries", np.uint32, int(is_sorted.sum()), n_rows + state.PADDING)
            entries_of = np.cumsum(is_sorted) - 1
        nodes = self._empty("nodes", state.NODE, min(2 * n_rows, 2 ** min(limits.max_depth + 1, 32)))
        nodes[:1] = 0
        nodes[0]["stop"], nodes[0]["low"], nodes[0]["high"] = n_rows, -np.inf, np.inf
        total_weight = n_rows if weights is None else weights.sum() if are_whole(weights) else np.inf
        has_levels, is_compiled = bool((columns.feed == state.LEVELS).any()), metric.n_columns > 0
        most_terms = 2 * min(n_rows, len(nodes)) * self.direction.slants.most_terms if self.direction else 0
        return Growth(
            columns=columns,
            metric=metric,
            limits=limits,
            searches=_searches(
                is_compiled,
                is_compiled and has_levels,
                is_compiled and most_terms > 0,
                metric.n_labels > 0,
                bool(metric.is_wide),
            ),
            seed=seed,
            is_exact=bool(metric.largest_whole * total_weight < 2**52),
            weights=np.empty(0) if weights is None else weights,
            rows=rows.astype(np.int32, copy=False),
            table=self._empty("table", np.complex128, len(metric.values), n_rows),
            labels=self._empty("labels", np.int32, n_rows),
            patterns=self._empty("patterns", np.uint8, n_rows),
            goes_right=self._empty("goes_right", np.uint8, n_rows),
            moved_to=self._empty("moved_to", np.uint32, n_rows),
            entries=entries,
            entries_of=np.where(is_sorted, entries_of, -1),
            nodes=nodes,
            n_nodes=np.ones(1, np.int64),
            terms=self._empty("terms", np.int32, most_terms),
            term_weights=self._empty("term_weights", np.float64, most_terms),
            n_terms=np.zeros(1, np.int64),
        )

    def _empty(self, name: str, dtype: Any, *shape: int) -> np.ndarray:
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = np.empty(size + size // 16, dtype)  # the next sample may be a little larger
        return self._buffers[name][:size].reshape(shape)


def _new_search(columns: Columns, metric: Metric) -> Search:
    n_features = len(columns.feed)
    n_inputs = metric.n_slots + metric.n_columns + N_SUMMARIES + len(metric.variables)
    level_start = np.concatenate([[0], np.cumsum(columns.n_codes * (columns.feed == state.LEVELS))])
    return Search(
        goal=np.zeros(1, state.GOAL),
        sums=np.concatenate([np.zeros(n_inputs), metric.constants]),
        sizes=np.zeros(metric.n_columns),
        features=np.arange(n_features, dtype=np.int32),
        cuts=np.zeros(n_features + 1, state.CUT),
        level_start=level_start,
        level_goes_right=np.zeros(level_start[-1], np.uint8),
    )


def _new_scratch(columns: Columns, metric: Metric, direction: Direction | None) -> Scratch:
    n_rows = columns.n_rows
    n_cells, n_negated = _tally_size(columns, metric)
    n_levels = int(columns.n_codes.max(where=columns.feed == state.LEVELS, initial=0))
    n_listed = min(n_cells, n_rows) + 1
    n_route = n_listed + TOUR_STAGE if n_levels else 0
    return Scratch(
        left=np.zeros((metric.n_slots + 1, BLOCK)),
        running=np.zeros(metric.n_slots),
        scores=np.zeros(BLOCK),
        extra=np.zeros(3 * BLOCK),
        spare=np.empty(2 * (n_rows + state.PADDING), np.uint32),
        block=np.empty(BLOCK, np.uint32),
        lanes=np.empty(2 * BATCH, np.uint32),
        tally=np.zeros((len(metric.values), n_cells + n_negated), np.complex128),
        tally_rows=np.zeros(n_cells, np.int32),
        used_cells=np.zeros(n_cells // 64 + 1, np.uint64),
        used_words=np.zeros(n_cells // 4096 + 1, np.uint64),
        tally_labels=np.zeros(n_cells + n_negated, np.int32),
        listed=np.empty(n_listed, np.uint32),
        rows_before=np.empty(n_listed, np.int32),
        group_start=np.empty(n_levels + 1, np.int32),
        sort_words=np.empty(2 * n_listed + RADIX_ROOM, np.uint64),
        route=np.empty(n_route, np.uint32),
        route_step=np.empty(n_route, np.int32),
        direction=np.zeros(metric.n_slots),
        slanting=direction.address if direction else 0,
        stack=np.zeros(DEEPEST_STACK, np.int64),
    )


def _tally_size(columns: Columns, metric: Metric) -> tuple[int, int]:
    """The most cells that any column needs, and the most negated copies that a tour of subsets adds."""
    cells = columns.n_codes * max(metric.n_labels, 1)
    has_few_levels = (columns.feed == state.LEVELS) & (columns.pool < 0)
    is_tallied = has_few_levels | (cells <= MAX_CELLS)
    needed = np.where(is_tallied, cells, CELLS_PER_ROW * columns.n_rows)
    return max(int(needed.max()), COPIES * MAX_COPIED), int(cells.max(where=has_few_levels, initial=0))


@cache
def _searches(of_columns: bool, of_levels: bool, of_slants: bool, of_labels: bool, is_wide: bool) -> Searches:
    add_up = add_up_wide_labels if is_wide else add_up_labels
    return Searches(
        features=_compiled(search_columns, int64).address if of_columns else 0,
        levels=_compiled(search_levels, int64).address if of_levels else 0,
        slants=_compiled(search_slants, numba_type(Direction)).address if of_slants else 0,
        load_labels=_compiled(load_labels, int64).address if of_labels else 0,
        add_up_labels=_compiled(add_up, int64).address if of_labels else 0,
    )


@cache
def _compiled(search: Callable[..., None], fourth_type: Any) -> Any:
    return c_function(search, *map(numba_type, (Growth, Search, Scratch)), fourth_type, int64)
