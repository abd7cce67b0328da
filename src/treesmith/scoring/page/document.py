"""The report's page: its heading, and the order of its sections."""

import re
from collections.abc import Iterator
from importlib.resources import files

from treesmith.scoring.figures import Figures
from treesmith.scoring.page.columns import stability_section
from treesmith.scoring.page.curves import experiment_section, ranking_section
from treesmith.scoring.page.markup import (
    Content,
    Html,
    tag,
)
from treesmith.scoring.page.nodes import NodeViews
from treesmith.scoring.page.summary import findings, result_section
from treesmith.tree.wording import printable

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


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
    yield "Findings", tag("ul.findings", (tag("li", finding) for finding in findings(figures)))
    yield "Result", result_section(figures)
    if figures.experiment:
        yield "Effects", experiment_section(figures, *figures.experiment)
    if views:
        yield "The tree", views.picture()
        yield "Leaves", views.leaves()
    if figures.positive is not None:
        yield "Ranking and calibration", ranking_section(figures, figures.positive)
    yield "Stability and importance", stability_section(figures)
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
