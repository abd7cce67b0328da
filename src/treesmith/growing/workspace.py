"""Allocate the grower's state."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from treesmith.compiler.program import BLOCK, N_SUMMARIES, Formula, Program
from treesmith.growing import state
from treesmith.growing.bundle import numba_type
from treesmith.growing.categories import LONGEST_TOUR, MOST_TOURED_CELLS, search_levels
from treesmith.growing.feeds import search_columns
from treesmith.growing.node_sorting import RADIX_ROOM
from treesmith.growing.oblique.search import search_slants
from treesmith.growing.oblique.state import Direction, Slants, new_direction
from treesmith.growing.partition import BATCH
from treesmith.growing.settings import Settings
from treesmith.growing.state import Columns, Growth, Limits, Metric, Scratch, Search, Searches
from treesmith.growing.tally import COPIES, MOST_COPIED
from treesmith.jit import c_function, int64

DEEPEST_STACK = 64  # the smaller child is grown first, so the stack holds at most log2(rows) nodes


def new_metric(program: Program | None, y: np.ndarray, is_regression: bool, is_symmetric: bool) -> Metric:
    program = program or _no_program()
    n_columns = len(program.columns)
    values = np.zeros(((n_columns + 1) // 2, len(y)), np.complex128)
    for k, column in enumerate(program.columns):
        (values.imag if k % 2 else values.real)[k // 2] = column
    readers = [program.delta, program.audit, program.answer or program.delta]
    return Metric(
        values=values,
        factors=program.factors,
        variables=program.variables,
        labels=program.labels,
        y=np.ascontiguousarray(y, np.float64),
        n_columns=n_columns,
        n_labels=program.n_labels,
        label_column=program.label_column,
        n_slots=n_columns + N_SUMMARIES + program.n_labels,
        delta=program.delta.address,
        audit=program.audit.address,
        guide=program.guide.address,
        answer=readers[2].address,
        delta_columns=max(formula.n_columns for formula in readers),
        delta_labels=readers[0].label_use | readers[1].label_use | readers[2].label_use,
        guide_columns=program.guide.n_columns,
        guide_labels=program.guide.label_use,
        constants=program.constants,
        x_log_x=_x_log_x(),
        is_symmetric=is_symmetric,
        is_regression=is_regression,
        largest_whole=_largest_whole(program),
    )


def new_limits(settings: Settings, total_weight: float, root_size: float) -> Limits:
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
        total_weight = n_rows if weights is None else weights.sum() if _are_whole(weights) else np.inf
        has_levels, is_compiled = bool((columns.feed == state.LEVELS).any()), metric.n_columns > 0
        most_terms = 2 * min(n_rows, len(nodes)) * self.direction.slants.most_terms if self.direction else 0
        return Growth(
            columns=columns,
            metric=metric,
            limits=limits,
            searches=_searches(is_compiled, is_compiled and has_levels, is_compiled and most_terms > 0),
            seed=seed,
            is_exact=bool(metric.largest_whole * total_weight < 2**52),
            weights=np.empty(0) if weights is None else weights,
            rows=rows.astype(np.int32, copy=False),
            table=self._empty("table", np.complex128, len(metric.values), n_rows),
            labels=self._empty("labels", np.int32, n_rows),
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
    n_cells = max(int(columns.n_codes.max()) * max(metric.n_labels, 1), COPIES * MOST_COPIED)
    n_levels = int(columns.n_codes.max(where=columns.feed == state.LEVELS, initial=0))
    n_listed = min(n_cells, n_rows) + 1
    n_route = max(n_listed, LONGEST_TOUR + 1) if n_levels else 0
    return Scratch(
        left=np.zeros((metric.n_slots + 1, BLOCK)),
        running=np.zeros(metric.n_slots),
        scores=np.zeros(BLOCK),
        extra=np.zeros(3 * BLOCK),
        spare=np.empty(2 * (n_rows + state.PADDING), np.uint32),
        lanes=np.empty(2 * BATCH, np.uint32),
        tally=np.zeros((len(metric.values), n_cells + MOST_TOURED_CELLS), np.complex128),
        tally_rows=np.zeros(n_cells, np.int32),
        used_cells=np.zeros(n_cells // 64 + 1, np.uint64),
        used_words=np.zeros(n_cells // 4096 + 1, np.uint64),
        tally_labels=np.zeros(n_cells + MOST_TOURED_CELLS, np.int32),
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


def _are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind in "biu" or bool((np.rint(values) == values).all())


def _largest_whole(program: Program) -> float:
    distinct = [column[:1] if column.strides == (0,) else column for column in program.columns]
    if len(program.variables) or not all(map(_are_whole, distinct)):
        return np.inf
    return max([1.0, *(max(float(column.max()), -float(column.min())) for column in distinct)])


@cache
def _searches(of_columns: bool, of_levels: bool, of_slants: bool) -> Searches:
    return Searches(
        features=_compiled(search_columns, int64).address if of_columns else 0,
        levels=_compiled(search_levels, int64).address if of_levels else 0,
        slants=_compiled(search_slants, numba_type(Direction)).address if of_slants else 0,
    )


@cache
def _compiled(search: Callable[..., None], fourth_type: Any) -> Any:
    return c_function(search, *map(numba_type, (Growth, Search, Scratch)), fourth_type, int64)


def _no_program() -> Program:
    """For a metric that runs as Python: there is nothing to sum."""
    none, factors, labels = Formula(0, 0, 0), np.empty((0, 0), np.int32), np.empty(0, np.int32)
    return Program([], factors, np.empty((0, 0)), labels, 0, 0, np.empty(0), none, none, none, None)


@cache
def _x_log_x() -> np.ndarray:
    x = np.arange(2.0**17)
    return x * np.log(np.maximum(x, 1))
