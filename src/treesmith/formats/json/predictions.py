"""A node's probabilities or values, and a metric's scores, to and from their JSON keys.

`value` and `values` always hold. A classifier's `exported_values` records what they were at export: it gives
the last bits of a binary node's first probability, and it shows when an edit has left `scores` out of date.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treesmith.data.actions import implied_shares, one_hot
from treesmith.data.schema import Schema
from treesmith.formats.handwritten import PROBABILITY_SUM_TOLERANCE, NameIndex, shown
from treesmith.formats.json.labels import plain_labels
from treesmith.formats.json.params import spell
from treesmith.formats.json.schema import JsonNode
from treesmith.formats.validation import PROBABILITY_ROUNDING

_ONLY_FOR_CLASSES = frozenset({"values", "label", "scores", "exported_values"})
_ONLY_FOR_REGRESSION = frozenset({"other_values", "mean", "other_means"})


class NodePrediction(NamedTuple):
    """One node's rows of a tree's tables. None where the node does not say."""

    shares: Sequence[float] | None
    scores: Sequence[float] | None
    errors: Sequence[float] | None
    decision_override: int = -1


class RegressionKeys:
    """Reads and writes what a regressor's nodes predict."""

    def __init__(self, n_targets: int) -> None:
        self._n_targets = n_targets

    def write(self, prediction: NodePrediction) -> dict[str, Any]:
        assert prediction.shares is not None
        value, *others = prediction.scores or prediction.shares
        keys: dict[str, Any] = {"value": value} if math.isfinite(value) else {}
        if others:
            keys["other_values"] = [spell(other) for other in others]
        if prediction.scores is not None:
            keys["mean"], *other_means = map(spell, prediction.shares)
            if other_means:
                keys["other_means"] = other_means
        return keys | _write_errors(prediction)

    def read(self, node: JsonNode) -> NodePrediction:
        _forbid(node, _ONLY_FOR_CLASSES, "task is true, which means regression")
        if "value" not in node and node["is_leaf"]:
            raise ValueError("value is missing, and a leaf needs it")
        if "value" not in node and _ONLY_FOR_REGRESSION.isdisjoint(node):
            return NodePrediction(None, None, _read_errors(node))
        values = [node.get("value", math.nan), *map(float, node.get("other_values", ()))]
        others = node.get("other_means", values[1 : self._n_targets])
        means = [float(node.get("mean", values[0])), *map(float, others)]
        if len(means) != self._n_targets:
            key = "other_means" if "other_means" in node else "other_values"
            raise ValueError(
                f"{key} has {len(others)} numbers, but needs {self._n_targets - 1}: one for each of "
                "params.targets after the first"
            )
        are_means = len(values) == self._n_targets and "mean" not in node and "other_means" not in node
        return NodePrediction(means, None if are_means else values, _read_errors(node))


class _Labels:
    """The classes or the actions, as a file names them."""

    def __init__(self, labels: np.ndarray, noun: str) -> None:
        self.plain = plain_labels(labels)
        self._noun = noun
        by_label = {label: index for index, label in enumerate(self.plain)}
        # An object's keys are text, whatever the labels are.
        by_text = {shown(label): index for label, index in by_label.items() if not isinstance(label, str)}
        self._index = NameIndex(by_text | by_label)

    def find(self, label: Any, key: str) -> int:
        index = self._index.find(label)
        if index is None:
            hint = self._index.suggest(label)
            raise ValueError(f"{key} is {shown(label)}, but the {self._noun} are {shown(self.plain)}{hint}")
        return index


