"""Allocate the memory that the kernels work on."""

import math
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from treesmith.compiler.program import BLOCK
from treesmith.runtime.lazy import cached_property
from treesmith.runtime.sorting import RADIX_ROOM
from treesmith.splitting.categorical import GRAY_CODE_BATCH, search_categories
from treesmith.splitting.column_search import search_columns, search_sparse_columns
from treesmith.splitting.columns.histogram import CELLS_PER_ROW, COPIES, MAX_CELLS, MAX_COPIED
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.splitting.columns.sparse import gather_if_quicker, new_gathered
from treesmith.splitting.columns.subtraction import NONE_KEPT, new_kept_histograms
from treesmith.splitting.oblique.search import search_oblique
from treesmith.splitting.oblique.state import new_oblique_scratch
from treesmith.splitting.partition import ENTRY_BATCH
from treesmith.splitting.passes.memory import new_pass_rows, new_pass_scratch
from treesmith.splitting.passes.quantiles import follow_quantiles
from treesmith.splitting.passes.scan import load_passes, scan_by_passes
from treesmith.splitting.records import (
    CATEGORICAL,
    CONTEXT,
    CUT,
    GROUP,
    NO_POSITION,
    NODE,
    PADDING,
    PRESORTED,
)
from treesmith.splitting.settings import GrowthSettings, TreeJob, present_rows
from treesmith.splitting.state import (
    KeptHistograms,
    Kernels,
    Limits,
    NodeSearch,
    PackedProgram,
    Scratch,
    TreeState,
)
from treesmith.splitting.statistics.classes import add_up_classes, add_up_wide_classes, load_classes
from treesmith.splitting.statistics.packing import are_whole

MAX_STACK = 64  # the smaller child is grown first, so the stack holds at most log2(rows) nodes

TreeArrays = dict[str, np.ndarray]  # the fields of a TreeState that are the tree itself


