"""The report's page: its findings, the result, stability and importances, around the other sections."""

import re
from collections.abc import Iterator
from importlib.resources import files

import numpy as np

from treesmith.data.sparse import are_equal
from treesmith.scoring import stability
from treesmith.scoring.estimates import Columns
from treesmith.scoring.figures import Figures
from treesmith.scoring.page.charts import bar
from treesmith.scoring.page.curves import experiment_section, ranking_section
from treesmith.scoring.page.markup import (
    Content,
    Html,
    Style,
    breakable,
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
from treesmith.scoring.page.nodes import NodeViews
from treesmith.scoring.totals import Total, is_lower_better
from treesmith.scoring.verdicts import FAILED, HELD, TOO_FEW, UNKNOWN
from treesmith.tree.wording import node_number_text, printable

MAX_LISTED = 60  # columns or answers
_MAX_NAMED = 8  # leaves or columns in a finding
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_HOW_TO_SUPPLY = "Give them as evaluate(..., training=(X, y)), or as --training FILE."


def report_page(figures: Figures, title: str | None) -> str:
    model = figures.judged.model
    subject = "" if model.schema.target is None else f": {model.schema.target}"
    title = printable(title or f"Model report{subject}")
    sections = [(re.sub(r"\W+", "-", name.lower()), name, parts) for name, parts in _sections(figures)]
    links = [[tag("a", name, href=f"#{key}"), " "] for key, name, _ in sections]
    header = tag("header", tag("h1", title), tag("p", _description(figures)), tag("nav", links))
    main = tag("main", (tag("section", tag("h2", name), parts, id=key) for key, name, parts in sections))
    style = files("treesmith.scoring.page").joinpath("report.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><link rel="icon" href="data:,">'
        f"{tag('title', title)}{tag('style', Html(style))}</head>{tag('body', header, main)}</html>\n"
    )


def _sections(figures: Figures) -> Iterator[tuple[str, Content]]:
    views = NodeViews(figures, figures.nodes) if figures.nodes else None
    yield "Findings", tag("ul.findings", (tag("li", finding) for finding in _findings(figures)))
    yield "Result", _result(figures)
    if figures.experiment:
        yield "Effects", experiment_section(figures, *figures.experiment)
    if views:
        yield "The tree", views.picture()
        yield "Leaves", views.leaves()
    if figures.positive is not None:
        yield "Ranking and calibration", ranking_section(figures, figures.positive)
    yield "Stability and importance", [_stability(figures), _columns(figures)]
    if views and len(views.position) > 1:
        yield "Splits", views.splits()


def _description(figures: Figures) -> str:
    model, rows = figures.judged.model, figures.judged.rows
    first = model.trees[0]
    size = "1 leaf" if first.n_leaves == 1 else f"{first.n_leaves:,} leaves"
    words = f"A forest of {len(model.trees):,} trees" if model.is_forest else f"A tree of {size}"
    if first.n_rows[0] > 0:
        words += f", measured by {printable(model.metric_name)} in training"
    weighted = "" if rows.weights is None else " Every figure but a count of rows is weighted."
    return (
        f"{words}, and judged here on {len(rows.X):,} rows. It was not fitted again on them.{weighted} "
        "Ranges are 95% intervals, which take the rows to be independent."
    )


def _findings(figures: Figures) -> Iterator[Content]:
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
        yield _shift_sentence(figures, figures.shift)
    if shifts := figures.column_shifts:
        order = np.argsort(-shifts["psi"], kind="stable")
        moved = [printable(shifts["column"][j]) for j in order if shifts["reading"][j].endswith("shift")]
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


def _rival(total: Total) -> str:
    if (answer := total.constant_answer) is None:
        return "giving every row the same probabilities"
    return f"always answering {number(answer) if isinstance(answer, float) else printable(answer)}"


def _result_finding(figures: Figures, total: Total) -> Content:
    name = _measure_name(figures, total)
    words = [
        tag("b", f"{name} is {_style(total)(total.model)}"),
        f", against {_style(total)(total.constant)} for {_rival(total)}. ",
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


def _shift_sentence(figures: Figures, shift: stability.Shift) -> Content:
    what = "the predictions" if figures.judged.model.is_forest else "the rows over the leaves"
    words = f"The spread of {what} has a PSI of {decimals(shift.psi)} against training: {shift.reading}."
    return flag(words) if shift.reading.endswith("shift") else words


def _result(figures: Figures) -> Iterator[Content]:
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
    if (answers := figures.answers) and len(answers["answer"]) <= MAX_LISTED:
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


def _stability(figures: Figures) -> Iterator[Content]:
    if figures.shift:
        yield tag("p", _shift_sentence(figures, figures.shift))
    if figures.training is None:
        what = "each column" if figures.shift else "the model and of its columns"
        yield tag(
            "p",
            f"The stability of {what} cannot be shown, as a model holds no training rows. {_HOW_TO_SUPPLY}",
        )
    if figures.shift or figures.training:
        bins = (
            " A column's bins are its training deciles or commonest categories, and one for missing values."
        )
        yield note(
            f"By custom, a population stability index (PSI) below {stability.MODERATE} is stable, and one "
            f"from {stability.LARGE} is a large shift. “Within chance” means that samples this small often "
            "differ as much.",
            bins if figures.training else None,
        )


def _columns(figures: Figures) -> Iterator[Content]:
    """The columns that shifted, and then the most important, if there are too many to list."""
    (names, importance), shifts = figures.importances.values(), figures.column_shifts
    usage = figures.judged.model.input_schema.usage
    is_used = np.isin(np.arange(len(names)), usage.features if usage else [])
    is_moved = (
        np.array([it.endswith("shift") for it in shifts["reading"]]) if shifts else np.zeros_like(is_used)
    )
    order = np.lexsort((~is_used, -importance))
    order = order[is_used[order] | bool(shifts)]
    shown = order[np.sort(np.argsort(~is_moved[order], kind="stable")[:MAX_LISTED])]
    cells: dict[str, list[Content]] = {"column": [breakable(printable(name)) for name in names[shown]]}
    if largest := importance.max():
        has_idle = (is_used & (importance == 0)).any()
        idle = " A split gains nothing if it changes no answer itself, even if later ones need it." * int(
            has_idle
        )
        yield note("Importance is a column's share of the gain of all splits in training.", idle)
        cells["importance"] = [
            [percent(share) if used else "not used", bar(share / largest)]
            for share, used in zip(importance[shown], is_used[shown], strict=True)
        ]
    else:
        yield note("There are no importances, as no split has a gain that was measured in training.")
    if shifts:
        cells["PSI"] = list(map(decimals, shifts["psi"][shown]))
        cells["stability"] = [flag(it) if it.endswith("shift") else it for it in shifts["reading"][shown]]
        gaps = list(zip(shifts["missing_train"][shown], shifts["missing"][shown], strict=True))
        if np.any(gaps):
            cells["missing, training → here"] = [
                " → ".join(map(percent, it)) if any(it) else "" for it in gaps
            ]
    if len(cells) > 1:
        yield table(list(cells), map(list, zip(*cells.values(), strict=True)), "columns")
        if len(shown) < len(names):
            yield note(
                f"{len(shown):,} of {len(names):,} columns are listed; the model uses {is_used.sum():,}."
            )
