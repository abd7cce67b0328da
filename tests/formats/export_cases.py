"""Models that every export is tried on, and what `predict` says of them."""

from dataclasses import replace

import numpy as np

from tests.random_trees import random_model
from treesmith.data.encode import encode
from treesmith.data.schema import Column, Schema
from treesmith.tree.builder import structure_from_splits
from treesmith.tree.model import Model
from treesmith.tree.predict import Predictor
from treesmith.tree.splits import AxisCut
from treesmith.tree.tree import AXIS, NODE_NUMBERS, Tree


def predictions(model, rows):
    """The answers and the class shares."""
    predictor, matrix = Predictor(model.trees), encode(rows, model.schema)
    classes = model.schema.classes
    answers = predictor.scores(matrix) if classes is None else predictor.answers(matrix, classes)
    return answers, predictor.shares(matrix)


def staircase(thresholds, column=None, missing_left=False):
    """A regression tree as deep as its ascending thresholds are many, which says how many lie below x."""
    n_nodes = 2 * len(thresholds) + 1
    left, splits = [-1] * n_nodes, [None] * n_nodes
    left[:-1:2] = range(1, n_nodes, 2)
    splits[:-1:2] = [AxisCut(0, threshold, missing_left) for threshold in thresholds]
    values = (np.arange(n_nodes) // 2).astype(float)[:, None]
    unknown = dict.fromkeys(NODE_NUMBERS, np.full(n_nodes, np.nan))
    tree = Tree.of(structure_from_splits(left, splits), shares=values, **unknown)
    return Model(Schema((column or Column("x"),)), (tree,))


def large_forest(n_trees, classifier, seed=0):
    """Many small trees, whose coarse scores tie or not according to the order of their additions."""
    model = random_model(seed, forest=True, classifier=classifier, depth=1, kinds=(AXIS,))
    rng = np.random.default_rng(seed)
    trees = [model.trees[k % len(model.trees)] for k in range(n_trees)]
    return replace(
        model,
        trees=tuple(tree.with_scores(rng.integers(4, size=tree.scores.shape) / 10) for tree in trees),
    )
