"""A fitted tree or forest as plain data."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from treesmith.data.records import row_reader_for
from treesmith.data.row_reader import RowReader
from treesmith.data.scalars import MAX_EXACT_INTEGER
from treesmith.data.schema import Name, Schema, Usage
from treesmith.runtime.lazy import cached_property
from treesmith.tree.one_row import RowPredictor
from treesmith.tree.predict import Predictor
from treesmith.tree.splits import summed_features
from treesmith.tree.tree import ALL_VALUES, Tree

COMMAND_LINE = "command_line"  # a key of `Model.settings`: how `treesmith fit` read the training file


@dataclass(frozen=True, eq=False)
class Model:
    """All that prediction, pictures and exports need. The metric's code is no part of it.

    A forest adds its trees' leaf values in order, starting from 0, and divides by their number. A forest of
    classifiers gives the answer of the largest mean score, the first if tied; one tree its `decision`.
    """

    schema: Schema
    trees: tuple[Tree, ...]
    is_forest: bool = False
    metric_name: str = "metric"
    score_names: tuple[str, ...] = ()  # of a regressor with several scores, such as one per treatment
    # JSON values that only the estimators interpret: their parameters, and a built-in metric's settings
    settings: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.trees)

    @cached_property
    def row_reader(self) -> RowReader:
        """Reads a row that is a dict."""
        return row_reader_for(self.input_schema)

    @cached_property
    def row_predictor(self) -> RowPredictor:
        """For a model of one tree: answers for what `row_reader` gives."""
        assert self.input_schema.usage is not None
        return RowPredictor(self.trees[0], self.input_schema.usage.features.tolist())

    @cached_property
    def input_schema(self) -> Schema:
        """The schema for the rows that the model is asked about, which knows what the splits need."""
        is_used = np.zeros(len(self.schema.columns) + 1, bool)  # the last entry takes the feature -1
        long_thresholds = [np.empty(0)]
        for tree in self.trees:
            is_used[tree.feature] = True
            is_used[summed_features(tree)[1]] = True
            sizes = np.abs(tree.threshold)
            long_thresholds.append(tree.threshold[(sizes >= MAX_EXACT_INTEGER) & (sizes < ALL_VALUES)])
        columns = tuple(
            column if is_needed else column.without_categories()
            for column, is_needed in zip(self.schema.columns, is_used.tolist(), strict=False)
        )
        return replace(
            self.schema,
            columns=columns,
            usage=Usage(np.flatnonzero(is_used[:-1]), np.concatenate(long_thresholds)),
        )

    def without_unused_categories(self) -> "Model":
        """The model as files, exports and pickles hold it: with no value of a column that no split uses.

        In memory a fitted model keeps those values, against which an edit's spelling is checked.
        """
        return replace(self, schema=replace(self.input_schema, usage=None))

    def with_targets(self, targets: tuple[Name | None, ...]) -> "Model":
        """The model as it meets a y with these several targets.

        A tree that was written without a y cannot tell whether a leaf's numbers are several figures of one
        target, or belong to several. Any other model stays as it is.
        """
        schema, tree = self.schema, self.trees[0]
        is_open = schema.classes is None and not schema.targets and np.isnan(tree.n_rows[0])
        if not (is_open and targets) or self.is_forest or tree.scores.shape[1] % len(targets):
            return self
        means = tree.scores.reshape(tree.n_nodes, len(targets), -1).mean(axis=2)
        tree = tree.with_shares(means).with_scores(tree.scores)
        return replace(self, schema=replace(schema, target=None, targets=targets), trees=(tree,))

    def __getstate__(self) -> dict[str, Any]:
        stored = self.without_unused_categories()
        return {name: getattr(stored, name) for name in stored.__dataclass_fields__}

    @property
    def answers_by_metric(self) -> bool:
        """Whether it may predict something else than the likeliest class or the mean of y."""
        if self.schema.actions is not None:
            return True
        return any(tree.has_own_scores or tree.decision_override is not None for tree in self.trees)

    @property
    def predicts_targets(self) -> bool:
        """Whether y has several columns, and the scores are one for each."""
        return not self.score_names and self.trees[0].scores.shape[1] == len(self.schema.targets)

    @property
    def score_keys(self) -> list[Name]:
        """What users call a regressor's scores in code: by the metric's names, the targets', or position."""
        names = self.schema.targets if self.predicts_targets else self.score_names
        return [name for name in names if name is not None] or list(range(self.trees[0].scores.shape[1]))

    @property
    def has_own_scores(self) -> bool:
        return any(tree.has_own_scores for tree in self.trees)
