from dataclasses import replace

import numpy as np
import pytest

from tests.random_trees import random_model, random_tree
from treesmith.formats.validation import validate_model
from treesmith.tree import builder
from treesmith.tree.splits import AxisCut, CategorySet, ObliqueCut, split_at
from treesmith.tree.tree import CATEGORY, OBLIQUE

MODEL = random_model(1, forest=False, classifier=True)
seeds = pytest.mark.parametrize("seed", range(6))


def tree_of(seed, n_scores=None):
    return random_tree(np.random.default_rng(seed), MODEL.schema, n_scores=n_scores)


def splits_of(tree):
    return [split_at(tree, node) if tree.left[node] >= 0 else None for node in range(tree.n_nodes)]


def nested(tree, node=0):
    """A subtree's splits and its leaves' rows, whatever the order of its nodes."""
    if (left := tree.left[node]) < 0:
        return tree.n_rows[node]
    return split_at(tree, node), nested(tree, left), nested(tree, left + 1)


def assert_same_arrays(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, strict=True, err_msg=name)


def assert_sound(tree):
    validate_model(replace(MODEL, trees=(tree,)))


@seeds
def test_building_in_bulk_and_from_records_gives_the_same_arrays(seed):
    tree = tree_of(seed)
    masks = [tree.kind[tree.term_owners] == kind for kind in (OBLIQUE, CATEGORY)]
    groups = [builder.Terms(tree.term_owners[m], tree.terms[m], tree.term_weights[m]) for m in masks]
    in_bulk = builder.structure_from_arrays(
        tree.kind, tree.left, tree.feature, tree.threshold, tree.missing_left, groups
    )
    assert_same_arrays(in_bulk.routing, builder.structure_from_splits(tree.left, splits_of(tree)).routing)


@seeds
def test_replacing_some_splits_leaves_all_else(seed):
    tree = tree_of(seed)
    rules = [ObliqueCut((1, 0), (2.0, -1.0), 0.5), CategorySet(7, (1, 4), True), AxisCut(2, 3.0)]
    new = dict(zip(np.flatnonzero(tree.left >= 0)[::-2].tolist(), rules, strict=False))
    changed = builder.replace_splits(tree, new)
    assert splits_of(changed) == [new.get(node, split) for node, split in enumerate(splits_of(tree))]
    assert_same_arrays(changed.statistics, tree.statistics)
    assert_sound(changed)


def test_dropping_terms_shortens_only_their_splits():
    splits = [ObliqueCut((0, 1, 2), (1.0, 0.0, 3.0), 0.5), CategorySet(7, (1, 4)), None, None, None]
    structure = builder.structure_from_splits([1, 3, -1, -1, -1], splits)
    shorter = builder.keep_terms(structure, np.array([True, False, True, True, True]))
    assert splits_of(shorter) == [ObliqueCut((0, 2), (1.0, 3.0), 0.5), *splits[1:]]


def test_joined_trees_keep_their_subtrees_and_come_apart_again():
    trees = [tree_of(seed) for seed in range(4)]
    joined = builder.join_trees(trees)
    assert [nested(joined, root) for root in builder.root_indices(trees)] == list(map(nested, trees))
    names = {*joined.routing, *joined.statistics, "n_terms"} - {"term_start"}
    arrays = {name: builder.joined_array(trees, name) for name in names}
    separated = builder.separate_trees(arrays, [tree.n_nodes for tree in trees])
    for found, tree in zip(separated, trees, strict=True):
        assert_same_arrays(found.routing | found.statistics, tree.routing | tree.statistics)


@seeds
def test_a_graft_brings_its_subtree_and_the_node_keeps_its_rows(seed):
    tree, subtree = tree_of(seed), tree_of(seed + 10)
    grafted = builder.graft(tree, {1: subtree})
    assert nested(grafted) == (split_at(tree, 0), nested(subtree), nested(tree, 2))
    assert (grafted.n_rows[1], grafted.delta[1]) == (tree.n_rows[1], subtree.delta[0])
    assert nested(builder.graft(tree, {0: subtree}, keep_children=True))[1:] == nested(tree)[1:]
    assert_sound(grafted)


def test_splits_are_grafted_whatever_the_width_of_their_scores():
    tree, subtree = tree_of(0), tree_of(1, n_scores=7)
    grafted = builder.graft_splits(tree, {1: subtree})
    assert nested(grafted, 1) == nested(subtree)
    assert grafted.scores.shape == grafted.shares.shape
    assert np.isnan(grafted.scores).all(axis=1).sum() == subtree.n_nodes - 1


def test_subtrees_are_swapped_in_from_anywhere_in_another_tree():
    tree, other = tree_of(0), tree_of(1)
    swapped = builder.swap_subtrees(tree, np.array([2]), other, np.array([1]))
    assert nested(swapped) == (split_at(tree, 0), nested(tree, 1), nested(other, 1))
    assert_sound(swapped)
