"""The lines under a picture that explain its colours and marks."""

import math
from dataclasses import dataclass

from treesmith.views.canvas import LABEL_FONT, NOTE_FONT, Canvas, Font
from treesmith.views.cards import Deck
from treesmith.views.colours import BORDER, INK, MUTED, WHITE, blend

BADGE = 13  # the width of a swatch, and of the mark for the side that missing values take


@dataclass(frozen=True)
class LegendKey:
    """An entry of the legend: a text, after a colour's swatch, the badge "?" or nothing."""

    symbol: str
    text: str
    font: Font = LABEL_FONT
    colour: str = INK

    @property
    def indent(self) -> float:
        return BADGE + 4 if self.symbol else 0

    def width(self, canvas: Canvas) -> float:
        return self.indent + canvas.width(self.text, self.font) + 14


def legend_rows(canvas: Canvas, deck: Deck, width: float) -> list[list[LegendKey]]:
    def short(text: str) -> str:
        return "".join(canvas.wrap(text, LABEL_FONT, 330, 1))

    title, swatches = deck.legend()
    colour_keys = [LegendKey("", short(title), Font(LABEL_FONT.size, bold=True))]
    colour_keys += [LegendKey(colour, short(label)) for colour, label in swatches]
    remarks = [LegendKey("", remark, NOTE_FONT, MUTED) for remark in deck.remarks()]
    if len(deck.cards) > 1:
        remarks.insert(0, LegendKey("?", "missing values go this way", NOTE_FONT, MUTED))
    rows: list[list[LegendKey]] = []
    for keys in (colour_keys, remarks):
        used = math.inf
        for key in keys:
            if used + key.width(canvas) > width:
                rows.append([])
                used = 0
            rows[-1].append(key)
            used += key.width(canvas)
    return rows


def draw_keys(canvas: Canvas, keys: list[LegendKey], centre: float, middle: float) -> None:
    x = centre - sum(key.width(canvas) for key in keys) / 2 + 7
    for key in keys:
        if key.symbol == "?":
            draw_badge(canvas, x, middle)
        elif key.symbol:
            canvas.box((x, middle - BADGE / 2), (BADGE, BADGE), key.symbol, radius=3)
        canvas.text(x + key.indent, middle, key.text, key.font, key.colour, "left")
        x += key.width(canvas)


def draw_badge(canvas: Canvas, left: float, middle: float) -> None:
    canvas.box((left, middle - BADGE / 2), (BADGE, BADGE), blend(WHITE, BORDER, 0.75), radius=BADGE / 2)
    canvas.text(left + BADGE / 2, middle, "?", Font(9, bold=True), MUTED)
