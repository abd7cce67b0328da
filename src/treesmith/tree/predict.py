"""Prediction: which way some rows are sent down the trees, and how threads share them."""

from collections.abc import Callable, Sequence

import numpy as np

from treesmith.data.encoded import Encoded, as_matrix
from treesmith.data.sparse import Matrix, SparseMatrix
from treesmith.runtime.lazy import cached_property
from treesmith.runtime.threads import run_with_helpers
from treesmith.tree import predict_kernels as kernels
from treesmith.tree.builder import join_structures, root_indices, run_starts
from treesmith.tree.leaf_values import MEANS, LeafValues, pack_labels, pack_leaf_values
from treesmith.tree.predict_kernels import SPARSE, Routes, Rows, SparseIndex
from treesmith.tree.predict_sparse import new_walk_memory, predict_sparse
from treesmith.tree.tiles.layout import TILE
from treesmith.tree.tiles.packing import Forest, pack_forest
from treesmith.tree.tiles.reading import describe_columns
from treesmith.tree.tiles.walking import Workspace, predict_tiles
from treesmith.tree.tree import AXIS, CATEGORY, LEAF, Structure, Tree

WALKS_PER_CALL = 5_000_000  # on each thread, so that Ctrl-C is heard
STEPS_PER_THREAD = 150_000  # fewer would not repay starting a thread
MAX_STEPS_PER_SWEEP = 8
MIN_RELABELLED_ROWS = 8000  # for more, it is cheaper to look up each node's label than each row's
MAX_SCORES_HELD = 4_000_000  # rows times classes, whose sums are held at once

# A span is the rows that share the cost of fetching a tree into the cache.
MAX_SPAN = 65_536
MAX_SPAN_VALUES = 2_000_000  # in its tiles
CACHED_NODES = 30_000  # a model of up to so many stays in the cache
NODES_PER_SPAN_ROW = 2
MIN_CLAIM = 1024  # rows that a thread takes at once

# Packing for tiles costs as much as so many steps save, and so many more for each node. It is done once the
# rows so far would have repaid it, so a model that is asked about only a few rows is never packed.
PACKING_STEPS, PACKING_STEPS_PER_NODE = 800_000, 200
MIN_TILED_ROWS, MIN_TILED_STEPS = 16, 4000  # in one call
MAX_SLOTS_PER_STEP = 4  # a matrix of which a model uses more columns, for each step of a row, is not copied

Work = Callable[[np.ndarray], None]  # one thread's share of a batch


