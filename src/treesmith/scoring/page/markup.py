"""HTML in which any plain string stays text, and the report's ways to write numbers."""

import html
import math
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from treesmith.views.node_text import rounded_text

UNKNOWN = "–"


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


def texts(value: float, low: float, high: float, is_rate: bool = False) -> tuple[str, str]:
    """A figure and its interval, to the digits that the interval's width makes worth reading."""
    ends, width = (value, low, high), high / 2 - low / 2
    if is_rate:
        words = list(map(percent, ends))
    elif 1e-6 < width < 1e14 and width > 1e-9 * abs(value):
        digits = max(1 - math.floor(math.log10(width)), 0)
        words = [f"{end:z,.{digits}f}".replace("-", "−") for end in ends]
    else:
        words = list(map(number, ends))
    return words[0], "" if math.isnan(low) or math.isnan(high) else f"{words[1]} to {words[2]}"


def estimate(value: float, low: float, high: float, is_rate: bool = False) -> Html:
    """A figure above its interval."""
    middle, interval = texts(value, low, high, is_rate)
    return joined([tag("span", middle), tag("small", " ", interval) if interval else None])


def breakable(text: str) -> Html:
    """Text whose lines break inside a long name only between its words, and never after a comparison."""
    text = re.sub(" ([<>≤≥=≠]) ", " \\1\u00a0", text)
    return Html("<wbr>".join(map(html.escape, re.split("(?<=[a-z])(?=[A-Z][a-z])|(?<=_)", text))))


def flag(text: str) -> Html:
    """A warning that does not rely on colour."""
    return tag("strong.flag", "▲\u00a0", text)
