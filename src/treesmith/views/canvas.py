"""Drawing with matplotlib in points, y downwards, so that the whole drawing scales with its figure."""

import io
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import matplotlib
from matplotlib.backend_bases import RendererBase
from matplotlib.backends import BackendFilter, backend_registry
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch
from matplotlib.path import Path as Outline
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from treesmith.views.colours import INK, WHITE

_POINTS_PER_INCH = 72
_WIDEST_WINDOW = 14  # inches
# matplotlib's own font lacks Chinese, Japanese and Korean, so these stand behind it where installed.
_WIDE_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "PingFang SC", "Arial Unicode MS")

Point = tuple[float, float]


class Font(NamedTuple):
    """A size of type, in points."""

    size: float
    bold: bool = False

    @property
    def line_height(self) -> float:
        return self.size * 1.28


LABEL_FONT, NOTE_FONT = Font(11.5), Font(10)


class TreeFigure(Figure):
    """A figure whose type and lines grow and shrink with it, so that nothing overlaps at any size or zoom."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.drawn_sizes: list[tuple[Text | Patch, float]] = []
        self._shown_in_cell: int | None = None

    def draw(self, renderer: RendererBase) -> None:
        axes = self.axes[0]
        axes.apply_aspect()
        scale = axes.transData.get_matrix()[0, 0] * _POINTS_PER_INCH / self.dpi
        for artist, size in self.drawn_sizes:
            resize = artist.set_fontsize if isinstance(artist, Text) else artist.set_linewidth
            resize(size * scale)
        with matplotlib.rc_context({"text.hinting": "no_hinting"}):  # hinted text is wider than measured
            super().draw(renderer)

    def _ipython_display_(self) -> None:
        """Show the picture once a cell, though `visualize_tree` both shows and returns it."""
        if (shell := _notebook()) is None:
            print(repr(self))
        elif self._shown_in_cell != shell.execution_count:
            self._shown_in_cell = shell.execution_count
            image = io.BytesIO()
            self.savefig(image, format="png", dpi=144)
            display = sys.modules["IPython.display"]
            display.display(display.Image(image.getvalue(), retina=True))


class Canvas:
    """Measures text at once, and draws after `begin`. Later shapes cover earlier ones."""

    def __init__(self) -> None:
        installed = {font.name for font in fontManager.ttflist}
        fallbacks = [name for name in ("DejaVu Sans", *_WIDE_FONTS) if name in installed]
        self._families = [*matplotlib.rcParams["font.family"], *fallbacks]
        self._widths: dict[tuple[str, Font], float] = {}

    def width(self, text: str, font: Font) -> float:
        if (text, font) not in self._widths:
            measured = text_to_path.get_text_width_height_descent(text, self._properties(font), ismath=False)
            self._widths[text, font] = measured[0]
        return self._widths[text, font]

    def wrap(self, text: str, font: Font, width: float, max_lines: int) -> list[str]:
        """Break text into lines, between words where it can; an ellipsis stands for what does not fit."""
        lines: list[str] = []
        while text and len(lines) < max_lines:
            end = self._fitting_length(text, font, width)
            if end < len(text):
                end = _last_break(text, end)
            lines.append(text[:end].rstrip())
            text = text[end:].lstrip()
        return [*lines[:-1], lines[-1] + "…"] if text else lines

    def begin(self, width: float, height: float, figsize: Point | None, in_window: bool) -> TreeFigure:
        natural = (width / _POINTS_PER_INCH, height / _POINTS_PER_INCH)
        shrink = min(1, _WIDEST_WINDOW / max(natural)) if in_window else 1
        size = figsize or (natural[0] * shrink, natural[1] * shrink)
        settings: dict[str, Any] = {"figsize": size, "facecolor": WHITE, "layout": "none"}
        self.figure: TreeFigure = (
            _pyplot().figure(FigureClass=TreeFigure, **settings) if in_window else TreeFigure(**settings)
        )
        self._axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0), aspect="equal")
        self._axes.set_axis_off()
        return self.figure

    def text(
        self, x: float, middle: float, text: str, font: Font, colour: str = INK, align: str = "center"
    ) -> None:
        plain: dict[str, Any] = {"parse_math": False, "usetex": False}
        baseline = middle + 0.36 * font.size
        properties = self._properties(font)
        self._add(
            Text(x, baseline, text, color=colour, ha=align, fontproperties=properties, **plain), font.size
        )

    def box(self, corner: Point, size: Point, fill: str, border: str = "none", radius: float = 0) -> None:
        style = f"round,pad=0,rounding_size={radius}" if radius else "square,pad=0"
        self._add(
            FancyBboxPatch(corner, *size, boxstyle=style, facecolor=fill, edgecolor=border, snap=False), 0.9
        )

    def pipe(self, start: Point, end: Point, level: float, thickness: float, colour: str) -> None:
        """A line that goes down to `level`, across, and down again, with round corners."""
        (x0, y0), (x1, y1) = start, end
        reach = max(-22.0, min(22.0, (x1 - x0) / 2))
        first, second = min(22, level - y0), min(22, y1 - level)
        points = [start, (x0, level - first), (x0, level), (x0 + reach, level)]
        points += [(x1 - reach, level), (x1, level), (x1, level + second), end]
        corner = [Outline.LINETO, Outline.CURVE3, Outline.CURVE3]
        outline = Outline(points, [Outline.MOVETO, *corner, *corner, Outline.LINETO])
        self._add(PathPatch(outline, fill=False, edgecolor=colour, joinstyle="round", snap=False), thickness)

    def _add(self, artist: Text | Patch, size: float) -> None:
        artist.set(zorder=1, clip_on=False)
        self._axes.add_artist(artist)
        self.figure.drawn_sizes.append((artist, size))

    def _properties(self, font: Font) -> FontProperties:
        return FontProperties(family=self._families, size=font.size, weight="bold" if font.bold else "normal")

    def _fitting_length(self, text: str, font: Font, width: float) -> int:
        used = 0.0
        for length, character in enumerate(text):
            # Between two bars, because a lone glyph is measured by its ink and not by its advance.
            used += self.width(f"|{character}|", font) - self.width("||", font)
            if used > width:
                return max(length, 1)
        return len(text)


def has_window() -> bool:
    """Whether pyplot would show a figure in a window of its own."""
    headless = backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE)
    return _notebook() is None and matplotlib.get_backend().lower() not in headless


def show(figure: TreeFigure) -> None:
    if _notebook() is not None:
        figure._ipython_display_()
    elif figure.canvas.manager is not None:
        _pyplot().show()


def write(figure: Figure, path: Path, dpi: float) -> None:
    # Text stays text, which can be searched and edited.
    with matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42, "savefig.bbox": "standard"}):
        figure.savefig(path, dpi=dpi, facecolor=WHITE)


def _last_break(text: str, limit: int) -> int:
    """Where to end a line of at most `limit` characters: before a term, after an item, or between words."""
    for marks, kept, earliest in (
        ((" + ", " - "), 0, 1),
        ((", ",), 1, 1),
        (" ", 0, 1),
        ("_-/·", 1, limit // 3),
    ):
        found = max(text.rfind(mark, earliest, limit + len(mark) - kept) for mark in marks)
        if found > 0:
            return found + kept
    return limit


def _notebook() -> Any:
    """IPython's shell, if it runs behind a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


def _pyplot() -> ModuleType:
    from matplotlib import pyplot  # only for a window: files and notebooks need no backend

    return pyplot
