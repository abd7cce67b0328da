"""`treesmith predict`."""

from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa

from treesmith.cli import inputs
from treesmith.cli.metric_option import stored_metric
from treesmith.cli.output import check_output, write_tables
from treesmith.cli.reading.cells import Cells
from treesmith.data.schema import Column
from treesmith.estimators.storage import load
from treesmith.tree.shape import numbers
from treesmith.tree.wording import node_number_text
from treesmith.views.node_text import score_labels
from treesmith.views.rules import leaf_rules


def run(options: Namespace) -> None:
    check_output(options.output, options.model, options.data)
    estimator = load(options.model)
    answers, schema = _Answers(estimator, options), estimator.model_.schema
    cost_names = _cost_columns(estimator, options) if options.known_costs else []
    remembered = inputs.remembered_settings(estimator)
    with inputs.open_new_rows(options, schema, remembered) as file:
        reader = inputs.column_reader(file, options, remembered)
        copied, costs = file.positions(inputs.column_names(options.copy, file)), file.positions(cost_names)
        features = inputs.feature_positions(file, schema, copied + costs)

        def answer(batch: dict[int, Cells]) -> pa.Table:
            X = inputs.feature_table([batch[position] for position in features], schema, reader)
            known = {
                name: inputs.complete(reader.read(batch[position], Column(name)), batch[position], "a cost")
                for name, position in zip(cost_names, costs, strict=True)
            }
            copies, added = [batch[position] for position in copied], answers.columns(X, known)
            names = [*(cells.name for cells in copies), *added]
            return pa.table([*(cells.values for cells in copies), *added.values()], names=names)

        write_tables(map(answer, file.batches(features + copied + costs)), options.output)
    inputs.tell_unseen(reader, schema)


def _cost_columns(estimator: Any, options: Namespace) -> list[str]:
    names = list(stored_metric(estimator).named_columns.values())
    if not names or not hasattr(estimator.metric, "compute_answers"):
        raise ValueError(
            "--known-costs needs a model whose costs are columns, as with --metric cost:fn=amount."
        )
    if options.reasons:
        raise ValueError("--reasons cannot go with --known-costs, which may overrule a leaf's answer.")
    return names


class _Answers:
    def __init__(self, estimator: Any, options: Namespace) -> None:
        self._estimator, self._model = estimator, estimator.model_
        self._probabilities, self._by_node = options.probabilities, {}
        if options.probabilities and self._model.schema.classes is None:
            raise ValueError("--probabilities needs a classifier, and this model predicts numbers.")
        if options.reasons:
            if self._model.is_forest:
                raise ValueError("--reasons needs a single tree: no one rule explains a forest's answer.")
            tree = self._model.trees[0]
            rules, leaves = leaf_rules(self._model.schema, tree), numbers(tree)
            self._by_node = {
                "leaf": pa.array(leaves if max(leaves) < 2**63 else map(node_number_text, leaves)),
                "reason": pa.array([rules.get(node, "") for node in range(tree.n_nodes)]),
            }

    def columns(self, table: pa.Table, costs: dict[str, np.ndarray]) -> dict[str, Any]:
        predictions = self._estimator.predict(table, costs) if costs else self._estimator.predict(table)
        if predictions.ndim == 2:
            columns = _labelled("prediction", score_labels(self._model), predictions)
        elif predictions.dtype.kind in "OUT":
            columns = {"prediction": pa.array(predictions, pa.string()).dictionary_encode()}
        else:
            columns = {"prediction": predictions}
        if self._probabilities:
            columns |= _labelled(
                "probability", self._estimator.classes_, self._estimator.predict_proba(table)
            )
        if self._by_node:
            leaves = self._estimator.apply(table)
            columns["leaf"] = self._by_node["leaf"].take(leaves)
            columns["reason"] = pa.DictionaryArray.from_arrays(leaves, self._by_node["reason"])
        return columns


def _labelled(prefix: str, labels: Any, matrix: np.ndarray) -> dict[str, Any]:
    return {f"{prefix}_{label}": values for label, values in zip(labels, matrix.T, strict=True)}
