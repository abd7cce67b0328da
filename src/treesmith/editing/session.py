"""Edits that need data: put rows into a given tree, and learn the cuts that it leaves open."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.data.actions import class_of_answers
from treesmith.data.encode import new_categories
from treesmith.editing.answers import reindexed, with_answers_of
from treesmith.editing.budget_cuts import BudgetCuts
from treesmith.editing.changes import OpenSplits
from treesmith.editing.cuts import Cuts
from treesmith.editing.first_rows import with_schema_of_rows
from treesmith.editing.from_nodes import at_node
from treesmith.editing.schemas import with_new_categories
from treesmith.fitting.arguments import Arguments, read_problem_for
from treesmith.fitting.calibration import (
    at_multiplier_of,
    calibrate_given_splits,
    keeps_budget,
    priced,
    unpriced_tree,
    with_budget,
)
from treesmith.fitting.config import FitConfig
from treesmith.fitting.honesty import RowRoles, honest_halves
from treesmith.fitting.leaf_size import auto_leaf_rows
from treesmith.fitting.problem import Problem
from treesmith.fitting.record import Fitted, MetricRecord, has_own_metric, was_grown_on
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.runtime.lazy import cached_property
from treesmith.runtime.threads import thread_count
from treesmith.search.node_statistics import refit
from treesmith.splitting.settings import GrowthSettings
from treesmith.tree.builder import graft
from treesmith.tree.edit import below, with_every_answer
from treesmith.tree.model import Model
from treesmith.tree.monotone import clipped_with_metric, is_monotone
from treesmith.tree.predict import Predictor
from treesmith.tree.shape import index_of
from treesmith.tree.splits import orders_its_sides, summed_features
from treesmith.tree.tree import AXIS, Tree
from treesmith.tree.wording import node_number_text


@dataclass(frozen=True, eq=False)
class EditSession:
    """The rows, the metric and the limits by which edits of a tree are judged."""

    problem: Problem  # without rows of weight 0
    config: FitConfig
    roles: RowRoles
    unpriced: "EditSession | None" = None  # the user's own, where a budget put prices into `problem`

    @classmethod
    def of(cls, problem: Problem, config: FitConfig) -> "EditSession":
        problem = with_budget(problem.present(), config)
        return cls(problem, config, RowRoles(problem.weights))

    @cached_property
    def settings(self) -> GrowthSettings:
        return self.config.growth_settings(self.problem.schema, len(self.problem.X))

    @cached_property
    def compiled(self) -> CompiledMetric:
        return self.problem.compile(with_prediction=bool(self.settings.monotone.any()))

    @property
    def answering(self) -> np.ndarray | None:
        """The weights of the rows that give the nodes their statistics."""
        return self.problem.weights if self.roles.answering is None else self.roles.answering

    def for_choosing_splits(self) -> "EditSession":
        """An honest metric keeps half of the rows for the answers: the half that `fit` would keep."""
        session = self.with_leaf_size()
        if not self.problem.metric.honest or self.roles.answering is not None:
            return session
        [seed] = self.config.draw_seeds(1)
        return replace(session, roles=honest_halves(self.problem.weights, len(self.problem.X), seed))

    def with_leaf_size(self) -> "EditSession":
        """An "auto" leaf size is the one that `fit` would choose on all the rows, at every node."""
        if self.config.min_samples_leaf != "auto":
            return self
        leaf_rows = auto_leaf_rows(self.problem, self.compiled, False, len(self.problem.X))
        return replace(self, config=replace(self.config, min_samples_leaf=leaf_rows))

    def at_prices_of(self, model: Model) -> "EditSession":
        """New splits are judged at the tree's multiplier, or at the prices that its leaves would need."""
        tree, metric = reindexed(model.trees[0], model.schema, self.problem.schema), self.problem.metric
        if metric.calibration and was_grown_on(model, metric):
            return replace(self, problem=at_multiplier_of(tree, self.problem, self.settings.monotone))
        if self.problem.budget:
            problem = at_multiplier_of(tree, priced(self.problem), self.settings.monotone)
            if problem.calibration.multipliers.any():
                return replace(self, problem=problem, unpriced=self)
        return self

    def complete(self, model: Model, open_splits: OpenSplits) -> Fitted:
        """The model with its open splits learned from the rows, and then refitted."""
        session = self.for_choosing_splits() if open_splits else self
        tree = model.trees[0]
        for number, split in open_splits.items():
            index = index_of(tree, number)
            with at_node(number):
                written = reindexed(tree, model.schema, self.problem.schema)
                stump = session.cuts_at(tree, index).learn(split, written, index).tree
            stump = reindexed(stump, self.problem.schema, model.schema)
            tree = graft(tree, {index: stump}, keep_children=True)
        return session.refit(replace(model, trees=(tree,)))

    def refit(self, model: Model) -> Fitted:
        """The model's splits and fixed answers, with the statistics and the other answers of the rows."""
        if self.unpriced:
            return self.unpriced.refit(model)
        problem, directions = self.problem, self.settings.monotone
        tree = reindexed(model.trees[0], model.schema, problem.schema)
        fixed = np.flatnonzero(tree.is_fixed)
        if (problem.metric.calibration or problem.budget) and np.isnan(tree.scores[fixed]).any():
            raise ValueError(
                f"A leaf is fixed to an answer that {problem.metric.name} lacks, so the other leaves' share "
                "of the flags or the budget is not known. Release it, by set_answer with None."
            )
        answers = tree.scores[fixed] if model.schema.classes is None else tree.decision[fixed]
        given = dict(zip(fixed.tolist(), answers.tolist(), strict=True))
        if problem.metric.calibration:
            measured, problem, compiled = calibrate_given_splits(tree, problem, directions, given)
        else:
            compiled = self.compiled
            measured = with_every_answer(refit(tree, problem.X, compiled, self.answering), tree)
            measured = clipped_with_metric(measured, directions)
        edited = with_answers_of(Model(problem.schema, (measured,)), model, problem.metric.has_prediction)
        measured = edited.trees[0]
        if not keeps_budget([measured], problem):
            within = calibrate_given_splits(tree, priced(problem), directions, given)[0]
            measured = replace(unpriced_tree(within, problem, compiled), is_fixed=measured.is_fixed)
        warn_unless_monotone(measured, self.config.monotone_directions(edited.schema))
        record = MetricRecord.of(problem, compiled, problem.features_with_gaps())
        return record.fitted(edited.schema, [measured], False, model.settings)

    def cuts_at(self, tree: Tree, index: int) -> Cuts:
        return Cuts(self.problem, self.compiled, self.settings, self._rows_at(tree, index))

    def _rows_at(self, tree: Tree, index: int) -> np.ndarray:
        is_inside = below(tree, index)
        is_inside[index] = True
        reaches = is_inside[Predictor([tree]).leaves(self.problem.X, thread_count(self.config.n_jobs))[:, 0]]
        if self.roles.choosing is not None:
            reaches &= self.roles.choosing > 0
        if not reaches.any():
            raise ValueError("No row reaches it, so no split can be chosen there.")
        return np.flatnonzero(reaches)

    def cuts_in_budget_at(self, model: Model, index: int) -> Cuts:
        """As `cuts_at`; but if there is a budget, a cut gains only what the tree can earn within it."""
        tree = reindexed(model.trees[0], model.schema, self.problem.schema)
        problem = priced(self.problem) if self.problem.budget else self.problem
        if not problem.metric.calibration or problem.calibration.budget == 1:
            return self.cuts_at(tree, index)
        return BudgetCuts(
            self.problem, self.compiled, self.settings, self._rows_at(tree, index), problem, tree
        )


