"""How a model does on given rows: in all, beside the best constant answer, and leaf by leaf."""

import html
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from treesmith.compiler.compiled import Additivity
from treesmith.fitting.problem import Problem
from treesmith.fitting.record import was_grown_on
from treesmith.runtime import extras
from treesmith.search.node_statistics import refit, rows_by_node
from treesmith.tree.model import Model
from treesmith.tree.tree import Tree
from treesmith.tree.wording import printable
from treesmith.views.node_text import rounded_text
from treesmith.views.rules import leaf_rules, rule_columns


class Total(NamedTuple):
    """One measure of the whole model, and of the best constant answer on the same rows."""

    measure: str
    model: float
    constant: float
    constant_answer: Any = None


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` found. Print it, or read its fields."""

    totals: tuple[Total, ...]
    """The first judges the model's answers. A second, if any, is the metric of the rows as grouped."""
    answers_by: str
    """"metric", "majority" or "mean"."""
    columns: dict[str, np.ndarray]
    """The table of leaves; empty for a forest."""
    n_rows: int
    has_class_weight: bool = False
    """Whether the training figures count rows by `class_weight`, which the others never do."""

    @property
    def total(self) -> float:
        return self.totals[0].model

    @property
    def constant(self) -> float:
        return self.totals[0].constant

    @property
    def leaves(self) -> Any:
        """A DataFrame with a row per leaf. Columns that end in `_train` are of the training rows."""
        return extras.require("pandas", "pandas").DataFrame(self.columns)

    def summary(self) -> str:
        how = {"metric": "by the metric", "majority": "by majority", "mean": "with the mean of y"}
        lines = [f"Leaves answer {how[self.answers_by]}. On these {self.n_rows:,} rows:"]
        for measure, model, constant, answer in self.totals:
            rival = "all rows as one group" if answer is None else f"always answering {_cell(answer)}"
            lines.append(f"{measure}: {_cell(model)}, against {_cell(constant)} for {rival}")
        if self.has_class_weight and self.columns:
            lines.append(
                "The _train figures count rows by class_weight, so they do not compare with the others."
            )
        return "\n".join(lines)

    def _shown(self) -> list[str]:
        return [name for name in self.columns if name != "apply_index"]  # which is for joins, not for reading

    def __repr__(self) -> str:
        names = sorted(self._shown(), key=lambda name: name == "rule")
        cells = [[name, *map(_cell, self.columns[name].tolist())] for name in names]
        padded = [[cell.rjust(width) for cell in col] for col in cells[:-1] for width in [max(map(len, col))]]
        table = ["  ".join(line) for line in zip(*padded, *cells[-1:], strict=True)]
        return "\n".join([*table, "", self.summary()]) if table else self.summary()

    def _repr_html_(self) -> str:
        names = self._shown()
        rows = [names, *zip(*(self.columns[name].tolist() for name in names), strict=True)]
        lines = ("".join(f"<td>{html.escape(_cell(cell))}</td>" for cell in row) for row in rows)
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table><pre>{html.escape(self.summary())}</pre>"


def evaluate(
    model: Model, rows: Problem, knows_metric: bool, has_class_weight: bool, n_threads: int
) -> Evaluation:
    """Without `knows_metric`, as for a user's metric in a loaded model, only the answers are judged."""
    answers, metric = rows.answers(model.predictor, n_threads), rows.metric
    earns = rows.schema.classes is not None and metric.has_prediction
    if metric.has_score:
        totals = [_scored_total(model, rows, answers)]
    else:
        totals = [_earned_total(rows, answers) if earns else _plain_total(rows, answers)]
    columns = {}
    if not model.is_forest:
        compiled = rows.compile()
        measured = refit(model.trees[0], rows.X, compiled, rows.weights)
        columns = _leaf_columns(model, rows, measured, knows_metric)
        is_additive = compiled.additivity is not Additivity.NONE
        if knows_metric and is_additive and not metric.has_score and not earns:
            is_leaf = (measured.left < 0) & (measured.n_rows > 0)
            order, starts, stops = rows_by_node(measured, rows.X, rows.weights)
            size = compiled.node_statistics(order, starts, stops, measured.left, rows.weights).size
            parts = 1.0 if compiled.additivity is Additivity.TOTAL else size[is_leaf] / size[0]
            grouped = float(np.nansum(parts * measured.metric[is_leaf]))
            totals.append(Total(f"{metric.name} of the leaves", grouped, float(measured.metric[0])))
    plain = "mean" if rows.schema.classes is None else "majority"
    return Evaluation(
        tuple(totals), "metric" if model.answers_by_metric else plain, columns, len(rows.X), has_class_weight
    )


def _scored_total(model: Model, rows: Problem, answers: np.ndarray) -> Total:
    classes, sign = rows.schema.classes, rows.metric.score_sign
    constants = model.trees[0].scores[:1] if classes is None else np.arange(len(classes))
    results = [rows.score(np.broadcast_to(constant, answers.shape)) for constant in constants]
    best = int(np.argmax(results))
    answer = "the same" if classes is None else classes.tolist()[best]
    return Total(rows.metric.name, sign * rows.score(answers) + 0.0, sign * results[best] + 0.0, answer)


def _earned_total(rows: Problem, answers: np.ndarray) -> Total:
    """`compute_prediction` says what each answer earns per row of a group; here the groups are by answer."""
    assert rows.schema.classes is not None
    compiled = rows.compile()

    def earned(group: np.ndarray) -> np.ndarray:
        starts, stops, left = np.array([[0], [len(group)], [-1]], np.int32)
        found = compiled.node_statistics(group.astype(np.int32), starts, stops, left, rows.weights)
        return found.scores[0] * found.weight[0]

    weight = rows.total_weight
    total = sum(earned(np.flatnonzero(answers == answer))[answer] for answer in np.unique(answers))
    constants = earned(np.arange(len(answers)))
    best = rows.schema.classes.tolist()[constants.argmax()]
    return Total(f"{rows.metric.name} earned per row", total / weight, constants.max() / weight, best)


def _plain_total(rows: Problem, answers: np.ndarray) -> Total:
    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=rows.weights))

    if rows.schema.classes is None:
        errors = (answers - rows.y) ** 2 if answers.ndim == 1 else np.full(len(answers), np.nan)
        return Total("mean squared error", mean(errors), mean((rows.y - mean(rows.y)) ** 2), mean(rows.y))
    best = np.bincount(rows.y, rows.weights).argmax()
    right = answers == rows.y
    return Total("accuracy", mean(right), mean(rows.y == best), rows.schema.classes.tolist()[best])


def _leaf_columns(model: Model, rows: Problem, measured: Tree, knows_metric: bool) -> dict[str, np.ndarray]:
    tree, metric, rules = model.trees[0], rows.metric, rule_columns(model, with_probabilities=False)
    nodes = np.array(list(leaf_rules(model.schema, tree)))
    columns = {
        name: rules[name] for name in rules if name.startswith(("leaf", "apply_index", "rule", "answer"))
    }
    columns |= {"rows_train": rules["rows"], "rows": np.nan_to_num(measured.n_rows[nodes]).astype(np.int64)}
    chosen = nodes, tree.decision[nodes]

    def add(name: str, trained: np.ndarray, found: np.ndarray) -> None:
        columns[f"{name}_train"] = np.where(tree.n_rows[nodes] > 0, trained, np.nan) + 0.0
        columns[name] = found + 0.0

    is_own = was_grown_on(model, metric)
    unknown, shares = np.full(len(nodes), np.nan), tree.observed_shares
    # A leaf whose answer was set by hand has no metric, and an old file does not hold its true scores.
    earned = np.where(is_own & ~np.isnan(tree.metric[nodes]), tree.scores[chosen], np.nan)
    if metric.is_payoff and not metric.calibration:
        # The figure of the leaf's own answer: its best answer on these rows would be hindsight.
        add("metric", metric.score_sign * earned, metric.score_sign * measured.scores[chosen])
        return columns
    if knows_metric:
        add("metric", tree.metric[nodes] if is_own else unknown, measured.metric[nodes])
    if model.schema.classes is None:
        if not metric.has_score:
            add("mean", shares[nodes, 0], measured.shares[nodes, 0])
    elif metric.calibration:
        positives = nodes, metric.calibration.positive
        add("positives", shares[positives], measured.shares[positives])
    elif metric.has_prediction:
        add("earned", earned, measured.scores[chosen])
    else:
        add("accuracy", shares[chosen], measured.shares[chosen])
    return columns


def _cell(value: Any) -> str:
    return (rounded_text(value) or "-") if isinstance(value, float) else printable(str(value))
