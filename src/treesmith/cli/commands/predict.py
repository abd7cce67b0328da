"""`treesmith predict`."""

from argparse import Namespace
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from treesmith.cli.inputs import ReadingRecord, open_new_file
from treesmith.cli.metric_option import stored_metric
from treesmith.cli.output import check_output, write_tables
from treesmith.cli.reading.cells import Cells
from treesmith.data.schema import Column
from treesmith.estimators.base import TreeEstimator
from treesmith.estimators.storage import load
from treesmith.metrics.resolved import resolve_metric
from treesmith.tree.shape import numbers
from treesmith.tree.wording import node_number_text
from treesmith.views.node_text import score_labels
from treesmith.views.rules import leaf_rules


def run(options: Namespace) -> None:
    check_output(options.output, options.model, options.data)
    estimator = load(options.model)
    output = _OutputColumns(estimator, options)
    cost_names = _cost_columns(estimator, options) if options.known_costs else []
    with open_new_file(options, estimator.model_.schema, ReadingRecord.of(estimator.model_)) as new:
        copied = new.file.positions(new.file.names_for(options.copy))
        costs = new.file.positions(cost_names)
        features = new.feature_positions(copied + costs)

        def predict(batch: dict[int, Cells]) -> pa.Table:
            X = new.table(new.features([batch[position] for position in features]))
            known = {
                name: new.reader.read(batch[position], Column(name)).complete("a cost")
                for name, position in zip(cost_names, costs, strict=True)
            }
            copies = [batch[position] for position in copied]
            added = output.columns(X, known)
            names = [*(cells.name for cells in copies), *added]
            return pa.table([*(cells.values for cells in copies), *added.values()], names=names)

        write_tables(map(predict, new.file.batches(features + copied + costs)), options.output)
    new.tell_unseen()


def _cost_columns(estimator: TreeEstimator, options: Namespace) -> list[str]:
    names = stored_metric(estimator).named_columns
    if not names or not resolve_metric(estimator.metric).has_answers:
        raise ValueError(
            "--known-costs needs a model whose costs are columns, as with --metric cost:fn=amount."
        )
    if options.reasons:
        raise ValueError("--reasons cannot go with --known-costs, which may overrule a leaf's answer.")
    return names


class _OutputColumns:
    """Makes the columns that the options ask for: predictions, probabilities, leaves and reasons."""

    def __init__(self, estimator: TreeEstimator, options: Namespace) -> None:
        self._estimator = estimator
        self._model = estimator.model_
        self._with_probabilities = options.probabilities
        self._by_node = {}
        if options.probabilities and self._model.schema.classes is None:
            raise ValueError("--probabilities needs a classifier, and this model predicts numbers.")
        if options.reasons:
            if self._model.is_forest:
                raise ValueError("--reasons needs a single tree: no one rule explains a forest's answer.")
            tree = self._model.trees[0]
            rules = leaf_rules(self._model.schema, tree)
            leaves = numbers(tree)
            self._by_node = {
                "leaf": pa.array(leaves if max(leaves) < 2**63 else map(node_number_text, leaves)),
                "reason": pa.array([rules.get(node, "") for node in range(tree.n_nodes)]),
            }

    def columns(self, table: pa.Table, costs: dict[str, np.ndarray]) -> dict[str, pa.Array]:
        predictions = self._estimator.predict(table, costs) if costs else self._estimator.predict(table)
        if predictions.ndim == 2:
            columns = _labelled("prediction", score_labels(self._model), predictions)
        elif predictions.dtype.kind in "OUT":
            columns = {"prediction": pa.array(_as_text(predictions), pa.string()).dictionary_encode()}
        else:
            columns = {"prediction": predictions}
        if self._with_probabilities:
            probabilities = self._estimator.predict_proba(table)
            columns |= _labelled("probability", self._estimator.classes_, probabilities)
        if self._by_node:
            leaves = self._estimator.apply(table)
            columns["leaf"] = self._by_node["leaf"].take(leaves)
            columns["reason"] = pa.DictionaryArray.from_arrays(leaves, self._by_node["reason"])
        return columns


def _as_text(answers: np.ndarray) -> np.ndarray:
    """Actions may be text beside classes that are numbers."""
    return answers.astype(str) if answers.dtype == object else answers


def _labelled(prefix: str, labels: Iterable[object], matrix: np.ndarray) -> dict[str, pa.Array]:
    return {f"{prefix}_{label}": values for label, values in zip(labels, matrix.T, strict=True)}
