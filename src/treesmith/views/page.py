"""A tree as one HTML page that needs nothing else."""

import html
import json
import math
from dataclasses import fields, replace
from string import Template
from typing import Any

from treesmith.data.schema import Schema
from treesmith.tree.conditions import Subject, levels_of
from treesmith.tree.model import Model
from treesmith.tree.splits import split_at
from treesmith.tree.tree import Tree
from treesmith.tree.wording import TYPESET, Wording, category_text, printable
from treesmith.views.bundle import asset, bundle
from treesmith.views.cards import Card, CardOptions, Deck
from treesmith.views.node_text import (
    amount_text,
    class_mix,
    is_clipped,
    is_counted,
    percent_text,
    rounded_text,
    score_texts,
    signed,
)

MAX_PAGE_LEAVES = 10_000
# A notebook stores its outputs, and shows a model after every `fit` that ends a cell.
_NOTEBOOK_LEAVES, _NOTEBOOK_FOREST_LEAVES = 3_000, 250
_LABEL_CATEGORIES, _LABEL_TERMS, _RULE_CATEGORIES = 3, 3, 40


def tree_page(model: Model, tree_index: int = 0, options: CardOptions | None = None) -> str:
    """The page of one of a model's trees; of its largest nodes, if it has more leaves than the limit."""
    return _page("Decision tree", "viewer.js", tree_data(model, tree_index, options), connect="'none'")


def builder_page() -> str:
    """The builder's page, which asks the server that it came from for everything else."""
    return _page("Tree builder", "builder/page.js", None, connect="'self'")


def widget_module() -> str:
    """The builder as an anywidget module, with its styles in it."""
    return bundle("builder/widget.js")


def notebook_page(model: Model) -> str:
    """The page in a frame, which keeps its styles and scripts apart from the notebook's and from others'."""
    options = CardOptions(max_leaves=_NOTEBOOK_FOREST_LEAVES if model.is_forest else _NOTEBOOK_LEAVES)
    # The data is full of double quotes, which need no escape between single ones.
    source = html.escape(tree_page(model, 0, options), quote=False).replace("'", "&#39;")
    style = "width:100%;height:620px;border:1px solid #c9d0d9;border-radius:8px;box-sizing:border-box"
    return (
        f"<iframe title='Decision tree' sandbox='allow-scripts' style='{style}' srcdoc='{source}'></iframe>"
    )


def _page(title: str, entry: str, data: dict[str, Any] | None, connect: str) -> str:
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return Template(asset("page.html")).substitute(
        title=title,
        connect=connect,
        script=bundle(entry),
        data=text.replace("<", "\\u003c"),  # so that no name can end the element that holds it
    )


def tree_data(
    model: Model,
    tree_index: int = 0,
    options: CardOptions | None = None,
    complete: frozenset[int] = frozenset(),
) -> dict[str, Any]:
    """A tree as the front end draws it. Its nodes are in reading order, and name their parent's position.

    Rules leave out "or missing" for the `complete` features, which no row lacks.
    """
    options = options or CardOptions()
    options = replace(
        options,
        max_leaves=options.max_leaves or MAX_PAGE_LEAVES,
        max_cat=options.max_cat or _LABEL_CATEGORIES,
        max_oblique=options.max_oblique or _LABEL_TERMS,
    )
    deck = Deck(model, tree_index, options)
    position = {card.visit.node: k for k, card in enumerate(deck.cards)}
    rule_wording = Wording(model.schema, _RULE_CATEGORIES, symbols=TYPESET, complete=complete)
    subjects: dict[Subject, int] = {}
    nodes = []
    for card in deck.cards:
        visit, node = card.visit, _node_data(deck, card)
        if visit.branch is not None:
            node["parent"] = position[visit.parent]
            node["clause"] = rule_wording.exact(visit.branch.merged)
            node["subject"] = subjects.setdefault(visit.branch.condition.subject, len(subjects))
        if not visit.is_end:
            node["split"] = _split(deck.tree, visit.node)
        nodes.append(node)
    used = sorted({feature for node in nodes if "split" in node for feature in node["split"]["features"]})
    return {
        "nodes": nodes,
        "columns": [_column(deck.model.schema, feature) for feature in used],
        "legend": deck.legend(),
        "remarks": deck.remarks(),
        "inForest": deck.model.is_forest,
    }


def _node_data(deck: Deck, card: Card) -> dict[str, Any]:
    """What the page shows of one node. Empty entries are left out, to keep the page small."""
    data = {
        "outcome": card.outcome,
        "takesMissing": card.takes_missing,
        "question": card.question,
        "answer": card.answer,
        "colour": card.colour,
        "share": None if math.isnan(card.share) else round(card.share, 4),
        "rows": card.rows,
        "bar": [[round(start, 3), round(end, 3), colour] for start, end, colour in card.bar],
        "barText": card.bar_text,
        "shareText": card.share_text,
        "againstMajority": card.is_against_majority,
        "note": card.notes[-1] if card.notes and deck.options.show_metric else "",
        "answerScores": deck.answer_scores(card.visit.node) if deck.options.show_value else [],
        "leaves": card.n_leaves,
        "tooltip": [line for line in _tooltip(deck, card) if line[1]],
    }
    return {key: value for key, value in data.items() if value not in (None, "", []) and value is not False}


def _tooltip(deck: Deck, card: Card) -> list[tuple[str, ...]]:
    """The lines of a node's tooltip: a name, a value and perhaps a colour."""
    model, tree, node, options = deck.model, deck.tree, card.visit.node, deck.options
    lines: list[tuple[str, ...]] = []
    if options.show_rows:
        lines.append(("share of all rows", percent_text(card.share)))
        if tree.weight[node] != tree.n_rows[node]:
            lines.append(("weight", amount_text(tree.weight.item(node), grouped=True)))
    if options.show_metric:
        name = printable(model.metric_name)
        lines.append((name, rounded_text(tree.metric.item(node), grouped=True)))
        if card.n_leaves > 1:
            lines.append((f"Δ {name}", signed(rounded_text(tree.delta.item(node), grouped=True))))
    if not options.show_value:
        return lines
    if model.schema.classes is None:
        return lines + list(score_texts(model, tree, node, grouped=True))
    for k in deck.commonest_classes(node):
        share = class_mix(tree, node).item(k)
        amount = amount_text(share * tree.weight.item(node), grouped=True) if is_counted(tree, node) else ""
        text = f"{amount} ({percent_text(share)})" if amount else rounded_text(share)
        lines.append((printable(model.schema.classes[k]), text, deck.class_colour(k)))
    if is_counted(tree, node) and is_clipped(tree, node):
        label = printable(model.schema.classes[-1])
        lines.append((f"probability of {label}", rounded_text(tree.shares.item(node, -1))))
    return lines


def _split(tree: Tree, node: int) -> dict[str, Any]:
    """The split's record, for the function in row.js that has the name of its class."""
    split = split_at(tree, node)
    record = {field.name: getattr(split, field.name) for field in fields(split)}
    return record | {"kind": type(split).__name__, "features": split.features}


def _column(schema: Schema, feature: int) -> dict[str, Any]:
    column = schema.columns[feature]
    return {
        "feature": feature,
        "name": printable(schema.label(feature)),
        "kind": column.kind,
        "levels": [category_text(level) for level in levels_of(column) or ()],
        "timeZone": column.time_zone,
    }
