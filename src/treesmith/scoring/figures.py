"""All the figures of a report, as arrays. Each is computed when it is first read."""

from dataclasses import dataclass

import numpy as np

from treesmith.objective.objective import NoScore
from treesmith.runtime.lazy import cached_property
from treesmith.scoring import stability
from treesmith.scoring.effects import Arm, arms_of, effect_tables
from treesmith.scoring.estimates import Columns, Grouping
from treesmith.scoring.judged import JudgedRows
from treesmith.scoring.measures import NodeMeasure, node_measures
from treesmith.scoring.ranking import Ranking, ranking_of
from treesmith.scoring.totals import Total, totals_of, with_resampled_intervals
from treesmith.scoring.training import Training
from treesmith.scoring.verdicts import verdicts
from treesmith.tree.inspect import importances
from treesmith.tree.wording import Wording
from treesmith.views.rules import nodes_with_rules, prediction_columns


@dataclass(frozen=True, eq=False)
class Figures:
    """A table is a dict of columns. A figure that does not apply to the model or the rows is None."""

    judged: JudgedRows
    training: Training | None
    quick_totals: tuple[Total, ...]
    notes: tuple[str, ...]
    complete: frozenset[int]  # the features that neither table lacks
    positive: int | None  # of two classes, the one whose rate is shown
    has_class_weight: bool

    @cached_property
    def totals(self) -> tuple[Total, ...]:
        """With an interval also for a score that is no mean over the rows."""
        if not self.judged.has_whole_score:
            return self.quick_totals
        return tuple(with_resampled_intervals(total, self.judged) for total in self.quick_totals)

    @cached_property
    def training_totals(self) -> list[Total]:
        try:
            return totals_of(self._trained) if self._trained else []
        except NoScore:
            return []

    @cached_property
    def measures(self) -> list[NodeMeasure]:
        if self.judged.model.is_forest:
            return []
        return node_measures(self.judged, self._trained, self.positive, self.has_class_weight)

    @cached_property
    def nodes(self) -> Columns | None:
        """A row for each node of a tree, in reading order."""
        model, tree = self.judged.model, self.judged.model.trees[0]
        if model.is_forest:
            return None
        wording = Wording(model.schema, complete=self.complete)
        ruled = [(visit.node, visit.number, rule) for visit, rule in nodes_with_rules(wording, tree, True)]
        indices, numbers, rules = zip(*ruled, strict=True)
        order, (n_rows, weight), by_node = np.array(indices), self._trained_sizes, self.judged.by_node
        is_leaf = tree.left[order] < 0
        table = {
            "node": np.array(numbers, np.int64 if max(numbers) < 2**63 else object),
            "is_leaf": is_leaf,
            "rule": np.array(rules, object),
        }
        for name, answers in prediction_columns(model, tree, order, False).items():
            if name.startswith("answer"):  # a split gives none
                table[name] = np.where(is_leaf, answers, np.nan if model.schema.classes is None else None)  # type: ignore[arg-type]
        by_index = {"rows_train": n_rows, "rows": by_node.n_rows}
        by_index |= {"share_train": weight / (weight[0] or np.nan), "share": by_node.shares}
        for measure in self.measures:
            by_index |= measure.train.columns(f"{measure.name}_train") | measure.found.columns(measure.name)
        by_index |= verdicts(self.judged, self.measures)
        return table | {name: column[order] for name, column in by_index.items()} | {"apply_index": order}

    @cached_property
    def answers(self) -> Columns | None:
        """A row for each answer of a classifier: who gets it, and with two classes their rate."""
        rows, labels = self.judged.rows, self.judged.rows.schema.answers
        if labels is None:
            return None
        groups = Grouping(rows, self.judged.answers, len(labels))
        rates = {} if self.positive is None else groups.rate(rows.y == self.positive).columns("rate")
        return {"answer": labels, "rows": groups.n_rows, "share": groups.shares, **rates}

    @cached_property
    def shift(self) -> stability.Shift | None:
        """Of a tree's leaves, or of a forest's predictions."""
        if not self.judged.model.is_forest:
            return stability.leaf_shift(self.judged, *self._trained_sizes)
        return (
            stability.prediction_shift(self.judged, self.training, self.positive) if self.training else None
        )

    @cached_property
    def column_shifts(self) -> Columns | None:
        return stability.column_shifts(self.judged, self.training) if self.training else None

    @cached_property
    def importances(self) -> Columns:
        model = self.judged.model
        names = [model.schema.label(j) for j in range(len(model.schema.columns))]
        return {"column": np.array(names, object), "importance": importances(model.trees, len(names))}

    @cached_property
    def ranking(self) -> Ranking | None:
        return None if self.positive is None else ranking_of(self.judged, self.positive)

    @cached_property
    def training_ranking(self) -> Ranking | None:
        return (
            ranking_of(self._trained, self.positive) if self._trained and self.positive is not None else None
        )

    @cached_property
    def arms(self) -> list[Arm]:
        return arms_of(self.judged)

    @cached_property
    def experiment(self) -> tuple[Columns, Columns] | None:
        """Each arm's effect, and the Qini curves."""
        return effect_tables(self.judged, self.arms) if self.arms else None

    @property
    def _trained(self) -> JudgedRows | None:
        return self.training.judged if self.training else None

    @cached_property
    def _trained_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        return stability.trained_sizes(self.judged, self.training, self.has_class_weight)
