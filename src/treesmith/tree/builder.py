"""Build trees, and put parts of trees together. No other code lays out the arrays of terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.structs import Flags, Ints
from treesmith.tree.splits import NodeEntries, SplitRule
from treesmith.tree.tree import Structure, Tree

AnyTree = TypeVar("AnyTree", bound=Structure)

_LEAF_ENTRIES = NodeEntries()
_PER_SPLIT = ("kind", "feature", "threshold", "missing_left")


class Terms(NamedTuple):
    """Terms of many splits, with one entry each in all three arrays. `owners` are nodes, and ascend."""

    owners: np.ndarray
    terms: np.ndarray
    weights: np.ndarray


def structure_from_splits(left: Sequence[int], splits: Sequence[SplitRule | None]) -> Structure:
    """The structure with each node's left child and split; -1 and None at a leaf."""
    entries = [_LEAF_ENTRIES if split is None else split.entries() for split in splits]
    kind, feature, threshold, missing_left, terms, term_weights = zip(*entries, strict=True)
    return Structure(
        kind=np.array(kind, np.uint8),
        left=np.array(left, np.int32),
        feature=np.array(feature, np.int32),
        threshold=np.array(threshold, np.float64),
        missing_left=np.array(missing_left, bool),
        term_start=run_starts(list(map(len, terms))),
        terms=np.fromiter(chain.from_iterable(terms), np.int32),
        term_weights=np.fromiter(chain.from_iterable(term_weights), np.float64),
    )


def structure_from_arrays(
    kind: np.ndarray,
    left: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    groups: Sequence[Terms] = (),
) -> Structure:
    """The same in bulk. The terms may come in several groups, such as one for each kind of split."""
    groups = [group for group in groups if len(group.owners)]
    if not groups:
        no_terms = np.zeros(len(kind) + 1, np.int64), np.empty(0, np.int32), np.empty(0)
        return Structure(kind, left, feature, threshold, missing_left, *no_terms)
    owners, terms, weights = map(np.concatenate, zip(*groups, strict=True))
    if len(groups) > 1:
        order = np.argsort(owners, kind="stable")
        terms, weights = terms[order], weights[order]
    term_start = run_starts(np.bincount(owners, minlength=len(kind)))
    terms = terms.astype(np.int32, copy=False)
    return Structure(kind, left, feature, threshold, missing_left, term_start, terms, weights)


def keep_terms(tree: AnyTree, is_kept: np.ndarray) -> AnyTree:
    """Drop the terms that are not marked."""
    term_start = run_starts(is_kept)[tree.term_start]
    terms, weights = tree.terms[is_kept], tree.term_weights[is_kept]
    return replace(tree, term_start=term_start, terms=terms, term_weights=weights)


def replace_splits(tree: AnyTree, splits: Mapping[int, SplitRule]) -> AnyTree:
    """Give these nodes other splits. Their children, and all statistics, stay as they are."""
    if not splits:
        return tree
    sources = np.full(tree.n_nodes, -1)
    sources[list(splits)] = np.arange(len(splits))
    return copy_splits(tree, structure_from_splits([0] * len(splits), list(splits.values())), sources)


def copy_splits(tree: AnyTree, other: Structure, sources: np.ndarray) -> AnyTree:
    """The same in bulk: give each node the split of node `sources[node]` of `other`, unless that is -1."""
    order = np.where(sources >= 0, tree.n_nodes + sources, np.arange(tree.n_nodes))
    return replace(tree, **_take_structure(join_structures([tree, other]), order, tree.left).routing)


def take_nodes(tree: Tree, order: np.ndarray, left: np.ndarray) -> Tree:
    """The tree of these nodes, linked by a new `left`. A split that gets no children becomes a leaf."""
    taken = {name: array[order] for name, array in tree.statistics.items()}
    for name in ("delta", "gain"):
        taken[name][left < 0] = 0.0
    return Tree.of(_take_structure(tree, order, left), **taken)


