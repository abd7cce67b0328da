"""The tree, its figures and its result, as the plain data that the front end draws."""

from typing import Any

import numpy as np

from treesmith.builder.samples import Sample
from treesmith.builder.splits import split_data
from treesmith.builder.workbench import Workbench
from treesmith.fitting.record import budget_of
from treesmith.formats.sql.facts import DIALECTS
from treesmith.objective.objective import NoScore
from treesmith.scoring.totals import is_lower_better, totals_of
from treesmith.tree.model import Model
from treesmith.tree.shape import numbers
from treesmith.tree.splits import split_at
from treesmith.tree.wording import Wording, printable
from treesmith.views.node_text import rounded_text
from treesmith.views.page import tree_data
from treesmith.views.rules import nodes_with_rules

Data = dict[str, Any]


def state_of(bench: Workbench) -> Data:
    editor, file = bench.editor, bench.file
    model, tree, schema, step = editor.model, editor.tree, editor.model.schema, editor.step
    figures, by_node = node_figures(bench, model)
    wording = Wording(schema, complete=bench.complete_features)
    rules = {visit.node: rule for visit, rule in nodes_with_rules(wording, tree)}
    nodes = {}
    for index, number in enumerate(numbers(tree)):
        node = {"isLeaf": index in rules, "locked": number in step.locked, "fixed": tree.is_fixed.item(index)}
        if index in rules:
            node["rule"] = rules[index]
        else:
            node |= {"split": split_data(schema, split_at(tree, index)), "gain": tree.delta.item(index)}
        nodes[str(number)] = node | by_node[index]
    return {
        "revision": bench.revision,
        "tree": _drawn_tree(bench),
        "metric": printable(model.metric_name),
        "target": None if schema.target is None else printable(schema.target),
        "answers": label_texts(schema.answers),
        "classes": label_texts(schema.classes),
        "columns": [
            {
                "name": printable(schema.label(j)),
                "kind": column.kind,
                "ordered": column.is_ordered,
                "timeZone": column.time_zone,
                "excluded": j in step.excluded,
            }
            for j, column in enumerate(schema.columns)
        ],
        "dialects": sorted(DIALECTS),
        "summable": list(bench.training.columns),
        "summaries": [summary._asdict() for summary in bench.summaries],
        "figures": figures,
        "nodes": nodes,
        "result": result_of(bench, model),
        "budget": _budget_used(bench),
        "undo": step.label if len(editor.done) > 1 else None,
        "redo": editor.undone[-1].label if editor.undone else None,
        "file": file and str(file.path),
        "saved": bool(file and file.is_saved),
        "notice": bench.notice,
    }


def node_figures(bench: Workbench, model: Model) -> tuple[list[Data], list[Data]]:
    """The names of the figures; and by node index, each node's answer and figures."""
    train = bench.training.figures(model, bench.positive, bench.summaries)
    tree, labels = model.trees[0], label_texts(model.schema.answers)
    held_out: list[Any] = [None] * tree.n_nodes
    if bench.held_out:
        found = {
            name: values for name, _, values in bench.held_out.figures(model, bench.positive, bench.summaries)
        }
        unknown = np.full(tree.n_nodes, np.nan)
        held_out = np.column_stack([found.get(figure.name, unknown) for figure in train]).tolist()
    if labels is None:
        answers = [", ".join(map(rounded_text, scores)) for scores in tree.scores.tolist()]
    else:
        answers = [labels[decision] for decision in tree.decision.tolist()]
    rows = np.column_stack([figure.values for figure in train]).tolist()
    return [{"name": figure.name, "format": figure.format} for figure in train], [
        {"answer": answer, "train": own, "heldOut": other}
        for answer, own, other in zip(answers, rows, held_out, strict=True)
    ]


def result_of(bench: Workbench, model: Model) -> Data:
    """A tree's result as `evaluate` gives it. For an impurity, that is the result of its probabilities."""
    sample = bench.held_out or bench.training
    judged = sample.judged(model)
    result: Data = dict.fromkeys(("model", "constant", "constantAnswer", "interval", "note")) | {
        "measure": printable(model.metric_name),
        "on": "held-out" if bench.held_out else "training",
        "rows": len(judged.rows.X),
        "leaves": model.trees[0].n_leaves,
        "greaterIsBetter": None,
    }
    if sample.is_unpriced(model):
        unknown = {"model": None, "interval": None, "leaves": result["leaves"]}
        return result_of(bench, bench.one_leaf) | unknown | {"note": no_payoff_text(bench, model)}
    try:
        *others, total = totals_of(judged)
    except NoScore as reason:
        return result | {"note": str(reason)}
    answer = total.constant_answer
    notes = [
        f"{other.measure}: {rounded_text(other.model)}, against {rounded_text(other.constant)}"
        for other in others
    ]
    return result | {
        "measure": printable(total.measure),
        "model": total.model,
        "constant": total.constant,
        "constantAnswer": rounded_text(answer) if isinstance(answer, float) else label_text(answer),
        "interval": total.interval,
        "greaterIsBetter": not is_lower_better(total, judged),
        "note": "; ".join(notes) or None,
    }


def no_payoff_text(bench: Workbench, model: Model) -> str:
    actions = " or ".join(f"“{action}”" for action in _added_actions(bench, model))
    return (
        f"{printable(model.metric_name)} has no payoff for {actions}, so this tree has no result. To give "
        "one, start the builder with a metric that has the action: a cost matrix with an entry for it, or "
        "profit with a column of that name."
    )


def _added_actions(bench: Workbench, model: Model) -> list[str]:
    """The answers that the user added, and the metric lacks."""
    own = label_texts(bench.one_leaf.schema.answers) or []
    return [answer for answer in label_texts(model.schema.answers) or [] if answer not in own]


def _drawn_tree(bench: Workbench) -> Data:
    """An added action's score only keeps it from winning, so it is not shown."""
    model = bench.editor.model
    data = tree_data(model, complete=bench.complete_features)
    if added := tuple(f" of answering {action}" for action in _added_actions(bench, model)):
        for node in data["nodes"]:
            node["answerScores"] = [
                line for line in node.get("answerScores", []) if not line[0].endswith(added)
            ]
    return data


def label_text(label: object) -> str | None:
    return None if label is None else printable(str(label))


def label_texts(labels: np.ndarray | None) -> list[str] | None:
    return None if labels is None else [printable(str(label)) for label in labels.tolist()]


def _budget_used(bench: Workbench) -> list[Data]:
    model = bench.editor.model
    if (budget := budget_of(model)) is None:
        return []
    tree, labels = model.trees[0], label_texts(model.schema.answers) or []

    def used(sample: Sample | None) -> list[float | None]:
        if sample is None:
            return [None] * len(budget.caps)
        return budget.used(tree.decision, sample.judged(model).by_node.shares * (tree.left < 0)).tolist()

    return [
        {
            "answers": " or ".join(labels[k] for k in cap.answers),
            "limit": cap.share,
            "train": train,
            "heldOut": held,
        }
        for cap, train, held in zip(budget.caps, used(bench.training), used(bench.held_out), strict=True)
    ]
