"""The report's picture of the tree, and its tables of leaves and splits."""

import numpy as np

from treesmith.scoring.estimates import Columns, Estimates
from treesmith.scoring.figures import Figures
from treesmith.scoring.measures import NodeMeasure
from treesmith.scoring.page.charts import legend_key, range_plots
from treesmith.scoring.page.markup import (
    Content,
    Html,
    Style,
    breakable,
    count,
    estimate,
    flag,
    note,
    number,
    percent,
    style_for,
    tag,
)
from treesmith.scoring.verdicts import FAILED, FALSE_DISCOVERY_RATE, MIN_ROWS, TOO_FEW, UNKNOWN
from treesmith.tree.wording import TYPESET, Wording, features_of, node_number_text, printable
from treesmith.views.cards import Card, CardOptions, Deck
from treesmith.views.node_text import score_labels
from treesmith.views.rules import gap_note, nodes_with_rules

MAX_LISTED_NODES = 200  # in each table
_PICTURE = CardOptions(max_depth=10, max_leaves=32)
_MAX_COLUMNS, _MAX_PRINTED_ACROSS = 5, 13  # a deeper picture, or one too tall for paper, is an indented list
_CARD_CATEGORIES, _CARD_TERMS = 8, 4
_MEASURES_SIDE_BY_SIDE = 3
_UNMARKED = {TOO_FEW: "too few rows to tell", UNKNOWN: "nothing to compare"}


def answer_text(figures: Figures, node: int) -> str:
    model = figures.judged.model
    tree, labels = model.trees[0], model.schema.answers
    if labels is not None:
        return printable(labels[tree.decision[node]])
    scores = [number(score) for score in tree.scores[node]]
    named = (f"{printable(label)}: {text}" for label, text in zip(score_labels(model), scores, strict=True))
    return scores[0] if len(scores) == 1 else ", ".join(named)