class ClassKeys:
    """Reads and writes what a classifier's nodes predict."""

    def __init__(self, schema: Schema) -> None:
        assert schema.classes is not None
        self._schema = schema
        self._n_classes = len(schema.classes)
        self._classes = _Labels(schema.classes, "classes")
        self._answers = self._classes if schema.actions is None else _Labels(schema.actions, "actions")

    def write(self, prediction: NodePrediction) -> dict[str, Any]:
        assert prediction.shares is not None
        shares = prediction.shares
        keys: dict[str, Any] = {}
        if prediction.scores is not None:
            keys["scores"] = [spell(score) for score in prediction.scores]
        if math.isnan(sum(shares)):
            return keys | _write_errors(prediction)
        is_binary = self._n_classes == 2
        if keys or (is_binary and shares[0] != 1 - shares[1]):
            keys["exported_values"] = list(shares)  # a copy, or an edit of `values` would change both
        if prediction.decision_override >= 0:
            keys["label"] = self._answers.plain[prediction.decision_override]
        return ({"value": shares[1]} if is_binary else {"values": shares}) | keys | _write_errors(prediction)

    def read(self, node: JsonNode) -> NodePrediction:
        _forbid(node, _ONLY_FOR_REGRESSION, "task is false, which means classification")
        shares = self._read_shares(node)
        scores = [float(score) for score in node["scores"]] if "scores" in node else None
        if "exported_values" in node and shares is not None:
            shares = self._compare_with_export(node, shares)
        chosen = self._answers.find(node["label"], "label") if "label" in node else -1
        if self._schema.actions is not None:
            scores = self._action_scores(scores, chosen, is_needed=shares is not None)
        elif scores is not None:
            self._one_per_class(scores, "scores")
        if chosen >= 0 and shares is None:
            shares = implied_shares(self._schema, chosen)
            chosen = -1 if scores is None else chosen  # a probability of 1 needs no override
        if shares is None and node["is_leaf"]:
            raise ValueError(
                f"{'value' if self._n_classes == 2 else 'values'} is missing, and a leaf needs it"
            )
        return NodePrediction(shares, scores, _read_errors(node), chosen)

    def _read_shares(self, node: JsonNode) -> list[float] | None:
        if "values" in node:
            shares = self._read_values(node["values"])
            if "value" in node and shares[1:] != [node["value"]]:
                raise ValueError("value and values disagree; delete one of them")
            return shares
        if "value" not in node:
            return None
        value = node["value"]
        if self._n_classes == 2:
            _check_probability(value, "value")
            return [1 - value, value]
        if self._n_classes == 1 and value == 0:  # how obliquetree writes a tree that saw one class
            return [1.0]
        raise ValueError(f"value is for two classes, but n_classes is {self._n_classes}: use values")

    def _read_values(self, values: list[float] | dict[str, float]) -> list[float]:
        if isinstance(values, dict):
            by_class = {
                self._classes.find(label, "a key of values"): share for label, share in values.items()
            }
            values = [by_class.get(index, 0.0) for index in range(self._n_classes)]
        self._one_per_class(values, "values")
        for extreme in (min(values), max(values)):
            _check_probability(extreme, f"values[{values.index(extreme)}]")
        if abs(sum(values) - 1) > PROBABILITY_SUM_TOLERANCE:
            raise ValueError(f"values sum to {sum(values):.10g}, but probabilities must sum to 1")
        return values

    def _compare_with_export(self, node: JsonNode, shares: list[float]) -> list[float]:
        exported = self._one_per_class(node["exported_values"], "exported_values")
        if "values" not in node and self._n_classes == 2 and shares[1] == exported[1]:
            if abs(shares[0] - exported[0]) > PROBABILITY_SUM_TOLERANCE:
                raise ValueError("exported_values was changed; to change the probabilities, edit value")
            return exported
        if shares != exported and "scores" in node:
            edited = "values" if "values" in node else "value"
            raise ValueError(
                f"{edited} was edited, but scores decides the answer here; delete scores to answer with the "
                "likeliest class, or delete exported_values to keep the scores"
            )
        return shares

    def _action_scores(self, scores: list[float] | None, chosen: int, is_needed: bool) -> list[float] | None:
        """Probabilities do not say which action to take."""
        n_actions = len(self._answers.plain)
        if scores is not None and len(scores) != n_actions:
            raise ValueError(f"scores has {len(scores)} entries, but there are {n_actions} actions")
        if scores is None and chosen < 0 and is_needed:
            raise ValueError("label or scores is missing; one of them must choose among the actions")
        return one_hot(chosen, n_actions) if scores is None and chosen >= 0 else scores

    def _one_per_class(self, numbers: list[float], key: str) -> list[float]:
        if len(numbers) != self._n_classes:
            raise ValueError(f"{key} has {len(numbers)} entries, but n_classes is {self._n_classes}")
        return numbers


def prediction_keys(schema: Schema) -> RegressionKeys | ClassKeys:
    return RegressionKeys(schema.n_shares) if schema.classes is None else ClassKeys(schema)


def _forbid(node: JsonNode, keys: frozenset[str], reason: str) -> None:
    if not keys.isdisjoint(node):
        raise ValueError(f"{min(keys.intersection(node))} does not belong here: {reason}")


def _check_probability(number: float, key: str) -> None:
    if not -PROBABILITY_ROUNDING <= number <= 1 + PROBABILITY_ROUNDING:
        raise ValueError(f"{key} is {number}, but a probability is between 0 and 1")


def _write_errors(prediction: NodePrediction) -> dict[str, Any]:
    return {} if prediction.errors is None else {"errors": [spell(error) for error in prediction.errors]}


def _read_errors(node: JsonNode) -> list[float] | None:
    return [float(error) for error in node["errors"]] if "errors" in node else None