class Predictor:
    """Sends encoded rows down some trees, in place or in tiles. Both ways give the same bits."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self._trees = trees
        self._steps_per_row = sum(  # roughly; each term of an oblique split counts as a step
            tree.n_nodes.bit_length() * (1 + int(np.count_nonzero(tree.term_weights)) // tree.n_leaves)
            for tree in trees
        )
        self.routes = _pack_routes(trees)
        n_nodes = len(self.routes.steps)
        self._steps_until_packing = PACKING_STEPS + PACKING_STEPS_PER_NODE * n_nodes
        self._span = TILE + (n_nodes > CACHED_NODES) * int(n_nodes / len(trees) / NODES_PER_SPAN_ROW)

    def leaves(self, X: Encoded, n_threads: int = 1) -> np.ndarray:
        """The index of each row's leaf in each tree."""
        return self._run(X, self._indices, n_threads)

    def shares(self, X: Encoded, n_threads: int = 1) -> np.ndarray:
        return self._run(X, self._shares, n_threads)

    def scores(self, X: Encoded, n_threads: int = 1) -> np.ndarray:
        return self._run(X, self._scores, n_threads)

    def answers(self, X: Encoded, labels: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """A tree's decision, or the label with a forest's largest mean score."""
        tree = self._trees[0]
        if len(X) > MIN_RELABELLED_ROWS + tree.n_nodes and len(self._trees) == 1 and labels.dtype == np.int64:
            by_node = pack_labels(labels[tree.decision])
            return self._run(X, by_node, n_threads)[:, 0]
        return labels.take(self._run(X, self._decisions, n_threads)[:, 0])

    @cached_property
    def _indices(self) -> LeafValues:
        return pack_labels(
            np.concatenate([np.arange(tree.n_nodes) for tree in self._trees]), len(self._trees)
        )

    @cached_property
    def _shares(self) -> LeafValues:
        return pack_leaf_values(self._trees, [tree.shares for tree in self._trees])

    @cached_property
    def _scores(self) -> LeafValues:
        if not any(tree.has_own_scores for tree in self._trees):
            return self._shares
        return pack_leaf_values(self._trees, [tree.scores for tree in self._trees])

    @cached_property
    def _decisions(self) -> LeafValues:
        return pack_labels(self._trees[0].decision) if len(self._trees) == 1 else self._scores.best()

    @cached_property
    def _forest(self) -> Forest | None:
        return pack_forest(join_structures(self._trees), self.routes.roots)

    def _run(self, X: Encoded, table: LeafValues, n_threads: int) -> np.ndarray:
        n_rows, n_trees = len(X), len(self._trees)
        out = np.empty((n_rows, table.n_results))
        n_threads = min(n_threads, n_rows * self._steps_per_row // STEPS_PER_THREAD + 1)
        forest = self._forest_for(X)
        longest = min(MAX_SPAN, MAX_SCORES_HELD // table.width + 1, WALKS_PER_CALL // n_trees + TILE)
        if forest is None:
            claim = _equal_part(n_rows, n_threads, longest)
            work = self._in_place(as_matrix(X), table, claim, out.ravel())
        else:
            span = min(longest, self._span, MAX_SPAN_VALUES // (forest.nodes.slots.total + 1))
            span = max(span // TILE, 1) * TILE
            claim = _equal_part(n_rows, n_threads, span * max(MIN_CLAIM // span, 1))
            work = _in_tiles(forest, X, table, min(span, claim), out.ravel())
        rows_per_call = n_threads * claim * max(WALKS_PER_CALL // (n_trees * claim), 1)
        for start in range(0, n_rows, rows_per_call):
            run_with_helpers(
                work, np.array([start, claim, min(start + rows_per_call, n_rows)]), n_threads - 1
            )
        return out if table.result == MEANS else out.view(np.int64)

    def _forest_for(self, X: Encoded) -> Forest | None:
        """The trees packed for tiles, if tiles are the faster way for these rows."""
        n_steps = len(X) * self._steps_per_row
        if len(X) < MIN_TILED_ROWS or n_steps < MIN_TILED_STEPS or isinstance(X, SparseMatrix):
            return None
        is_matrix = isinstance(X, np.ndarray) and X.dtype.kind == "f"
        # In place, other splits take about three times as long, and other input must be copied first.
        self._steps_until_packing -= n_steps * (1 if self.routes.axis_only and is_matrix else 3)
        if self._steps_until_packing > 0 or (forest := self._forest) is None:
            return None
        is_wide = len(forest.nodes.features) > MAX_SLOTS_PER_STEP * self._steps_per_row
        return None if is_wide and is_matrix else forest

    def _in_place(self, X: Matrix, table: LeafValues, span: int, out: np.ndarray) -> Work:
        rows, n_words = flat_rows(X), kernels.SCRATCH + span * table.width
        if isinstance(X, SparseMatrix):
            return lambda batch: predict_sparse(
                self.routes, rows, table, batch, new_walk_memory(X.shape[1]), np.empty(n_words), out
            )
        return lambda batch: kernels.predict_in_place(self.routes, rows, table, batch, np.empty(n_words), out)


def _in_tiles(forest: Forest, X: Encoded, table: LeafValues, span: int, out: np.ndarray) -> Work:
    columns = describe_columns(X, forest.nodes.features)
    return lambda batch: predict_tiles(
        forest, columns.places, table, batch, Workspace.empty(forest, span, table.width), out
    )


def _equal_part(n_rows: int, n_threads: int, longest: int) -> int:
    """The size of equal parts, of which each thread can take as many. It is whole tiles where that fits."""
    n_parts = n_threads * (n_rows // (n_threads * longest) + 1)
    size = n_rows // n_parts + 1
    return size if size < TILE else min(-(-size // TILE) * TILE, longest)


def flat_rows(X: Matrix) -> Rows:
    """View a matrix as a flat array and two strides."""
    if isinstance(X, SparseMatrix):
        return Rows(X.values, 1, SPARSE, SparseIndex(starts=X.starts, features=X.features))
    by_column = X.flags.f_contiguous and not X.flags.c_contiguous
    values = X.ravel("F" if by_column else "C")
    return Rows(values, 1, len(X)) if by_column else Rows(values, X.shape[1], 1)


def _pack_routes(trees: Sequence[Structure]) -> Routes:
    nodes = join_structures(trees)
    flags_by_kind = kernels.STEP_FLAGS.used_by(nodes)
    is_leaf = nodes.kind == LEAF
    steps = np.empty(nodes.n_nodes, kernels.ROUTE_STEP)
    steps["threshold"] = np.where(is_leaf, np.inf, nodes.threshold)
    steps["left"] = np.where(is_leaf, np.arange(nodes.n_nodes), nodes.left)
    steps["test"] = np.maximum(nodes.feature, 0) << kernels.FEATURE_SHIFT | ~(nodes.missing_left | is_leaf)
    axis_only = flags_by_kind.keys() <= {AXIS}
    words = np.zeros(1, np.uint64) if axis_only else _pack_terms(steps, nodes, flags_by_kind)
    # About a balanced tree's depth, so that a shallow tree needs one sweep.
    depth = max(tree.n_nodes for tree in trees).bit_length()
    steps_per_sweep = min(max(depth // 2 * 2, 2), MAX_STEPS_PER_SWEEP)
    term_start = np.zeros(1, np.int64) if axis_only else nodes.term_start
    return Routes(
        steps=steps,
        roots=root_indices(trees),
        kinds=nodes.kind,
        term_start=term_start,
        terms=nodes.terms,
        term_weights=nodes.term_weights,
        words=words,
        axis_only=axis_only,
        steps_per_sweep=steps_per_sweep,
    )


def _pack_terms(steps: np.ndarray, nodes: Structure, flags_by_kind: dict[int, int]) -> np.ndarray:
    """Flag the steps. Return a bit set for each category split where it takes about the room of the list."""
    flags = np.zeros(nodes.n_nodes, np.uint32)
    for kind, flag in flags_by_kind.items():
        flags[nodes.kind == kind] = flag
    n_terms, term_start, terms = nodes.n_terms, nodes.term_start, nodes.terms
    sets = np.flatnonzero((nodes.kind == CATEGORY) & (n_terms > 0))
    n_words = (terms[term_start[sets + 1] - 1] >> 6) + 1
    fits = (terms[term_start[sets]] >= 0) & (n_words <= 2 * n_terms[sets] + 2)
    sets, word_start = sets[fits], 1 + run_starts(n_words[fits])
    flags[sets] = kernels.HAS_BITS
    steps["test"] |= flags
    steps["first_word"][sets], steps["n_bits"][sets] = word_start[:-1], 64 * n_words[fits]
    codes = terms[np.repeat(flags == kernels.HAS_BITS, n_terms)]
    words = np.zeros(word_start[-1], np.uint64)
    places = np.repeat(word_start[:-1], n_terms[sets]) + (codes >> 6)
    np.bitwise_or.at(words, places, np.uint64(1) << (codes & 63).astype(np.uint64))
    return words
