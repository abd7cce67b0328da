"""`treesmith predict`. It uses the plain model, and loads an estimator only for --known-costs."""

import warnings
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

import treesmith
from treesmith.cli.messages import tell
from treesmith.cli.model_file import open_model
from treesmith.cli.new_file import open_new_file
from treesmith.cli.output import check_output
from treesmith.cli.reading.cells import Cells
from treesmith.cli.reading_record import ReadingRecord
from treesmith.cli.table_output import Coded, OutputBatch, OutputColumn, output_column, write_table
from treesmith.data.column_table import ColumnTable
from treesmith.data.encode import MIN_BATCH_ROWS, encode
from treesmith.data.schema import Column
from treesmith.runtime.threads import thread_count
from treesmith.tree.model import Model
from treesmith.tree.shape import numbers
from treesmith.tree.wording import node_number_text
from treesmith.views.node_text import score_labels
from treesmith.views.rules import leaf_rules

if TYPE_CHECKING:
    from treesmith.estimators.base import TreeEstimator

REASON_WIDTH = 100  # a rule's text takes about the memory of so many numbers


def run(options: Namespace) -> None:
    check_output(options.output, options.model, options.data)
    estimator = treesmith.load(options.model) if options.known_costs else None
    model = open_model(options.model) if estimator is None else estimator.model_
    output = _OutputColumns(model, options)
    cost_names = [] if estimator is None else _cost_columns(estimator, options)
    with open_new_file(options.data, options, model.schema, ReadingRecord.of(model)) as new:
        copied = new.file.positions_to_copy(options.copy)
        costs = new.file.positions(cost_names)
        features = new.feature_positions(copied + costs)
        used = {j: features[j] for j in new.worth_reading(model, features)}
        # A tree of one leaf uses no column, but the rows must still be counted.
        positions = [*used.values(), *copied, *costs] or features[:1]

        def predict(batch: dict[int, Cells]) -> OutputBatch:
            n_rows = batch[positions[0]].batch.n_rows
            X = new.features({j: batch[position] for j, position in used.items()}, n_rows)
            known = {
                name: new.reader.read(batch[position], Column(name)).complete("a cost")
                for name, position in zip(cost_names, costs, strict=True)
            }
            answers = None if estimator is None else estimator.predict(X, known)
            return OutputBatch(output.columns(X, answers), [batch[position] for position in copied])

        batches = new.file.batches(positions, len(features) + len(copied) + output.width)
        write_table(new.file.database, _with_common_warnings(map(predict, batches)), options.output)
    new.tell_unseen()


def _with_common_warnings(batches: Iterator[OutputBatch]) -> Iterator[OutputBatch]:
    """Pass on only the warnings that every batch gives: a column may be empty in just the first rows."""
    common: list[str] | None = None
    while True:
        with warnings.catch_warnings(record=True) as caught:
            batch = next(batches, None)
        if batch is None:
            break
        texts = [str(warning.message) for warning in caught]
        if common is None or batch.n_rows >= MIN_BATCH_ROWS:
            common = [text for text in texts if common is None or text in common]
        yield batch
    for text in common or ():
        tell(f"warning: {text}")


def _cost_columns(estimator: "TreeEstimator", options: Namespace) -> list[str]:
    from treesmith.cli.metric_option import stored_metric
    from treesmith.metrics.resolved import resolve_metric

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

    def __init__(self, model: Model, options: Namespace) -> None:
        self._model = model
        self._n_threads = thread_count(-1)
        self._by_node: dict[str, OutputColumn] = {}
        classes = model.schema.classes
        if options.probabilities and classes is None:
            raise ValueError("--probabilities needs a classifier, and this model predicts numbers.")
        self._probable_classes = list(classes) if classes is not None and options.probabilities else []
        self.width = len(self._probable_classes) + (REASON_WIDTH if options.reasons else 0)
        if options.reasons:
            if model.is_forest:
                raise ValueError("--reasons needs a single tree: no one rule explains a forest's answer.")
            tree = model.trees[0]
            rules = leaf_rules(model.schema, tree)
            leaves = numbers(tree)
            are_short = max(leaves) < 2**63
            self._by_node = {
                "leaf": np.array(leaves, np.int64) if are_short else Coded.of(map(node_number_text, leaves)),
                "reason": Coded.of(rules.get(node, "") for node in range(tree.n_nodes)),
            }

    def columns(self, table: ColumnTable, answers: np.ndarray | None) -> dict[str, OutputColumn]:
        """`answers` overrule the model's own."""
        predictor, X = self._model.predictor, encode(table, self._model.input_schema)
        columns = self._predictions(X) if answers is None else {"prediction": output_column(answers)}
        if self._probable_classes:
            columns |= _labelled("probability", self._probable_classes, predictor.shares(X, self._n_threads))
        if self._by_node:
            leaves = predictor.leaves(X, self._n_threads)[:, 0]
            columns |= {name: by_node.take(leaves) for name, by_node in self._by_node.items()}
        return columns

    def _predictions(self, X: np.ndarray) -> dict[str, OutputColumn]:
        predictor, labels = self._model.predictor, self._model.schema.answers
        if labels is not None:
            chosen = predictor.answers(X, np.arange(len(labels)), self._n_threads)
            return {"prediction": output_column(labels).take(chosen)}
        scores = predictor.scores(X, self._n_threads)
        if scores.shape[1] == 1:
            return {"prediction": scores[:, 0]}
        return _labelled("prediction", score_labels(self._model), scores)


def _labelled(prefix: str, labels: Iterable[object], matrix: np.ndarray) -> dict[str, OutputColumn]:
    return {f"{prefix}_{label}": values for label, values in zip(labels, matrix.T, strict=True)}
