"""The report's first sections: its findings in words, and the whole model's result."""

from collections.abc import Iterator

import numpy as np

from treesmith.data.sparse import are_equal
from treesmith.scoring.estimates import Columns
from treesmith.scoring.figures import Figures
from treesmith.scoring.page.columns import shift_sentence
from treesmith.scoring.page.markup import (
    Content,
    Html,
    Style,
    count,
    decimals,
    estimate,
    flag,
    note,
    number,
    percent,
    style_for,
    table,
    tag,
)
from treesmith.scoring.stability import is_shift
from treesmith.scoring.totals import Total, is_lower_better
from treesmith.scoring.verdicts import FAILED, HELD, TOO_FEW, UNKNOWN
from treesmith.tree.wording import node_number_text, printable

MAX_LISTED_ANSWERS = 60
_MAX_NAMED = 8  # leaves or columns in a finding


def findings(figures: Figures) -> Iterator[Content]:
    if figures.totals:
        yield _result_finding(figures, figures.totals[0])
    yield from map(printable, figures.notes)
    if _are_training_rows(figures):
        yield flag("These seem to be the training rows, so the figures flatter the model.")
    if figures.nodes:
        yield _leaf_finding(figures.nodes)
    if (ranking := figures.ranking) and figures.positive is not None:
        trained = figures.training_ranking
        yield [
            f"For {figures.judged.class_label(figures.positive)}, ",
            f"AUC is {decimals(ranking.auc)} and KS {decimals(ranking.ks)}",
            f"; in training, {decimals(trained.auc)} and {decimals(trained.ks)}." if trained else ".",
        ]
    if figures.shift:
        yield shift_sentence(figures, figures.shift)
    if shifts := figures.column_shifts:
        order = np.argsort(-shifts["psi"], kind="stable")
        moved = [printable(shifts["column"][j]) for j in order if is_shift(shifts["reading"][j])]
        yield (
            flag(f"Columns that have shifted: {_some(moved)}.") if moved else "No column has clearly shifted."
        )


def _are_training_rows(figures: Figures) -> bool:
    nodes, training = figures.nodes, figures.training
    if training:
        old, new = training.sample.X, figures.judged.rows.X
        return all(are_equal(old[:n], new[:n]) for n in (1, None))  # the first row is quick
    return nodes is not None and len(nodes["rows"]) > 3 and np.array_equal(nodes["rows"], nodes["rows_train"])


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def _measure_name(figures: Figures, total: Total) -> str:
    if figures.arms and figures.judged.has_whole_score and figures.judged.rows.metric.is_builtin:
        return f"{printable(total.measure)} (mean Qini area)"
    if not figures.judged.is_scored:
        return total.measure.capitalize()
    achieved = figures.judged.achieved
    return printable(total.measure) + (" per row" if achieved and achieved.sizes is None else "")


def _style(total: Total) -> Style:
    return style_for(*total.interval) if total.interval else number


def _baseline(total: Total) -> str:
    if (answer := total.constant_answer) is None:
        return "giving every row the same probabilities"
    return f"always answering {number(answer) if isinstance(answer, float) else printable(answer)}"


def _result_finding(figures: Figures, total: Total) -> Content:
    name = _measure_name(figures, total)
    words = [
        tag("b", f"{name} is {_style(total)(total.model)}"),
        f", against {_style(total)(total.constant)} for {_baseline(total)}. ",
    ]
    if total.difference_interval is None:
        return words
    low, high = sorted(
        np.array(total.difference_interval) * (-1 if is_lower_better(total, figures.judged) else 1)
    )
    if low > 0:
        return [words, "The model is better by more than chance explains."]
    return [
        words,
        flag("The model is worse." if high < 0 else "These rows do not show that the model is better."),
    ]


def _leaf_finding(nodes: Columns) -> Content:
    verdict, n_leaves = nodes["verdict"], np.count_nonzero(nodes["is_leaf"])
    words = {
        HELD: "did as in training, within chance",
        TOO_FEW: "had too few rows to tell",
        UNKNOWN: "could not be compared with training",
    }
    parts = [f"{n:,} {text}" for key, text in words.items() if (n := np.count_nonzero(verdict == key))]
    start = f"Of {n_leaves:,} {'leaf' if n_leaves == 1 else 'leaves'}, "
    if not (is_failed := verdict == FAILED).any():
        return f"{start}{'; '.join(parts)}."
    names = _some([f"#{node_number_text(int(node))}" for node in nodes["node"][is_failed]])
    share = percent(nodes["share"][is_failed].sum())
    failed = f"{is_failed.sum():,} did not hold up ({names}), with {share} of the rows"
    return [flag(f"{start}{failed}"), *(f"; {part}" for part in parts), "."]


def result_section(figures: Figures) -> Iterator[Content]:
    trained = {total.measure: total for total in figures.training_totals}
    lines = []
    for total in figures.totals:
        better = "lower" if is_lower_better(total, figures.judged) else "higher"
        style = _style(total)
        before = [style(trained[total.measure].model)] if total.measure in trained else []
        lines.append(
            [
                [_measure_name(figures, total), tag("small", f" {better} is better")],
                *before,
                estimate(total.model, *(total.interval or (np.nan, np.nan))),
                style(total.constant),
                estimate(total.model - total.constant, *(total.difference_interval or (np.nan, np.nan))),
            ]
        )
    if not lines:
        yield note("The metric gives no figure on held-out rows; the findings say what it lacks.")
    else:
        yield table(
            ["", *(["training"] if trained else []), "these rows", "constant answer", "difference"],
            lines,
            "result",
        )
    if figures.totals and figures.judged.has_whole_score:
        yield note("This score is no mean over the rows, so its intervals come from the bootstrap.")
    if (answers := figures.answers) and len(answers["answer"]) <= MAX_LISTED_ANSWERS:
        yield tag("div.whole", tag("h3", "Answers on these rows"), _answer_table(figures, answers))
    if figures.judged.model.is_forest:
        yield note("A forest has no single tree to show, so this report has no picture and no leaves.")


def _answer_table(figures: Figures, answers: Columns) -> Html:
    headings, lines = ["answer", "rows", "share"], []
    if figures.positive is not None:
        headings.append(f"rate of {figures.judged.class_label(figures.positive)}")
    for answer, rows, share, *rate in zip(*answers.values(), strict=True):
        rates = [estimate(rate[0], rate[1], rate[2], percent)] if rate else []
        lines.append([printable(answer), count(rows), percent(share), *rates])
    return table(headings, lines, "answers")