def kept_nodes(left: np.ndarray, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that remain under the marked splits, with each subtree's together, and their new `left`."""
    order, new_left, stack = np.zeros((3, len(left)), np.int32)
    n_kept = _renumber(left, keep & (left >= 0), order, new_left, stack)
    return order[:n_kept], new_left[:n_kept].copy()


def join_structures(trees: Sequence[Structure]) -> Structure:
    """The nodes of all the trees end to end, each tree's root at its entry of `root_indices`."""
    if len(trees) == 1:
        return trees[0]
    names = (*_PER_SPLIT, "left", "terms", "term_weights")
    arrays = {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in names}
    sizes = [tree.n_nodes for tree in trees]
    offsets = np.repeat(root_indices(trees).astype(np.int32), sizes)
    arrays["left"] = np.where(arrays["left"] < 0, -1, arrays["left"] + offsets)
    if len(arrays["terms"]):
        return Structure(term_start=run_starts(np.concatenate([tree.n_terms for tree in trees])), **arrays)
    return Structure(term_start=np.zeros(sum(sizes) + 1, np.int64), **arrays)


def root_indices(trees: Sequence[Structure]) -> np.ndarray:
    return run_starts([tree.n_nodes for tree in trees])[:-1]


def join_trees(trees: Sequence[Tree]) -> Tree:
    """Like `join_structures`, with the statistics."""
    names = {name for tree in trees for name in tree.statistics}
    return Tree.of(join_structures(trees), **{name: joined_array(trees, name) for name in names})


def joined_array(trees: Sequence[Tree], name: str) -> np.ndarray:
    """One array of all the trees, end to end and otherwise unchanged."""
    return trees[0].array(name) if len(trees) == 1 else np.concatenate([tree.array(name) for tree in trees])


def separate_trees(arrays: Mapping[str, np.ndarray], sizes: Sequence[int]) -> tuple[Tree, ...]:
    """Undo `joined_array` with views. In these arrays, `n_terms` stands for `term_start`."""
    term_start = run_starts(arrays["n_terms"])
    trees = []
    for start, size in zip(run_starts(sizes).tolist(), sizes, strict=False):
        bounds = term_start[start : start + size + 1]
        parts = {name: array[start : start + size] for name, array in arrays.items() if name != "n_terms"}
        terms, weights = (arrays[name][bounds[0] : bounds[-1]] for name in ("terms", "term_weights"))
        parts |= {"term_start": bounds - bounds[0], "terms": terms, "term_weights": weights}
        structure = Structure(**{name: parts.pop(name) for name in Structure.__dataclass_fields__})
        trees.append(Tree.of(structure, **parts))
    return tuple(trees)


def graft(tree: Tree, subtrees: Mapping[int, Tree], keep_children: bool = False) -> Tree:
    """Put each subtree in the place of the node with that index or, to `keep_children`, only its root.

    The same rows reach that node as before, so it keeps their statistics, unless it becomes a leaf.
    """
    trees = [tree, *subtrees.values()]
    joined = join_trees(trees)
    source = np.arange(joined.n_nodes)
    source[list(subtrees)] = root_indices(trees)[1:]
    splits = np.array([place for place, subtree in subtrees.items() if subtree.n_nodes > 1], int)
    for name, array in joined.statistics.items():
        if name not in ("delta", "gain", "is_fixed"):
            array[source[splits]] = array[splits]
    return rearranged(joined, source, joined.left if keep_children else joined.left[source])


def graft_splits(tree: Tree, subtrees: Mapping[int, Tree]) -> Tree:
    """Graft subtrees that may have been grown on another metric. Their scores are NaN until a refit."""
    unscored = {}
    for place, subtree in subtrees.items():
        scores = np.full((subtree.n_nodes, tree.scores.shape[1]), np.nan)
        unscored[place] = replace(subtree.with_scores(scores), decision_override=None, errors=None)
    return graft(tree, unscored)


def swap_subtrees(tree: Tree, places: np.ndarray, other: Tree, sources: np.ndarray) -> Tree:
    """Replace the subtrees at these places by those at `sources` in `other`, which the same rows reach."""
    joined = join_trees([tree, other])
    source = np.arange(joined.n_nodes)
    source[places] = tree.n_nodes + sources
    return rearranged(joined, source, joined.left[source])


def rearranged(tree: Tree, source: np.ndarray, links: np.ndarray) -> Tree:
    """The tree in which place i holds node `source[i]`, and has its left child at place `links[i]`."""
    order, left = kept_nodes(links, np.ones(len(links), bool))
    return take_nodes(tree, source[order], left)


def run_starts(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where each of some consecutive runs begins, and then where the last one ends."""
    result = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=result[1:])
    return result


def run_indices(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges `firsts[i] : firsts[i] + lengths[i]`, one after another."""
    starts = run_starts(lengths)
    return np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])


def _take_structure(tree: Structure, order: np.ndarray, left: np.ndarray) -> Structure:
    is_leaf = left < 0
    arrays = {name: getattr(tree, name)[order] for name in _PER_SPLIT}
    for name, array in arrays.items():
        array[is_leaf] = getattr(_LEAF_ENTRIES, name)
    if not len(tree.terms):
        return structure_from_arrays(left=left, groups=(), **arrays)
    n_terms = np.where(is_leaf, 0, tree.n_terms[order])
    taken = run_indices(tree.term_start[order], n_terms)
    terms, weights = tree.terms[taken], tree.term_weights[taken]
    return Structure(left=left, term_start=run_starts(n_terms), terms=terms, term_weights=weights, **arrays)


@entry_point
def _renumber(left: Ints, keep: Flags, order: Ints, new_left: Ints, stack: Ints) -> int:
    n_kept = n_stacked = 1
    while n_stacked:
        n_stacked -= 1
        node = stack[n_stacked]
        new_left[node] = -1
        if keep[order[node]]:
            new_left[node] = n_kept
            order[n_kept], order[n_kept + 1] = left[order[node]], left[order[node]] + 1
            stack[n_stacked], stack[n_stacked + 1] = n_kept + 1, n_kept
            n_kept, n_stacked = n_kept + 2, n_stacked + 2
    return n_kept
