"""A tree as a picture: a card per node, joined by edges as wide as their share of the rows."""

import math
from dataclasses import dataclass, replace

from treesmith.tree.model import Model
from treesmith.views.canvas import LABEL_FONT, NOTE_FONT, Canvas, Font, Point, TreeFigure
from treesmith.views.cards import Card, CardOptions, Deck
from treesmith.views.colours import BORDER, INK, MUTED, WHITE, blend
from treesmith.views.layout import spread

MAX_PICTURE_LEAVES = 128
_LEAVES_DRAWN_WHOLE = 16
_SLIDE_LEAVES, _SLIDE_DEPTH, _SLIDE_CATEGORIES, _SLIDE_TERMS = 12, 4, 4, 4
_SLIDE_SHAPE = 1.6  # width over height

_HEADLINE, _SMALL = Font(13, bold=True), Font(9)
_MARGIN, _GAP, _INSET, _BAR_ROW, _STACK = 20, 10, 7, 15, 6
_NARROWEST_CARD, _WIDEST_END, _WIDEST_SPLIT, _THICKEST_EDGE = 76, 130, 230, 28
_NARROWEST_LIST, _WIDEST_LABEL, _WIDEST_GAP = 100, 260, 50
_BADGE = 13  # the width of a swatch, and of the mark for the side that missing values take


@dataclass(frozen=True)
class _LegendKey:
    """An entry of the legend: a text, after a colour's swatch, the badge "?" or nothing."""

    symbol: str
    text: str
    font: Font = LABEL_FONT
    colour: str = INK

    @property
    def indent(self) -> float:
        return _BADGE + 4 if self.symbol else 0

    def width(self, canvas: Canvas) -> float:
        return self.indent + canvas.width(self.text, self.font) + 14


@dataclass
class _Box:
    """A card's texts, broken into lines, and its place."""

    card: Card
    label: list[str]
    label_size: Point
    number: str
    headline: list[str]
    notes: list[str]
    width: float
    height: float
    x: float = 0  # of the centre
    top: float = 0
    lane: float = 0  # the height at which its edge runs across

    @property
    def is_cut_off(self) -> bool:
        return self.card.visit.is_end and self.card.n_leaves > 1


def draw_tree(
    model: Model, tree_index: int, options: CardOptions, figsize: Point | None = None, in_window: bool = False
) -> TreeFigure:
    """Draw one of a model's trees. Without a `figsize`, the figure is as large as the drawing."""
    deck = Deck(model, tree_index, _fit_for_a_slide(options, model.trees[tree_index].n_leaves))
    canvas = Canvas()
    boxes = {card.visit.node: _measure(canvas, deck, card) for card in deck.cards}
    tree_width, tree_bottom = _place(list(boxes.values()))
    width = max(tree_width, 420)
    legend = _legend_rows(canvas, deck, width)
    height = tree_bottom + 16 + 20 * len(legend) + _MARGIN / 2
    figure = canvas.begin(width + 2 * _MARGIN, height, figsize, in_window)
    for box in boxes.values():
        box.x += _MARGIN + (width - tree_width) / 2
    for box in list(boxes.values())[1:]:
        _draw_edge(canvas, boxes[box.card.visit.parent], box)
    for box in boxes.values():
        _draw_card(canvas, box)
        _draw_label(canvas, box)
    for row, keys in enumerate(legend):
        _draw_keys(canvas, keys, _MARGIN + width / 2, tree_bottom + 26 + 20 * row)
    return figure


def _fit_for_a_slide(options: CardOptions, n_leaves: int) -> CardOptions:
    """Fill in the limits that the user left open."""
    if (options.max_leaves or 0) > MAX_PICTURE_LEAVES and n_leaves > MAX_PICTURE_LEAVES:
        raise ValueError(
            f"max_leaves is {options.max_leaves}, but a picture holds at most {MAX_PICTURE_LEAVES} leaves; "
            "a save_path that ends in .html holds thousands."
        )
    if options.max_depth is None and options.max_leaves is None and n_leaves > _LEAVES_DRAWN_WHOLE:
        options = replace(options, max_depth=_SLIDE_DEPTH, max_leaves=_SLIDE_LEAVES)
    return replace(
        options,
        max_leaves=options.max_leaves or MAX_PICTURE_LEAVES,
        max_cat=options.max_cat or _SLIDE_CATEGORIES,
        max_oblique=options.max_oblique or _SLIDE_TERMS,
    )


