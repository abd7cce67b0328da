"""Prediction: which way some rows are sent down the trees, and how threads share them."""

from collections.abc import Callable, Sequence

import numpy as np

from treesmith.data.encoded import Encoded, as_matrix
from treesmith.data.sparse import Matrix, SparseMatrix
from treesmith.runtime.lazy import cached_property
from treesmith.runtime.threads import run_with_helpers
from treesmith.tree.builder import join_structures
from treesmith.tree.flat_rows import flat_rows
from treesmith.tree.leaf_values import MEANS, LeafValues, pack_labels, pack_leaf_values
from treesmith.tree.predict_kernels import SCRATCH, predict_in_place
from treesmith.tree.predict_sparse import new_walk_memory, predict_sparse
from treesmith.tree.routes import pack_routes
from treesmith.tree.tiles.layout import TILE
from treesmith.tree.tiles.packing import Forest, pack_forest
from treesmith.tree.tiles.reading import describe_columns
from treesmith.tree.tiles.walking import MAX_TILES, Workspace, predict_tiles
from treesmith.tree.tree import Tree

WALKS_PER_CALL = 5_000_000  # on each thread, so that Ctrl-C is heard
STEPS_PER_THREAD = 150_000  # fewer would not repay starting a thread
MIN_RELABELLED_ROWS = 8000  # for more, it is cheaper to look up each node's label than each row's
MAX_SCORES_HELD = 4_000_000  # rows times classes, whose sums are held at once

# A span is the rows that share the cost of fetching a tree into the cache.
MAX_SPAN = TILE * MAX_TILES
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
    """Sends encoded rows down some trees: in place, in tiles or, if sparse, 64 together. All ways agree."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self._trees = trees
        self._steps_per_row = sum(  # roughly; each term of an oblique split counts as a step
            tree.n_nodes.bit_length() * (1 + int(np.count_nonzero(tree.term_weights)) // tree.n_leaves)
            for tree in trees
        )
        self.routes = pack_routes(trees)
        n_nodes = len(self.routes.steps)
        self._steps_until_packing = PACKING_STEPS + PACKING_STEPS_PER_NODE * n_nodes
        self._span = TILE
        if n_nodes > CACHED_NODES:
            self._span += int(n_nodes / len(trees) / NODES_PER_SPAN_ROW)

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
        indices = np.concatenate([np.arange(tree.n_nodes) for tree in self._trees])
        return pack_labels(indices, len(self._trees))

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
        """Each thread takes `claim` rows at a time, until the batch of one call is used up."""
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
            batch = np.array([start, claim, min(start + rows_per_call, n_rows)])
            run_with_helpers(work, batch, n_threads - 1)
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
        rows, n_words = flat_rows(X), SCRATCH + span * table.width
        if isinstance(X, SparseMatrix):
            return lambda batch: predict_sparse(
                self.routes, rows, table, batch, new_walk_memory(X.shape[1]), np.empty(n_words), out
            )
        return lambda batch: predict_in_place(self.routes, rows, table, batch, np.empty(n_words), out)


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
