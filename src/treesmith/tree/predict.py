"""Prediction from trees packed for speed."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from treesmith.threads import Team
from treesmith.tree import walk
from treesmith.tree.tree import CATEGORY, LEAF, OBLIQUE, Tree

CHUNK = 65_536  # rows that share the cost of fetching a tree into the cache
WALKS_PER_CALL = 5_000_000  # so that Ctrl-C is heard
LONGEST_SWEEP = 8
WALKS_PER_THREAD = 30_000  # fewer would not repay starting a thread
WIDEST_DENSE_PAYLOAD = 4


class Predictor:
    """Sends the rows of an encoded matrix down some trees."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self._trees = trees
        self.routes = _pack_routes(trees)

    def leaves(self, X: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """The index of each row's leaf in each tree."""
        out = np.empty((len(X), len(self._trees)), np.intp)
        self._run(walk.find_leaves, X, (), out, n_threads)
        return out

    def shares(self, X: np.ndarray, n_threads: int = 1) -> np.ndarray:
        out = np.empty((len(X), self._trees[0].shares.shape[1]))
        self._run(walk.average_leaves, X, (self._shares,), out, n_threads)
        return out

    def scores(self, X: np.ndarray, n_threads: int = 1) -> np.ndarray:
        out = np.empty((len(X), self._trees[0].scores.shape[1]))
        self._run(walk.average_leaves, X, (self._scores,), out, n_threads)
        return out

    def answers(self, X: np.ndarray, classes: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """The class with the largest score."""
        if len(self._trees) == 1 and len(X) > self._trees[0].n_nodes:
            return classes[self._trees[0].scores.argmax(axis=1)].take(self.leaves(X, n_threads)[:, 0])
        return classes.take(self.scores(X, n_threads).argmax(axis=1))

    @cached_property
    def _shares(self) -> walk.Payload:
        return _pack_payload(self._trees, [tree.shares for tree in self._trees])

    @cached_property
    def _scores(self) -> walk.Payload:
        if all(tree.scores is tree.shares for tree in self._trees):
            return self._shares
        return _pack_payload(self._trees, [tree.scores for tree in self._trees])

    def _run(
        self, kernel: Callable[..., None], X: np.ndarray, payload: tuple, out: np.ndarray, n_threads: int
    ) -> None:
        rows = flat_rows(X)
        n_threads = min(n_threads, len(X) * len(self._trees) // WALKS_PER_THREAD + 1)
        longest = min(CHUNK, max(WALKS_PER_CALL // len(self._trees), 2048))
        chunk = math.ceil(len(X) / (n_threads * math.ceil(len(X) / (n_threads * longest)))) if len(X) else 0
        scratch = np.empty((n_threads, 5, walk.TILE), np.uint64)

        def run_chunk(start: int, worker: int) -> None:
            kernel(self.routes, rows, *payload, start, min(start + chunk, len(X)), scratch[worker], out)

        if len(X) <= chunk:
            run_chunk(0, 0)
        else:
            with Team(n_threads) as team:
                team.map(run_chunk, range(0, len(X), chunk))


def flat_rows(X: np.ndarray) -> walk.Rows:
    """View a matrix as a flat array and two strides."""
    by_column = X.flags.f_contiguous and not X.flags.c_contiguous
    values = X.ravel("F" if by_column else "C")
    values.flags.writeable = False  # or Numba would compile a second kernel for writable arrays
    return walk.Rows(values, 1, len(X)) if by_column else walk.Rows(values, X.shape[1], 1)


def _pack_routes(trees: Sequence[Tree]) -> walk.Routes:
    def joined(field: str) -> np.ndarray:
        return np.concatenate([getattr(tree, field) for tree in trees])

    sizes = [tree.n_nodes for tree in trees]
    roots = _starts(np.array(sizes))[:-1]
    kind = joined("kind")
    is_leaf = kind == LEAF
    flags = (
        ~(joined("missing_left") | is_leaf) * np.uint8(walk.MISSING_RIGHT)
        | (kind == CATEGORY) * np.uint8(walk.IS_CATEGORY)
        | (kind == OBLIQUE) * np.uint8(walk.IS_OBLIQUE)
    )
    steps = np.empty(len(kind), walk.STEP)
    steps["threshold"] = np.where(is_leaf, np.inf, joined("threshold"))
    steps["left"] = np.where(is_leaf, np.arange(len(kind)), joined("left") + np.repeat(roots, sizes))
    steps["test"] = np.maximum(joined("feature"), 0) << walk.FLAG_BITS | flags
    terms = joined("terms")
    axis_only = bool(kind.max() < CATEGORY)
    term_start = _starts(
        np.concatenate([np.diff(tree.term_start[: 1 if axis_only else None]) for tree in trees])
    )
    # About a balanced tree's depth, so that a shallow tree needs one sweep.
    steps_per_sweep = min(max(sizes).bit_length(), LONGEST_SWEEP + 1) - 1
    word_start, words = _pack_bit_sets(kind[: len(term_start) - 1], term_start, terms)
    return walk.Routes(
        steps, roots, term_start, terms, joined("term_weights"), word_start, words, axis_only, steps_per_sweep
    )


def _pack_bit_sets(kind: np.ndarray, term_start: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, ...]:
    """A bit set for each category split where it takes little more room than the list of categories."""
    n_terms = np.diff(term_start)
    nodes = np.flatnonzero((kind == CATEGORY) & (n_terms > 0))
    needed = (terms[term_start[nodes + 1] - 1] >> 6) + 1
    n_words = np.zeros(len(kind), np.int64)
    n_words[nodes] = needed * ((terms[term_start[nodes]] >= 0) & (needed <= 2 * n_terms[nodes] + 2))
    word_start = _starts(n_words)
    words = np.zeros(word_start[-1], np.uint64)
    owners = np.repeat(np.arange(len(kind)), n_terms)
    packed = np.flatnonzero(n_words[owners])
    codes = terms[packed]
    bits = np.uint64(1) << (codes & 63).astype(np.uint64)
    np.bitwise_or.at(words, word_start[owners[packed]] + (codes >> 6), bits)
    return word_start, words


def _pack_payload(trees: Sequence[Tree], tables: list[np.ndarray]) -> walk.Payload:
    if tables[0].shape[1] <= WIDEST_DENSE_PAYLOAD:
        return walk.Payload(np.concatenate(tables).ravel(), np.empty(0, np.uint64), np.empty(0, np.uint32))
    values, counts, columns = [], [], []
    for tree, table in zip(trees, tables, strict=True):
        nodes, column = np.nonzero((table != 0) & (tree.kind == LEAF)[:, None])
        values.append(table[nodes, column])
        counts.append(np.bincount(nodes, minlength=tree.n_nodes))
        columns.append(column.astype(np.uint32))
    start = _starts(np.concatenate(counts)).astype(np.uint64)
    return walk.Payload(np.concatenate(values), start, np.concatenate(columns))


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
