"""The figures' style and layout. Sizes are set by hand, as layout engines draw everything twice."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import style as styles
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator, NullLocator

from benchmark_core.report.formats import printable

INK, GREY, ACCENT, BAND, EDGE = "#222222", "#6f6f6f", "#0072b2", "#e2efe6", "#4f9168"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = (ACCENT, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK)
FONT_SIZE = 8
LONGEST_NAME = 56
_STYLE = {
    "font.size": FONT_SIZE,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.parse_math": False,
    "axes.titlesize": FONT_SIZE,
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    **{f"{axis}tick.major.{key}": v for axis in "xy" for key, v in (("width", 0.6), ("size", 2.5))},
    **{f"{axis}tick.labelsize": FONT_SIZE - 1 for axis in "xy"},
    "legend.frameon": False,
    "legend.fontsize": FONT_SIZE - 1,
    "lines.linewidth": 1.0,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.8,
    "svg.fonttype": "none",
    "svg.hashsalt": "v1bench",
}


@contextmanager
def style() -> Iterator[None]:
    """The same figures whatever the user's own settings."""
    with styles.context(["default", _STYLE]), warnings.catch_warnings():
        # SVG keeps text as text, so the viewer's fonts supply what matplotlib's lack.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


class Sheet:
    """A titled grid of equal panels. `size`, `gap` and margins are in inches."""

    def __init__(
        self,
        title: str,
        shape: tuple[int, int],
        size: tuple[float, float],
        gap: tuple[float, float] = (0.65, 0.7),
        left: float = 0.6,
        right: float = 0.15,
        bottom: float = 0.45,
        top: float = 0.5,
    ) -> None:
        title = printable(title)
        self.size, self.gap, self.left, self.top = size, gap, left, top
        width = left + shape[1] * (size[0] + gap[0]) - gap[0] + right
        self.width = max(width, 0.2 + 1.3 * inches([title]))
        self.height = self.top + shape[0] * (size[1] + gap[1]) - gap[1] + bottom
        self.figure = Figure((self.width, self.height), dpi=200)
        FigureCanvasSVG(self.figure)
        corner = 0.08 / self.width, 1 - 0.2 / self.height
        self.figure.text(*corner, title, size=FONT_SIZE + 1, weight="bold")

    def box(self, row: int, column: int) -> tuple[float, float, float, float]:
        (width, height), (across, down) = self.size, self.gap
        x, y = self.left + column * (width + across), self.top + row * (height + down) + height
        return x / self.width, 1 - y / self.height, width / self.width, height / self.height

    def panel(self, row: int, column: int, title: str = "", x: str = "", y: str = "") -> Axes:
        axes = self.figure.add_axes(self.box(row, column))
        axes.set(title=printable(title), xlabel=x, ylabel=y)
        axes.xaxis.set_label_coords(0.5, -0.24 / self.size[1])
        axes.yaxis.set_label_coords(-0.4 / self.size[0], 0.5)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            axis.set_minor_locator(NullLocator())
        return axes

    def legend(self, entries: Sequence[tuple[Any, str]]) -> None:
        """Below the panels; the figure grows to hold it."""
        handles, labels = zip(*entries, strict=True)
        labels = [short(label) for label in labels]
        columns = max(1, int((self.width - 0.1) / (inches(labels) * 0.88 + 0.4)))
        lines = -(-len(labels) // columns)
        self._grow(0.16 * lines + 0.05)
        self.figure.legend(
            handles, labels, loc="lower left", ncols=columns, columnspacing=1.2, handlelength=1.4
        )

    def _grow(self, room: float) -> None:
        share = room / (self.height + room)
        for axes in self.figure.axes:
            x, y, width, height = axes.get_position(original=True).bounds
            axes.set_position((x, share + y * (1 - share), width, height * (1 - share)))
        for text in self.figure.texts:
            text.set_y(share + text.get_position()[1] * (1 - share))
        self.height += room
        self.figure.set_figheight(self.height)


def inches(texts: Sequence[str]) -> float:
    """The width of the widest, judged among the longest few."""
    font = FontProperties(size=FONT_SIZE)
    longest = sorted(texts, key=len)[-5:]
    return max(text_to_path.get_text_width_height_descent(t, font, False)[0] for t in longest) / 72


def short(name: str, most: int = LONGEST_NAME) -> str:
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def strokes(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """One coordinate of many separate segments, as one broken line: far smaller in an SVG."""
    return np.column_stack([starts, ends, np.full(len(starts), np.nan)]).ravel()
