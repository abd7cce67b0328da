"""Models that every export is tried on, and what `predict` says of them."""

from dataclasses import replace

import numpy as np

from tests.random_trees import random_model
from treesmith.data.encode import encode
from treesmith.data.schema import Column, Schema
from treesmith.tree.model import Model
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import AXIS, LEAF, Tree


def predictions(model, rows):
    """The answers and the class shares."""
    predictor, matrix = Predictor(model.trees), encode(rows, model.schema)
    scores, classes = predictor.scores(matrix), model.schema.classes
    return (scores if classes is None else classes[scores.argmax(axis=1)]), predictor.shares(matrix)


def staircase(thresholds, column=None, missing_left=False):
    """A regression tree as deep as its ascending thresholds are many, which says how many lie below x."""
    n_nodes = 2 * len(thresholds) + 1
    nodes = np.arange(n_nodes)
    is_split = (nodes % 2 == 0) & (nodes < n_nodes - 1)
    threshold = np.zeros(n_nodes)
    threshold[is_split] = thresholds
    values, unknown = (nodes // 2).astype(float)[:, None], np.full(n_nodes, np.nan)
    tree = Tree(
        np.where(is_split, AXIS, LEAF).astype(np.uint8),
        np.where(is_split, nodes + 1, -1).astype(np.int32),
        np.where(is_split, 0, -1).astype(np.int32),
        threshold,
        is_split & missing_left,
        np.zeros(n_nodes + 1, np.int64),
        np.zeros(0, np.int32),
        np.zeros(0),
        *[unknown] * 5,
        shares=values,
        scores=values,
    )
    return Model(Schema((column or Column("x"),)), (tree,))


def large_forest(n_trees, classifier, seed=0):
    """Many small trees, whose coarse scores tie or not according to the order of their additions."""
    model = random_model(seed, forest=True, classifier=classifier, depth=1, kinds=(AXIS,))
    rng = np.random.default_rng(seed)
    trees = [model.trees[k % len(model.trees)] for k in range(n_trees)]
    return replace(
        model,
        trees=tuple(replace(tree, scores=rng.integers(4, size=tree.scores.shape) / 10) for tree in trees),
    )
