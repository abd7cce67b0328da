"""Prediction from trees packed for speed."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from treesmith.runtime.threads import ThreadPool
from treesmith.tree import predict_kernels
from treesmith.tree.tree import CATEGORY, LEAF, Tree

CHUNK = 65_536  # rows that share the cost of fetching a tree into the cache
WALKS_PER_CALL = 5_000_000  # so that Ctrl-C is heard
LONGEST_SWEEP = 8
STEPS_PER_THREAD = 200_000  # fewer would not repay starting a thread
WIDEST_DENSE_PAYLOAD = 4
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
        return self._run(predict_kernels.average_leaves, X, self._shares, out, n_threads)

    def scores(self, X: np.ndarray, n_threads: int = 1) -> np.ndarray:
        out = np.empty((len(X), self._trees[0].scores.shape[1]))
        return self._run(predict_kernels.average_leaves, X, self._scores, out, n_threads)

    def answers(self, X: np.ndarray, classes: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """The class with the largest score."""
        if len(self._trees) == 1 and len(X) > self._trees[0].n_nodes:
            best = self._trees[0].scores.argmax(axis=1)
            if classes.dtype == best.dtype:
                return self._leaf_labels(X, classes[best], n_threads)[:, 0]
            return classes.take(self._leaf_labels(X, best, n_threads)[:, 0])
        n_rows = max(MAX_SCORES_HELD // len(classes), 1)
        blocks = (X[start : start + n_rows] for start in range(0, len(X) or 1, n_rows))
        return classes.take(np.concatenate([self.scores(it, n_threads).argmax(axis=1) for it in blocks]))

    def _leaf_labels(self, X: np.ndarray, labels: np.ndarray, n_threads: int) -> np.ndarray:
        return self._run(
            predict_kernels.find_leaves, X, labels, np.empty((len(X), len(self._trees)), np.intp), n_threads
        )

    @cached_property
    def _indices(self) -> np.ndarray:
        return np.concatenate([np.arange(tree.n_nodes) for tree in self._trees])

    @cached_property
    def _shares(self) -> predict_kernels.Payload:
        return _pack_payload(self._trees, [tree.shares for tree in self._trees])

    @cached_property
    def _scores(self) -> predict_kernels.Payload:
        if all(tree.scores is tree.shares for tree in self._trees):
            return self._shares
        return _pack_payload(self._trees, [tree.scores for tree in self._trees])

    def _run(
        self, kernel: Callable[..., None], X: np.ndarray, payload: Any, out: np.ndarray, n_threads: int
    ) -> np.ndarray:
        n_threads = min(n_threads, len(X) * self._steps_per_row // STEPS_PER_THREAD + 1)
        longest = min(CHUNK, max(WALKS_PER_CALL // len(self._trees), 2048))
        chunk = math.ceil(len(X) / (n_threads * math.ceil(len(X) / (n_threads * longest)))) if len(X) else 0
        # Where many trees read each row, it pays to put its values side by side first.
        by_row = X.flags.c_contiguous or 4 * len(self._trees) >= X.shape[1] + 12
        rows = None if by_row else flat_rows(X)

        def run_chunk(start: int, worker: int) -> None:
            scratch, stop = (
                np.empty((6, CHUNK // predict_kernels.TILE), np.uint64),
                min(start + chunk, len(X)),
            )
            if rows is None:
                part = flat_rows(np.ascontiguousarray(X[start:stop]))
                kernel(self.routes, part, payload, 0, stop - start, scratch, out[start:stop])
            else:
                kernel(self.routes, rows, payload, start, stop, scratch, out)

        if len(X) <= chunk:
            run_chunk(0, 0)
        else:
            with ThreadPool(n_threads) as threads:
                threads.map(run_chunk, range(0, len(X), chunk))
        return out


def flat_rows(X: np.ndarray) -> predict_kernels.Rows:
    """View a matrix as a flat array and two strides."""
    by_column = X.flags.f_contiguous and not X.flags.c_contiguous
    values = X.ravel("F" if by_column else "C")
    values.flags.writeable = False  # or Numba would compile a second kernel for writable arrays
    return (
        predict_kernels.Rows(values, 1, len(X)) if by_column else predict_kernels.Rows(values, X.shape[1], 1)
    )


def _pack_routes(trees: Sequence[Tree]) -> predict_kernels.Routes:
    def joined(field: str) -> np.ndarray:
        return np.concatenate([getattr(tree, field) for tree in trees])

    sizes = [tree.n_nodes for tree in trees]
    roots = _starts(np.array(sizes))[:-1]
    kind = joined("kind")
    is_leaf = kind == LEAF
    steps = np.empty(len(kind), predict_kernels.STEP)
    steps["threshold"] = np.where(is_leaf, np.inf, joined("threshold"))
    steps["left"] = np.where(is_leaf, np.arange(len(kind)), joined("left") + np.repeat(roots, sizes))
    steps["test"] = np.maximum(joined("feature"), 0) << predict_kernels.FLAG_BITS | ~(
        joined("missing_left") | is_leaf
    )
    terms, axis_only = joined("terms"), bool(kind.max() < CATEGORY)
    term_start, words = np.zeros(1, np.int64), np.zeros(1, np.uint64)
    if not axis_only:
        term_start = _starts(np.concatenate([np.diff(tree.term_start) for tree in trees]))
        words = _pack_categories(steps, kind, term_start, terms)
    # About a balanced tree's depth, so that a shallow tree needs one sweep.
    steps_per_sweep = min(max(max(sizes).bit_length() // 2 * 2, 2), LONGEST_SWEEP)
    weights = joined("term_weights")
    return predict_kernels.Routes(
        steps, roots, kind, term_start, terms, weights, words, axis_only, steps_per_sweep
    )


def _pack_categories(
    steps: np.ndarray, kind: np.ndarray, term_start: np.ndarray, terms: np.ndarray
) -> np.ndarray:
    """Flag the steps, and return a bit set for each split where that takes little more room than its list."""
    n_terms = np.diff(term_start)
    nodes = np.flatnonzero((kind == CATEGORY) & (n_terms > 0))
    n_words = (terms[term_start[nodes + 1] - 1] >> 6) + 1
    fits = (terms[term_start[nodes]] >= 0) & (n_words <= 2 * n_terms[nodes] + 2)
    nodes, word_start = nodes[fits], 1 + _starts(n_words[fits])
    flags = np.where(kind >= CATEGORY, predict_kernels.HAS_TERMS, 0).astype(np.uint32)
    flags[nodes] = predict_kernels.HAS_BITS
    steps["test"] |= flags
    steps["first_word"][nodes], steps["n_bits"][nodes] = word_start[:-1], 64 * n_words[fits]
    codes, words = (
        terms[np.repeat(flags == predict_kernels.HAS_BITS, n_terms)],
        np.zeros(word_start[-1], np.uint64),
    )
    places = np.repeat(word_start[:-1], n_terms[nodes]) + (codes >> 6)
    np.bitwise_or.at(words, places, np.uint64(1) << (codes & 63).astype(np.uint64))
    return words


def _pack_payload(trees: Sequence[Tree], tables: list[np.ndarray]) -> predict_kernels.Payload:
    if tables[0].shape[1] <= WIDEST_DENSE_PAYLOAD:
        return predict_kernels.Payload(
            np.concatenate(tables).ravel(), np.empty(0, np.uint64), np.empty(0, np.uint32)
        )
    values, counts, columns = [], [], []
    for tree, table in zip(trees, tables, strict=True):
        nodes, column = np.nonzero((table != 0) & (tree.kind == LEAF)[:, None])
        values.append(table[nodes, column])
        counts.append(np.bincount(nodes, minlength=tree.n_nodes))
        columns.append(column.astype(np.uint32))
    start = _starts(np.concatenate(counts)).astype(np.uint64)
    return predict_kernels.Payload(np.concatenate(values), start, np.concatenate(columns))


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
