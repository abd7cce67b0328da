"""Small SVG charts. Series differ by dashes and marks as well as by colour, so they print in grey."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from treesmith.scoring.estimates import Estimates
from treesmith.scoring.page.markup import Content, Html, number, tag

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 340, 240, 64, 324, 10, 200
_MAX_POINTS, _MAX_MARKS = 300, 40
_RANGE_WIDTH = 120


class Series(NamedTuple):
    """`style` is a class of the style sheet: "found", "trained", "guide" or "chosen"."""

    label: str
    style: str
    x: np.ndarray
    y: np.ndarray
    has_line: bool = True
    has_marks: bool = False
    ranges: tuple[np.ndarray, np.ndarray] | None = None  # the interval of each y


class Axis(NamedTuple):
    """The title of an axis, and whether its numbers are shares."""

    title: str
    is_share: bool = True


def guide(label: str, x: Sequence[float], y: Sequence[float]) -> Series:
    return Series(label, "guide", np.array(x), np.array(y))


def chart(title: str, across: Axis, up: Axis, series: Sequence[Series], caption: Content) -> Html:
    x_ticks = _ticks(np.concatenate([one.x for one in series]))
    y_ticks = _ticks(np.concatenate([y for one in series for y in (one.y, *(one.ranges or ()))]))
    to_x, to_y = _scale(x_ticks, _LEFT, _RIGHT), _scale(y_ticks, _BOTTOM, _TOP)
    shapes = []
    for tick, x in zip(x_ticks, to_x(x_ticks), strict=True):
        shapes.append(tag("path.grid", d=f"M{x} {_TOP}V{_BOTTOM}"))
        shapes.append(tag("text", _tick_text(tick, across), x=x, y=_BOTTOM + 15, text_anchor="middle"))
    for tick, y in zip(y_ticks, to_y(y_ticks), strict=True):
        shapes.append(tag("path.grid", d=f"M{_LEFT} {y}H{_RIGHT}"))
        shapes.append(tag("text", _tick_text(tick, up), x=_LEFT - 5, y=y, dy=4, text_anchor="end"))
    turned = f"translate(11 {(_TOP + _BOTTOM) / 2}) rotate(-90)"
    shapes.append(tag("text", across.title, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 6, text_anchor="middle"))
    shapes.append(tag("text", up.title, transform=turned, text_anchor="middle"))
    shapes += [tag(f"g.{one.style}", _shapes(one, to_x, to_y)) for one in series]
    description = f"{title}: {up.title} against {across.title}"
    drawing = tag("svg.chart", shapes, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=description)
    keys = [legend_key(one.label, one.style, one.has_line) for one in reversed(series)]
    return tag("figure", tag("h3", title), drawing, tag("p.keys", keys), tag("figcaption", caption))


def legend_key(label: str, style: str, has_line: bool = False) -> Html:
    mark = tag("path", d="M0 6H22") if has_line else tag("circle", cx=11, cy=6, r=3.5)
    return tag("span", tag(f"svg.{style}", mark, width=22, height=12, aria_hidden="true"), " ", label, " ")


def range_plots(train: Estimates, found: Estimates, nodes: np.ndarray) -> Iterator[Html]:
    """For each node, its two figures with their intervals, on a scale that all share."""
    values = np.concatenate([train.value[nodes], found.value[nodes]])
    values = values[np.isfinite(values)]
    ends = np.array([values.min(), values.max()] if len(values) else [0.0, 1.0])
    # A small leaf's wide interval runs off the scale, which would otherwise squeeze all the others.
    ends += np.array([-0.15, 0.15]) * (np.ptp(ends) or abs(ends[0]) or 1)
    to_x = _scale(ends, 4, _RANGE_WIDTH - 4)
    for node in nodes:
        rows = []
        for style, side, y in (("trained", train, 6), ("found", found, 17)):
            middle, low, high = to_x(np.clip([side.value[node], side.low[node], side.high[node]], *ends))
            line = None if math.isnan(low + high) else tag("path.range", d=f"M{low} {y}H{high}")
            rows.append(
                tag(f"g.{style}", line, None if math.isnan(middle) else tag("circle", cx=middle, cy=y, r=3))
            )
        yield tag("svg.ranges", rows, viewBox=f"0 0 {_RANGE_WIDTH} 23", aria_hidden="true")


def bar(share: float) -> Html:
    return tag("svg.bar", tag("rect", width=f"{100 * share:.1f}%", height="100%"), aria_hidden="true")


Scale = Callable[[np.ndarray], list[float]]


def _shapes(series: Series, to_x: Scale, to_y: Scale) -> Iterator[Html]:
    kept = np.flatnonzero(np.isfinite(series.x + series.y))
    if len(kept) > _MAX_POINTS:  # evenly along the curve, so that a long step keeps both its ends
        steps = sum(
            np.abs(np.diff(v[kept], prepend=v[kept[0]])) / (np.ptp(v[kept]) or 1)
            for v in (series.x, series.y)
        )
        length = np.cumsum(steps)
        marks = np.searchsorted(length, np.linspace(0, length[-1], _MAX_POINTS))
        kept = kept[np.unique(np.clip([marks - 1, marks], 0, len(kept) - 1))]
    points = list(zip(to_x(series.x[kept]), to_y(series.y[kept]), strict=True))
    if series.has_line and points:
        yield tag("path", d="M" + "L".join(f"{x} {y}" for x, y in points))
    if series.ranges:
        for (x, _), low, high in zip(points, *(to_y(ends[kept]) for ends in series.ranges), strict=True):
            yield tag("path.range", d=f"M{x} {low}V{high}")
    if series.has_marks and len(points) <= _MAX_MARKS:
        yield from (tag("circle", cx=x, cy=y, r=5 if series.style == "chosen" else 2.8) for x, y in points)


def _scale(ticks: np.ndarray, start: float, stop: float) -> Scale:
    return lambda values: np.round(start + (values - ticks[0]) / np.ptp(ticks) * (stop - start), 1).tolist()


def _ticks(values: np.ndarray) -> np.ndarray:
    """Round numbers that span the values and 0."""
    values = values[np.isfinite(values)]
    low, high = values.min(initial=0), values.max(initial=0)
    rough = (high - low or 1) / 5 * (1 - 1e-9)
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step + 1e-9)
    return step * np.arange(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)


def _tick_text(value: float, axis: Axis) -> str:
    return f"{number(100 * value)}%" if axis.is_share else number(value)
