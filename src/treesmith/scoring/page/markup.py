"""HTML in which any plain string stays text, and the report's ways to write numbers."""

import html
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from treesmith.views.node_text import rounded_text

UNKNOWN = "–"
_LONG_NAME = 16


class Html(str):
    """Markup that `tag` made, and which is therefore not escaped again."""


Content: TypeAlias = "str | Iterable[Content] | None"


def joined(content: Content) -> Html:
    if isinstance(content, str):
        return content if isinstance(content, Html) else Html(html.escape(content))
    return Html("".join(map(joined, content or ())))


def tag(name: str, *content: Content, **attributes: object) -> Html:
    """`name` may end in classes, as `td.wide` does. `aria_label` is written `aria-label`."""
    name, *classes = name.split(".")
    pairs = {"class": " ".join(classes).strip() or None, **attributes}.items()
    written = (f' {key.replace("_", "-")}="{html.escape(str(it))}"' for key, it in pairs if it is not None)
    return Html(f"<{name}{''.join(written)}>{joined(content)}</{name}>")


def note(*content: Content) -> Html:
    return tag("p.note", *content)


def table(headings: Sequence[str], lines: Iterable[Sequence[Content]], caption: str) -> Html:
    """The first cell of a line names it. A table that is wider than the screen scrolls, also by keyboard."""
    head = tag("tr", (tag("th", breakable(heading), scope="col") for heading in headings))
    body = (
        tag("tr", tag("th", name, scope="row"), (tag("td", it) for it in cells)) for name, *cells in lines
    )
    whole = tag("table", tag("thead", head), tag("tbody", body))
    return tag("div.table", whole, role="region", aria_label=caption, tabindex=0)


def number(value: float) -> str:
    return rounded_text(float(value), grouped=True).replace("-", "−").replace("inf", "∞") or UNKNOWN


def decimals(value: float) -> str:
    return f"{value:.3f}"


def count(value: float) -> str:
    return UNKNOWN if math.isnan(value) else f"{value:,.0f}"


def percent(share: float) -> str:
    """To a tenth of a point, or finer where that would pass off a few as none or most as all."""
    if math.isnan(share):
        return UNKNOWN
    margin = min(share, 10 * (1 - share))
    digits = min(1 - math.floor(math.log10(100 * margin)), 6) if 1e-12 < margin < 0.01 else 1
    return f"{share:.{digits}%}"


Style = Callable[[float], str]


def style_for(low: float, high: float) -> Style:
    """Writes numbers to the digits that this interval's width makes worth reading."""
    width = high / 2 - low / 2
    if not (1e-6 < width < 1e14 and width > 1e-9 * abs(high)):
        return number
    digits = max(1 - math.floor(math.log10(width)), 0)
    return lambda value: f"{value:z,.{digits}f}".replace("-", "−") if math.isfinite(value) else number(value)


def span(low: float, high: float, style: Style) -> str:
    return "" if math.isnan(low) or math.isnan(high) else f"{style(low)} to {style(high)}"


def estimate(value: float, low: float, high: float, style: Style | None = None) -> Html:
    """A figure above its interval."""
    style = style or style_for(low, high)
    interval = span(low, high, style)
    return joined([tag("span", style(value)), tag("small", " ", interval) if interval else None])


def breakable(text: str) -> Html:
    """Text whose lines break inside a long name only between its words, and never after a comparison."""
    text = re.sub(" ([<>≤≥=≠]) ", " \\1\u00a0", text)
    pieces = (
        re.split("(?<=[a-z])(?=[A-Z][a-z])|(?<=_)", word) if len(word) > _LONG_NAME else [word]
        for word in re.split(r"(\s)", text)
    )
    return Html("".join("<wbr>".join(map(html.escape, word)) for word in pieces))


def flag(text: str) -> Html:
    """A warning that does not rely on colour."""
    return tag("strong.flag", "▲\u00a0", text)