def _notes(deck: Deck, card: Card) -> list[str]:
    notes = [card.share_text, *card.notes]
    if card.is_against_majority and deck.options.show_value:
        notes.append("against the majority")
        notes += [f"{name}: {score}" for name, score in deck.answer_scores(card.visit.node)]
    return notes


def _measure(canvas: Canvas, deck: Deck, card: Card) -> _Box:
    is_end = card.visit.is_end
    title, widest = (card.answer, _WIDEST_END) if is_end else (card.question, _WIDEST_SPLIT)
    widest = _WIDEST_SPLIT if "\n" in title else widest  # a line for each of several scores
    max_lines = 4 + title.count(" + ") + title.count(" - ")
    headline = [
        line for part in title.split("\n") for line in canvas.wrap(part, _HEADLINE, widest, max_lines)
    ]
    notes = [line for note in _notes(deck, card) for line in canvas.wrap(note, NOTE_FONT, widest, 3)]
    if is_end and card.n_leaves > 1:
        notes.append(f"{card.n_leaves:,} leaves below")
    number = f"#{card.visit.number}"
    width = max(
        _NARROWEST_CARD - 2 * _INSET + (0 if is_end else 22),
        canvas.width(number, _SMALL) + canvas.width(card.rows, _SMALL) + 9,
        canvas.width(card.bar_text, NOTE_FONT) + 36,
        *(canvas.width(line, _HEADLINE) for line in headline),
        *(canvas.width(line, NOTE_FONT) for line in notes),
    )
    height = (
        _SMALL.line_height + 3 + len(headline) * _HEADLINE.line_height + len(notes) * NOTE_FONT.line_height
    )
    height += (_BAR_ROW if card.bar else 0) + 2 * _INSET - 2
    label = canvas.wrap(card.outcome, LABEL_FONT, _label_room(canvas, card.outcome), 30)
    label_width = max((canvas.width(line, LABEL_FONT) for line in label), default=0) + 12
    label_size = (label_width + _badge_room(card), len(label) * LABEL_FONT.line_height + 4)
    return _Box(card, label, label_size, number, headline, notes, width + 2 * _INSET, height)


def _label_room(canvas: Canvas, outcome: str) -> float:
    """Room for a threshold on one line, and for a list on a few, breaking only between its items."""
    longest = max(canvas.width(item + ", ", LABEL_FONT) for item in outcome.split(", ")) + 8
    return min(max(_NARROWEST_LIST, longest, canvas.width(outcome, LABEL_FONT) / 2.5), _WIDEST_LABEL)


def _place(boxes: list[_Box]) -> Point:
    """Give every box its place, and return the tree's width and its lowest point."""
    bottom: float = _MARGIN
    for depth in range(max(box.card.visit.depth for box in boxes) + 1):
        row = [box for box in boxes if box.card.visit.depth == depth]
        room = max(_thickness(box.card) for box in row) + max(box.label_size[1] for box in row) + 32
        for box in row:
            box.top = bottom + (room if depth else 0)
            box.lane = bottom + 11 + max(_thickness(box.card) for box in row) / 2
        bottom = max(box.top + box.height + (_STACK if box.is_cut_off else 0) for box in row)
    return _place_across(boxes, _SLIDE_SHAPE * bottom), bottom


def _place_across(boxes: list[_Box], wanted_width: float) -> float:
    """Set the boxes side by side, more loosely if that brings the tree nearer to a slide's shape."""
    position = {box.card.visit.node: k for k, box in enumerate(boxes)}
    parents = [position.get(box.card.visit.parent, -1) for box in boxes]
    widths = [max(box.width, box.label_size[0]) for box in boxes]
    for gap in range(_GAP, _WIDEST_GAP + 1, 5):
        for box, x in zip(boxes, spread(parents, widths, gap), strict=True):
            box.x = x
        tree_width = max(box.x + width / 2 for box, width in zip(boxes, widths, strict=True))
        if tree_width >= wanted_width:
            break
    return tree_width


def _badge_room(card: Card) -> float:
    return _BADGE + 1 if card.takes_missing else 0


def _thickness(card: Card) -> float:
    return 2.5 if math.isnan(card.share) else max(1.0, _THICKEST_EDGE * card.share)


def _draw_edge(canvas: Canvas, parent: _Box, child: _Box) -> None:
    thickness = _thickness(child.card)
    # The two edges leave side by side, and together are as wide as the one that came in.
    aside = 0 if math.isnan(child.card.share) else max(0, _thickness(parent.card) - thickness) / 2
    start = (parent.x + math.copysign(aside, child.x - parent.x), parent.top + parent.height)
    colour = blend(WHITE, child.card.colour, 0.5 if thickness > 2.5 else 0.8)
    canvas.pipe(start, (child.x, child.top), child.lane, thickness, colour)


