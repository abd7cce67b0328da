"""Small models with known contents, for the tests of text, rules, pictures and pages."""

from dataclasses import replace

import numpy as np

from treesmith.data.encode import encode
from treesmith.data.schema import Column, Schema
from treesmith.estimators.display import Displayable
from treesmith.tree.builder import structure_from_splits
from treesmith.tree.model import Model
from treesmith.tree.predict import Predictor
from treesmith.tree.splits import AxisCut, CategorySet, ObliqueCut
from treesmith.tree.tree import Tree


def shown(model):
    holder = Displayable()
    holder.model_ = model
    return holder


def cut(feature, threshold, left, right, missing_left=True):
    return {"split": AxisCut(feature, threshold, missing_left), "children": (left, right)}


def among(feature, codes, left, right, missing_left=True):
    return {"split": CategorySet(feature, tuple(codes), missing_left), "children": (left, right)}


def oblique(weights, threshold, left, right):
    split = ObliqueCut(tuple(weights), tuple(weights.values()), threshold)
    return {"split": split, "children": (left, right)}


def model_from(root, columns, classes=("no", "yes")):
    """A classifier whose leaves are lists of class weights, with Gini as its metric."""
    nodes, left = [root], []
    for node in nodes:  # the list grows as nodes split
        left.append(len(nodes) if isinstance(node, dict) else -1)
        nodes += node["children"] if isinstance(node, dict) else ()
    left = np.array(left, np.int32)
    counts = np.array([[0] * len(classes) if isinstance(node, dict) else node for node in nodes], float)
    for node in np.flatnonzero(left >= 0)[::-1]:
        counts[node] = counts[left[node]] + counts[left[node] + 1]
    weight = counts.sum(axis=1)
    shares = counts / weight[:, None]
    gini = 1 - (shares**2).sum(axis=1)
    total = gini * weight
    gain = np.where(left >= 0, total - total[left] - total[left + 1], 0)
    tree = Tree.of(
        structure_from_splits(left, [node["split"] if isinstance(node, dict) else None for node in nodes]),
        n_rows=weight.round(),
        weight=weight,
        metric=gini,
        delta=gain / weight,
        gain=gain,
        shares=shares,
    )
    columns = tuple(column if isinstance(column, Column) else Column(column) for column in columns)
    return Model(Schema(columns, np.array(classes)), (tree,), metric_name="Gini")


def with_arrays(model, **arrays):
    tree = model.trees[0]
    return replace(model, trees=(Tree.of(tree, **tree.statistics | arrays),))


def without_figures(model):
    """As if written by hand: no node has seen any rows."""
    tree = model.trees[0]
    unknown = dict.fromkeys(("n_rows", "weight", "metric", "delta", "gain"), np.full(tree.n_nodes, np.nan))
    return with_arrays(model, **unknown)


def passengers():
    return model_from(cut(0, 2.0, cut(1, 17.5, [3, 32], [151, 173], False), [270, 85]), ["Pclass", "Age"])


def always_yes(model):
    """The metric finds the second class best in every node, whatever the majority."""
    return with_arrays(model, scores=np.tile([0.0, 1.0], (model.trees[0].n_nodes, 1)))


def uplift():
    """A regressor with a score and a standard error for each of two treatments."""
    model = with_arrays(
        model_from(cut(0, 30, [10, 20], [10, 5]), ["Age"]),
        shares=np.ones((3, 1)),
        scores=np.array([[0.1, 0.2], [0.25, -0.5], [-0.125, 1.5]]),
        errors=np.array([[0.01, 0.02], [0.03, 0.04], [0.05, 0.06]]),
    )
    return replace(model, schema=replace(model.schema, classes=None), score_names=("mail", "call"))


def chain(depth):
    """Leaf k takes the rows with k - 1 < x <= k."""
    node = [0, 1]
    for threshold in reversed(range(depth)):
        node = cut(0, threshold, [1, 0], node)
    return model_from(node, ["x"])


def balanced(n_leaves):
    """Leaf k takes the rows with k - 1 < x <= k."""

    def grow(low, high):
        middle = (low + high) // 2
        return (
            [1 + low % 3, 2] if high - low == 1 else cut(0, middle - 1, grow(low, middle), grow(middle, high))
        )

    return model_from(grow(0, n_leaves), ["x"])


def leaves_of(model, rows):
    return Predictor(model.trees).leaves(encode(rows, model.schema))
