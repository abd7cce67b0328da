"""Prediction from trees packed for speed."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from treesmith.runtime.lazy import cached_property
from treesmith.runtime.threads import ThreadPool
from treesmith.tree import predict_kernels as kernels
from treesmith.tree.builder import join_structures, root_indices, run_starts
from treesmith.tree.predict_kernels import LeafValues, Routes, Rows
from treesmith.tree.tree import AXIS, CATEGORY, LEAF, Structure, Tree

CHUNK_ROWS = 65_536  # rows that share the cost of fetching a tree into the cache
WALKS_PER_CALL = 5_000_000  # so that Ctrl-C is heard
MAX_STEPS_PER_SWEEP = 8
STEPS_PER_THREAD = 200_000  # fewer would not repay starting a thread
MAX_DENSE_WIDTH = 4  # with more classes, only a leaf's nonzero values are added
MAX_SCORES_HELD = 4_000_000  # rows times classes, where only each row's best class is wanted


class Predictor:
    """Sends the rows of an encoded matrix down some trees."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self._trees = trees
        self._steps_per_row = sum(  # roughly; each term of an oblique split counts as a step
            tree.n_nodes.bit_length() * (1 + int(np.count_nonzero(tree.term_weights)) // tree.n_leaves)
            for tree in trees
        )
        self.routes = _pack_routes(trees)

    def leaves(self, X: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """The index of each row's leaf in each tree."""
        return self._leaf_labels(X, self._indices, n_threads)

    def shares(self, X: np.ndarray, n_threads: int = 1) -> np.ndarray:
        out = np.empty((len(X), self._trees[0].shares.shape[1]))
        return self._run(kernels.average_leaves, X, self._shares, out, n_threads)

    def scores(self, X: np.ndarray, n_threads: int = 1) -> np.ndarray:
        out = np.empty((len(X), self._trees[0].scores.shape[1]))
        return self._run(kernels.average_leaves, X, self._scores, out, n_threads)

    def answers(self, X: np.ndarray, labels: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """A tree's decision, or the label with a forest's largest mean score."""
        if len(self._trees) == 1:
            decision = self._trees[0].decision
            if labels.dtype == decision.dtype and len(X) > len(decision):  # cheaper by node than by row
                return self._leaf_labels(X, labels[decision], n_threads)[:, 0]
            return labels.take(self._leaf_labels(X, decision, n_threads)[:, 0])
        n_rows = max(MAX_SCORES_HELD // len(labels), 1)
        blocks = (X[start : start + n_rows] for start in range(0, len(X) or 1, n_rows))
        return labels.take(np.concatenate([self.scores(rows, n_threads).argmax(axis=1) for rows in blocks]))

    def _leaf_labels(self, X: np.ndarray, labels: np.ndarray, n_threads: int) -> np.ndarray:
        out = np.empty((len(X), len(self._trees)), np.intp)
        return self._run(kernels.find_leaves, X, labels, out, n_threads)

    @cached_property
    def _indices(self) -> np.ndarray:
        return np.concatenate([np.arange(tree.n_nodes) for tree in self._trees])

    @cached_property
    def _shares(self) -> LeafValues:
        return _pack_leaf_values(self._trees, [tree.shares for tree in self._trees])

    @cached_property
    def _scores(self) -> LeafValues:
        if not any(tree.has_own_scores for tree in self._trees):
            return self._shares
        return _pack_leaf_values(self._trees, [tree.scores for tree in self._trees])

    def _run(
        self,
        kernel: Callable[..., None],
        X: np.ndarray,
        values: LeafValues | np.ndarray,
        out: np.ndarray,
        n_threads: int,
    ) -> np.ndarray:
        n_threads = min(n_threads, len(X) * self._steps_per_row // STEPS_PER_THREAD + 1)
        longest = min(CHUNK_ROWS, max(WALKS_PER_CALL // len(self._trees), 2048))
        chunk = math.ceil(len(X) / (n_threads * math.ceil(len(X) / (n_threads * longest)))) if len(X) else 0
        # Where many trees read each row, it pays to put its values side by side first.
        by_row = X.flags.c_contiguous or 4 * len(self._trees) >= X.shape[1] + 12
        rows = None if by_row else flat_rows(X)

        def run_chunk(start: int, worker: int) -> None:
            scratch = np.empty((6, CHUNK_ROWS // kernels.TILE), np.uint64)
            stop = min(start + chunk, len(X))
            if rows is None:
                part = flat_rows(np.ascontiguousarray(X[start:stop]))
                kernel(self.routes, part, values, 0, stop - start, scratch, out[start:stop])
            else:
                kernel(self.routes, rows, values, start, stop, scratch, out)

        if len(X) <= chunk:
            run_chunk(0, 0)
        else:
            with ThreadPool(n_threads) as threads:
                threads.map(run_chunk, range(0, len(X), chunk))
        return out


def flat_rows(X: np.ndarray) -> Rows:
    """View a matrix as a flat array and two strides."""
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
    kinds, terms, weights = nodes.kind, nodes.terms, nodes.term_weights
    term_start = np.zeros(1, np.int64) if axis_only else nodes.term_start
    roots = root_indices(trees)
    return Routes(steps, roots, kinds, term_start, terms, weights, words, axis_only, steps_per_sweep)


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


def _pack_leaf_values(trees: Sequence[Tree], tables: list[np.ndarray]) -> LeafValues:
    if tables[0].shape[1] <= MAX_DENSE_WIDTH:
        return LeafValues(np.concatenate(tables).ravel(), np.empty(0, np.uint64), np.empty(0, np.uint32))
    values, counts, columns = [], [], []
    for tree, table in zip(trees, tables, strict=True):
        nodes, column = np.nonzero((table != 0) & (tree.kind == LEAF)[:, None])
        values.append(table[nodes, column])
        counts.append(np.bincount(nodes, minlength=tree.n_nodes))
        columns.append(column.astype(np.uint32))
    start = run_starts(np.concatenate(counts)).astype(np.uint64)
    return LeafValues(np.concatenate(values), start, np.concatenate(columns))