def _draw_card(canvas: Canvas, box: _Box) -> None:
    card, left, is_end = box.card, box.x - box.width / 2, box.card.visit.is_end
    fill, border = (blend(WHITE, card.colour, 0.16), card.colour) if is_end else (WHITE, BORDER)
    for step in (_STACK, _STACK / 2) if box.is_cut_off else ():
        canvas.box((left + step, box.top + step), (box.width - 2 * step, box.height), fill, border, 6)
    canvas.box((left, box.top), (box.width, box.height), fill, border, 6)
    y = box.top + _INSET - 2
    canvas.text(left + _INSET, y + _SMALL.line_height / 2, box.number, _SMALL, MUTED, "left")
    canvas.text(left + box.width - _INSET, y + _SMALL.line_height / 2, card.rows, _SMALL, MUTED, "right")
    y = _draw_lines(canvas, box.x, y + _SMALL.line_height + 3, box.headline, _HEADLINE, INK)
    if card.bar:
        _draw_bar(canvas, card, left + _INSET, box.width - 2 * _INSET, y + _BAR_ROW / 2)
        y += _BAR_ROW
    _draw_lines(canvas, box.x, y, box.notes, NOTE_FONT, MUTED)


def _draw_bar(canvas: Canvas, card: Card, left: float, width: float, middle: float) -> None:
    if card.bar_text:
        canvas.text(left + width, middle, card.bar_text, NOTE_FONT, blend(card.colour, INK, 0.35), "right")
        width -= canvas.width(card.bar_text, NOTE_FONT) + 4
    canvas.box((left, middle - 3.5), (width, 7), blend(WHITE, BORDER, 0.6))
    for start, end, colour in card.bar:
        canvas.box((left + start * width, middle - 3.5), ((end - start) * width, 7), colour)


def _draw_label(canvas: Canvas, box: _Box) -> None:
    if not box.label:
        return
    width, height = box.label_size
    left, top = box.x - width / 2, box.top - height - 7
    canvas.box((left, top), box.label_size, WHITE, blend(WHITE, box.card.colour, 0.5), 8)
    _draw_lines(canvas, box.x - _badge_room(box.card) / 2, top + 2, box.label, LABEL_FONT, INK)
    if box.card.takes_missing:
        _draw_badge(canvas, left + width - _BADGE - 3, top + height / 2)


def _draw_lines(canvas: Canvas, x: float, top: float, lines: list[str], font: Font, colour: str) -> float:
    for row, line in enumerate(lines):
        canvas.text(x, top + (row + 0.5) * font.line_height, line, font, colour)
    return top + len(lines) * font.line_height


def _legend_rows(canvas: Canvas, deck: Deck, width: float) -> list[list[_LegendKey]]:
    def short(text: str) -> str:
        return "".join(canvas.wrap(text, LABEL_FONT, 330, 1))

    title, swatches = deck.legend()
    heading = Font(LABEL_FONT.size, bold=True)
    colour_keys = [
        _LegendKey(colour, short(label), LABEL_FONT if colour else heading)
        for colour, label in [("", title), *swatches]
    ]
    remarks = [_LegendKey("", remark, NOTE_FONT, MUTED) for remark in deck.remarks()]
    if len(deck.cards) > 1:
        remarks.insert(0, _LegendKey("?", "missing values go this way", NOTE_FONT, MUTED))
    rows: list[list[_LegendKey]] = []
    for keys in (colour_keys, remarks):
        used = math.inf
        for key in keys:
            if used + key.width(canvas) > width:
                rows.append([])
                used = 0
            rows[-1].append(key)
            used += key.width(canvas)
    return rows


def _draw_keys(canvas: Canvas, keys: list[_LegendKey], centre: float, middle: float) -> None:
    x = centre - sum(key.width(canvas) for key in keys) / 2 + 7
    for key in keys:
        if key.symbol == "?":
            _draw_badge(canvas, x, middle)
        elif key.symbol:
            canvas.box((x, middle - _BADGE / 2), (_BADGE, _BADGE), key.symbol, radius=3)
        canvas.text(x + key.indent, middle, key.text, key.font, key.colour, "left")
        x += key.width(canvas)


def _draw_badge(canvas: Canvas, left: float, middle: float) -> None:
    canvas.box((left, middle - _BADGE / 2), (_BADGE, _BADGE), blend(WHITE, BORDER, 0.75), radius=_BADGE / 2)
    canvas.text(left + _BADGE / 2, middle, "?", Font(9, bold=True), MUTED)