class NodeViews:
    """The parts of the page that a single tree has."""

    def __init__(self, figures: Figures, nodes: Columns) -> None:
        self.figures = figures
        self.nodes = nodes
        self.model = figures.judged.model
        self.position = np.argsort(nodes["apply_index"])  # of each node index in the table
        self.listed_leaves = self._listed(nodes["is_leaf"])
        wording = Wording(self.model.schema, symbols=TYPESET, complete=figures.complete)
        self.rules = {
            visit.node: rule for visit, rule in nodes_with_rules(wording, self.model.trees[0], True)
        }

    def picture(self) -> list[Content]:
        """Nested lists, which the style sheet lays out from left to right."""
        cards = Deck(self.model, 0, _PICTURE).cards
        below: dict[int, list[Html]] = {}
        for card in reversed(cards):
            children = below.pop(card.visit.node, None)
            item = tag("li", self._card(card), children and tag("ul", reversed(children)))
            below.setdefault(card.visit.parent, []).append(item)
        depth, n_ends = max(card.visit.depth for card in cards), (len(cards) + 1) // 2
        style = "ul.tree" + ".across" * (depth <= _MAX_COLUMNS) + ".short" * (n_ends <= _MAX_PRINTED_ACROSS)
        words = "Each box has a node's condition, its number and its share of these rows"
        if self.figures.measures:
            words += f", and then the {self.figures.measures[0].label} in training → on these rows"
        if any(column.categories for column in self.model.input_schema.columns):
            words += ". A category that the model never saw counts as missing"
        n_nodes = len(self.position)
        part = f" These are the {len(cards)} largest of {n_nodes:,} nodes." if len(cards) < n_nodes else ""
        return [
            note(f"{words}. Shaded boxes give the answer.{part}"),
            tag(style, below[-1], style=f"--columns:{max(depth, 2)}"),
        ]

    def leaves(self) -> list[Content]:
        gaps = gap_note(self.model.trees[0], self.figures.complete)
        method = (
            "A leaf is marked ▲ if a figure differs from training by more than chance explains (a result, "
            "only if it is worse), or if another answer clearly does better there. About "
            f"{FALSE_DISCOVERY_RATE:.0%} of marks are expected to be false. With many rows a small "
            f"difference is marked too, so read its size. Fewer than {MIN_ROWS} rows seldom tell."
        )
        return [note(method), self._lacking(), self._table(self.listed_leaves, "leaves"), gaps and note(gaps)]

    def splits(self) -> list[Content]:
        listed = self._listed(~self.nodes["is_leaf"])
        return [
            note("Each line is of all the rows that pass through a split."),
            self._table(listed, "splits"),
        ]

    def _listed(self, is_wanted: np.ndarray) -> np.ndarray:
        """Positions in reading order: of the marked nodes and then the largest, if there are too many."""
        wanted = np.flatnonzero(is_wanted)
        order = np.lexsort((-self.nodes["rows"][wanted], self.nodes["verdict"][wanted] != FAILED))
        return np.sort(wanted[order[:MAX_LISTED_NODES]])

    def _lacking(self) -> Content:
        figures, remedy = self.figures, "Give the training rows with their outcomes"
        known = [np.isfinite(measure.train.value).any() for measure in figures.measures]
        if figures.training and figures.training.judged:
            return None
        if figures.has_class_weight:
            return note(
                f"The model counted its rows by class_weight, so its figures do not compare. {remedy}."
            )
        if not all(known):
            return note(f"The model does not hold every training figure (–). {remedy} to see them.")
        if any(np.isnan(measure.train.low[0]) for measure in figures.measures):
            return note(
                "The model does not hold the spread of its training rows, so some training figures have no "
                "interval, and the test takes that spread to be the same as here."
            )
        return None

    def _card(self, card: Card) -> Html:
        visit, at = card.visit, self.position[card.visit.node]
        condition = "all rows"
        if visit.branch is not None:
            wording = Wording(self.model.schema, _CARD_CATEGORIES, _CARD_TERMS, TYPESET)
            subject = visit.branch.condition.subject
            has_gaps = not self.figures.complete.issuperset(features_of(subject))
            outcome = visit.branch.outcome(wording, has_gaps)
            condition = f"{wording.name(subject)} {outcome}"
        name, is_leaf = f"#{visit.number}", card.n_leaves == 1
        link = tag("a", name, href=f"#node-{visit.number}") if at in self.listed_leaves else name
        lines = [tag("b", breakable(condition)), tag("span", link, f" · {percent(self.nodes['share'][at])}")]
        for measure in self.figures.measures[:1]:
            style = _style(measure, visit.node)
            sides = (style(side.value[visit.node]) for side in (measure.train, measure.found))
            lines.append(tag("span", " → ".join(sides)))
        if not is_leaf:
            return tag(
                "div.card", lines, tag("span", f"{card.n_leaves:,} leaves below") if visit.is_end else None
            )
        mark = flag("did not hold up") if self.nodes["verdict"][at] == FAILED else None
        answer = tag("b", "answer:\u00a0", answer_text(self.figures, visit.node))
        return tag("div.card.leaf", lines, answer, mark, style=f"--colour:{card.colour}")

    def _table(self, listed: np.ndarray, kind: str) -> Content:
        measures, indices = self.figures.measures, self.nodes["apply_index"][listed]
        step = _MEASURES_SIDE_BY_SIDE
        parts: list[Content] = []
        for shown in [measures[start : start + step] for start in range(0, len(measures) or 1, step)]:
            has_plot = 0 < len(shown) < step
            plots = range_plots(shown[0].train, shown[0].found, indices) if has_plot else [None] * len(listed)
            groups = [
                self._lines(at, shown, plot, is_first=not parts)
                for at, plot in zip(listed, plots, strict=True)
            ]
            parts.append(tag("table.nodes", self._head(shown, has_plot), groups, aria_label=kind))
        n_all = np.count_nonzero(self.nodes["is_leaf"] == (kind == "leaves"))
        if len(listed) < n_all:
            which = (
                f"{len(listed)} of {n_all:,} {kind} are listed: any that are marked, and then the largest."
            )
            parts.insert(0, note(which))
        return parts

    def _head(self, measures: list[NodeMeasure], has_plot: bool) -> Html:
        """The plot stands beside the first measure, which it shows."""
        top, bottom = [], []
        for k, title in enumerate(["rows", *(measure.label for measure in measures)]):
            with_plot = has_plot and k == 1
            top.append(tag("th.pair", breakable(title), colspan=2 + with_plot, scope="colgroup"))
            bottom += [tag("th", "training", scope="col"), tag("th", "these rows", scope="col")]
            if with_plot:
                bottom.append(
                    tag("td.keys", legend_key("training", "trained"), legend_key("these rows", "found"))
                )
        return tag("thead", tag("tr", top), tag("tr", bottom))

    def _lines(self, at: int, measures: list[NodeMeasure], plot: Html | None, is_first: bool) -> Html:
        """A node's rule across the table, and its figures beneath."""
        nodes, node, verdict = self.nodes, self.nodes["apply_index"].item(at), self.nodes["verdict"][at]
        name = node_number_text(int(nodes["node"][at]))
        heading: list[Content] = [tag("b", f"#{name}"), " ", breakable(self.rules[node])]
        if nodes["is_leaf"][at]:
            heading += [" ", tag("b.answer", "answer:\u00a0", answer_text(self.figures, node))]
        if verdict == FAILED:
            heading.append(tag("div", flag(f"Did not hold up: {nodes['reason'][at]}.")))
        elif verdict in _UNMARKED:
            heading.append(tag("i", f" ({_UNMARKED[verdict]})"))
        sizes = [
            [
                tag("span", count(nodes[f"rows{side}"][at])),
                tag("small", " ", percent(nodes[f"share{side}"][at])),
            ]
            for side in ("_train", "")
        ]
        pairs: list[tuple[str, Content, Content]] = [("rows", sizes[0], sizes[1])]
        for it in measures:
            trained, found = (estimate(*_ends(side, node), _style(it, node)) for side in (it.train, it.found))
            pairs.append((it.label, trained, found))
        cells = [
            [
                tag("td", before, data_label=label),
                tag("td.now", after),
            ]
            for label, before, after in pairs
        ]
        width = 2 * len(pairs) + (plot is not None)
        return tag(
            "tbody.failed" if verdict == FAILED else "tbody",
            tag("tr", tag("th", heading, colspan=width, scope="rowgroup")),
            tag("tr", cells[:2], plot and tag("td.plot", plot), cells[2:]),
            id=f"node-{name}" if is_first else None,
        )


def _style(measure: NodeMeasure, node: int) -> Style:
    """One style for both sides, so that they compare at a glance."""
    return percent if measure.is_rate else style_for(measure.found.low[node], measure.found.high[node])


def _ends(side: Estimates, node: int) -> tuple[float, float, float]:
    return side.value[node], side.low[node], side.high[node]