class Workspace:
    """One thread's memory, kept from tree to tree, as fresh pages cost about a tenth of a forest's time."""

    def __init__(self, table: RankedTable, program: PackedProgram, most_pass_rows: int = 0) -> None:
        self.columns = table.columns
        self.is_sparse = table.is_sparse
        self.program = program
        self.most_pass_rows = most_pass_rows
        self.oblique_scratch = new_oblique_scratch(table.oblique) if table.oblique else None
        self._is_categorical = table.columns.layouts == CATEGORICAL
        self._buffers: dict[str, np.ndarray] = {}
        self.search = self._new_search(len(table.columns.layouts))
        self.scratch = self._new_scratch()

    def new_tree(self, job: TreeJob, in_place: bool) -> TreeArrays:
        """A lone root. If `in_place`, it takes over the table's entries; otherwise its own are not set."""
        columns, weights = self.columns, job.weights
        present = present_rows(columns.n_rows, weights)
        n_rows = len(present)
        rows = np.empty(n_rows + PADDING, np.int32)[:n_rows]
        rows[:] = present
        positions = self._empty("positions", np.uint32, columns.n_rows if self.is_sparse else 0)
        if self.is_sparse:
            positions[:] = NO_POSITION
            positions[rows] = np.arange(n_rows)
        is_sorted = (columns.layouts == PRESORTED) & (self.program.layout.n_columns > 0)
        if in_place and is_sorted.any():
            entries = columns.ranks
            entries_of = np.arange(len(is_sorted))
        else:
            entries = self._empty("entries", np.uint32, int(is_sorted.sum()), n_rows + PADDING)
            entries_of = np.cumsum(is_sorted) - 1
        nodes = self._empty("nodes", NODE, min(2 * n_rows, 2 ** min(job.settings.max_depth + 1, 32)))
        nodes[:1] = 0
        nodes[0]["stop"] = n_rows
        nodes[0]["low"], nodes[0]["high"] = -np.inf, np.inf
        terms_per_split = self.oblique_scratch.oblique.max_terms if self.oblique_scratch else 0
        max_terms = 2 * min(n_rows, len(nodes)) * terms_per_split
        return {
            "rows": rows,
            "goes_right": self._empty("goes_right", np.uint8, n_rows + PADDING)[:n_rows],
            "moved_to": self._empty("moved_to", np.uint32, n_rows),
            "positions": positions,
            "entries": entries,
            "entries_of": np.where(is_sorted, entries_of, -1),
            "nodes": nodes,
            "n_nodes": np.ones(1, np.int64),
            "n_kept_slots": np.ones(1, np.int64),
            "terms": self._empty("terms", np.int32, max_terms),
            "term_weights": self._empty("term_weights", np.float64, max_terms),
            "n_terms": np.zeros(1, np.int64),
        }

    def new_state(self, tree: TreeArrays, job: TreeJob, root_size: float) -> TreeState:
        """The state in which to search this tree's nodes with this workspace's program."""
        settings, weights, seed, _ = job
        program, n_rows = self.program, len(tree["rows"])
        total_weight = n_rows if weights is None else float(weights.sum())
        limits = Limits(
            max_depth=settings.max_depth,
            min_rows_to_split=max(settings.min_rows_to_split, 2 * settings.min_leaf_rows),
            min_leaf_rows=settings.min_leaf_rows,
            min_leaf_weight=settings.min_leaf_share * total_weight,
            min_gain=settings.min_gain * root_size,
            takes_zero_gain=not (settings.requires_gain or settings.min_gain * root_size > 0),
            max_features=settings.max_features,
            monotone=settings.monotone,
        )
        has_categories = bool(self._is_categorical.any())
        has_oblique = self.oblique_scratch is not None and settings.oblique_features > 1
        kernels = _NO_KERNELS
        if program.layout.n_columns:
            kernels = _kernels(
                has_categories,
                has_oblique,
                program.layout.n_classes > 0,
                program.is_wide,
                bool(program.passes.of_node),
                bool(program.passes.places),
                self.is_sparse,
            )
        # Sums of whole numbers are exact, and far enough below 2**53 no node's grid rounds them.
        are_whole_sums = program.largest_of_delta < np.inf and (weights is None or are_whole(weights))
        may_subtract = are_whole_sums and program.largest_of_delta * total_weight < 2**48
        return TreeState(
            columns=self.columns,
            program=program,
            limits=limits,
            kernels=kernels,
            seed=seed,
            is_exact=are_whole_sums and program.largest_whole * total_weight < 2**52,
            kept=self._kept_histograms(settings, n_rows) if may_subtract else NONE_KEPT,
            weights=np.empty(0) if weights is None else weights,
            values=self._empty("values", np.complex128, len(program.values), n_rows),
            classes=self._empty("classes", np.int32, n_rows),
            patterns=self._empty("patterns", np.uint8, n_rows),
            **tree,
        )

    @cached_property
    def one_feature_search(self) -> NodeSearch:
        return self._new_search(1)

    def _kept_histograms(self, settings: GrowthSettings, n_rows: int) -> KeptHistograms:
        """None are kept where a node and its children search different features, or passes need the rows.

        Nor for a sparse table, most of whose columns' cells are empty at most nodes.
        """
        program, n_bins = self.program, self.columns.n_bins
        if settings.max_features < len(n_bins) or program.passes.of_node or self.is_sparse:
            return NONE_KEPT
        n_cells = n_bins * (program.layout.n_classes if program.delta_class_use else 1)
        return new_kept_histograms(n_cells, len(program.values), n_rows, settings.max_depth)

    def _new_search(self, n_features: int) -> NodeSearch:
        """For a search in which so many features compete."""
        side_start = np.concatenate([[0], np.cumsum(np.where(self._is_categorical, self.columns.n_bins, 0))])
        return NodeSearch(
            context=np.zeros(1, CONTEXT),
            sums=np.concatenate([np.zeros(self.program.layout.first_constant), self.program.constants]),
            sizes=np.zeros(self.program.layout.n_columns),
            features=np.arange(n_features, dtype=np.int32),
            cuts=np.zeros(n_features + 1, CUT),
            side_start=side_start,
            category_sides=np.zeros(side_start[-1], np.uint8),
            passes=new_pass_rows(self.program, self.most_pass_rows),
            gathered=new_gathered(self.columns.stored, n_features),
        )

    def _new_scratch(self) -> Scratch:
        n_rows, n_slots = self.columns.n_rows, self.program.layout.n_slots
        n_cells, n_negated = self._histogram_size()
        n_groups = int(self.columns.n_bins.max(where=self._is_categorical, initial=0))
        n_classes = max(self.program.layout.n_classes, 1)
        n_listed = min(n_cells, n_rows + n_classes) + 1  # a sparse column's zeros have a cell for every class
        longest_column = int(np.diff(self.columns.stored.column_starts).max(initial=0))
        n_sequenced = n_listed + GRAY_CODE_BATCH if n_groups else 0
        n_sorted = n_rows if self.program.passes.places else n_listed  # quantiles sort even the largest nodes
        return Scratch(
            left=np.zeros((self.program.layout.first_pass_slot + self.program.passes.n_slots, BLOCK)),
            running=np.zeros(n_slots),
            scores=np.zeros(BLOCK),
            extra=np.zeros(3 * BLOCK),
            spare=np.empty(n_rows + 2 * PADDING, np.uint32),
            block=np.empty(BLOCK, np.uint32),
            lanes=np.empty(ENTRY_BATCH, np.uint32),
            histogram=np.zeros((len(self.program.values), n_cells + n_negated), np.complex128),
            cell_rows=np.zeros(n_cells, np.int32),
            used_cells=np.zeros(n_cells // 64 + 1, np.uint64),
            used_words=np.zeros(n_cells // 4096 + 1, np.uint64),
            cell_classes=np.zeros(n_cells + n_negated, np.int32),
            listed=np.empty(n_listed, np.uint32),
            rows_before=np.empty(n_listed, np.int32),
            stored_words=np.empty(longest_column + RADIX_ROOM, np.uint64),
            cell_bins=np.empty(longest_column + n_classes, np.uint32),
            group_start=np.empty(n_groups + 1, np.int32),
            group_bin=np.empty(n_groups, np.int32),
            groups=np.empty(n_groups, GROUP),
            bin_squares=np.empty((n_groups, COPIES)),
            sort_words=np.empty(2 * n_sorted + RADIX_ROOM, np.uint64),
            sequence=np.empty(n_sequenced, np.uint32),
            sequence_step=np.empty(n_sequenced, np.int32),
            gradient=np.zeros(n_slots),
            oblique_scratch=self.oblique_scratch.address if self.oblique_scratch else 0,
            passes=new_pass_scratch(
                self.program, self.most_pass_rows, n_cells + n_negated, max(n_listed, n_sequenced)
            ),
            stack=np.zeros(MAX_STACK, np.int64),
        )

    def _histogram_size(self) -> tuple[int, int]:
        """The most cells that any column needs, and the most negated copies that trying every subset adds."""
        width = max(self.program.layout.n_classes, 1)
        cells = self.columns.n_bins * width
        has_few_categories = self._is_categorical & (self.columns.rare_bin < 0)
        fits = has_few_categories | (cells <= MAX_CELLS)
        needed = int(np.where(fits, cells, CELLS_PER_ROW * self.columns.n_rows + width).max())
        return max(needed, COPIES * MAX_COPIED), int(cells.max(where=has_few_categories, initial=0))

    def _empty(self, name: str, dtype: DTypeLike, *shape: int) -> np.ndarray:
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = np.empty(size + size // 16, dtype)  # the next sample may be a little larger
        return self._buffers[name][:size].reshape(shape)


_NO_KERNELS = Kernels(**dict.fromkeys(Kernels.__annotations__, 0))


@cache
def _kernels(
    has_categories: bool,
    has_oblique: bool,
    has_classes: bool,
    is_wide: int,
    has_passes: bool,
    has_quantiles: bool,
    is_sparse: bool,
) -> Kernels:
    add_up = add_up_wide_classes if is_wide else add_up_classes
    return Kernels(
        features=(search_sparse_columns if is_sparse else search_columns).address,
        categories=search_categories.address if has_categories else 0,
        oblique=search_oblique.address if has_oblique else 0,
        load_classes=load_classes.address if has_classes else 0,
        add_up_classes=add_up.address if has_classes else 0,
        load_passes=load_passes.address if has_passes else 0,
        scan_by_passes=scan_by_passes.address if has_passes else 0,
        follow_quantiles=follow_quantiles.address if has_quantiles else 0,
        gather=gather_if_quicker.address if is_sparse else 0,
    )
