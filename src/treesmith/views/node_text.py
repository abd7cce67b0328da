"""A node's statistics as text. One that the tree does not know gives an empty string."""

import math

import numpy as np

from treesmith.tree.model import Model
from treesmith.tree.tree import Tree
from treesmith.tree.wording import printable


def rounded_text(value: float, digits: int | None = None, grouped: bool = False) -> str:
    """Round to `digits` decimals or, by default, to four significant digits but never coarser than units."""
    if math.isnan(value):
        return ""
    if digits is not None:
        return repr(round(float(value), digits) + 0.0)
    comma = "," if grouped else ""
    return format(value + 0.0, comma + (".0f" if 1000 <= abs(value) < 1e15 else ".4g"))


def signed(text: str) -> str:
    return text if not text or text.startswith("-") or not text.strip("0.") else "+" + text


def amount_text(value: float, digits: int | None = None, grouped: bool = False) -> str:
    """A count or a weight: an integer if it is whole but for the rounding in share times weight."""
    if abs(value) < 1e15 and math.isclose(value, round(value), rel_tol=1e-12):
        return format(round(value), "," if grouped else "")
    return rounded_text(value, digits, grouped)


def percent_text(share: float) -> str:
    """A whole percentage that never passes off a few as none, nor most as all."""
    if math.isnan(share):
        return ""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def sizes(tree: Tree) -> np.ndarray:
    """Each node's total weight or, where only that is known, its rows."""
    return np.where(np.isnan(tree.weight), tree.n_rows, tree.weight)


def is_placeholder(tree: Tree, node: int) -> bool:
    """Whether the node is a split that has seen no rows, and only has the mean of its leaves' predictions."""
    return (
        tree.left.item(node) >= 0
        and math.isnan(tree.weight.item(node))
        and math.isnan(tree.n_rows.item(node))
    )


def is_counted(tree: Tree, node: int) -> bool:
    """Whether the weight of each class among the node's rows is known."""
    return tree.weight.item(node) > 0 and not math.isnan(tree.observed_shares.item(node, 0))


def is_clipped(tree: Tree, node: int) -> bool:
    """Whether `monotonic_cst` or calibration moved the node's probabilities from the shares of its rows."""
    return tree.observed_shares.item(node, -1) != tree.shares.item(node, -1)


def class_mix(tree: Tree, node: int) -> np.ndarray:
    """The shares of the node's rows or, where those are not known, its probabilities."""
    return (tree.observed_shares if is_counted(tree, node) else tree.shares)[node]


def known_decision(tree: Tree, node: int) -> int | None:
    """The answer that a node gives, unless it has no prediction of its own."""
    is_unknown = is_placeholder(tree, node) or np.isnan(tree.scores[node]).any()
    return None if is_unknown else tree.decision.item(node)


def score_labels(model: Model) -> list[str]:
    """The names of a regressor's scores."""
    count = model.trees[0].scores.shape[1]
    if len(model.score_names) == count:
        return list(model.score_names)
    if model.predicts_targets:
        return model.schema.target_labels
    return ["value"] if count == 1 else [f"value {position}" for position in range(count)]


def score_texts(
    model: Model, tree: Tree, node: int, digits: int | None = None, grouped: bool = False
) -> list[tuple[str, str]]:
    """A regressor's known scores at a node, each as its name and `value ± standard error`."""
    texts = []
    for position, label in enumerate(score_labels(model)):
        value = rounded_text(tree.scores[node, position], digits, grouped)
        error = "" if tree.errors is None else rounded_text(tree.errors[node, position], digits, grouped)
        if value and not is_placeholder(tree, node):
            texts.append((printable(label), f"{value} ± {error}" if error else value))
    return texts