def warn_unless_monotone(tree: Tree, directions: np.ndarray) -> None:
    """What the user fixed stays, and clipping cannot order the sides of every split that they may write."""
    is_set = (tree.kind != AXIS) & (tree.feature >= 0) & ~orders_its_sides(tree)
    unordered = np.concatenate([summed_features(tree)[1], tree.feature[is_set]])
    # Only the class can be set by hand, and the scores carry rounding.
    levels = tree.decision[:, np.newaxis].astype(float) if tree.shares.shape[1] == 2 else None
    if directions[unordered].any():
        cause = "one of its columns is in an oblique split, or in a category split that is not a cut"
    elif not is_monotone(tree, directions, levels):
        cause = "an answer that was set by hand is out of order"
    else:
        return
    warnings.warn(f"The edited tree may not follow monotonic_cst: {cause}.", stacklevel=6)


def require_no_open_splits(open_splits: OpenSplits) -> None:
    if open_splits:
        raise ValueError(
            f"Node {node_number_text(next(iter(open_splits)))} does not say where to cut; give a threshold "
            "or categories, or pass X and y to have them learned."
        )


def open_session(
    model: Model, given: Arguments, metric: ResolvedMetric, config: FitConfig
) -> tuple[Model, EditSession]:
    """Read the arguments of `fit` for a model, which learns any categories that are new to it."""
    if metric.is_default and has_own_metric(model):
        raise ValueError(
            f"This tree was grown on the metric {model.metric_name}, whose code no file holds. Say which "
            f"metric to use: model.set_params(metric={model.metric_name})."
        )
    given = given.opened()
    model = with_schema_of_rows(model, given, metric, config)
    tree, schema = with_new_categories(model.trees[0], model.schema, new_categories(given.X, model.schema))
    model = replace(model, schema=schema, trees=(tree,))
    session = EditSession.of(read_problem_for(model, given, metric, config), config)
    if schema.classes is not None and not metric.reads_classes(given.y):
        _require_actions_as_classes(session.problem)
    return model, session


def _require_actions_as_classes(problem: Problem) -> None:
    """Without classes of y, the probabilities are those of each action being the best."""
    assert problem.schema.classes is not None
    if (class_of_answers(problem.schema) < 0).any():
        raise ValueError(
            f"The model's classes are {problem.schema.classes.tolist()[:20]}, so an edit needs a y that has "
            f"them; {problem.metric.name} alone does not give them."
        )
