"""The look of every figure, in Okabe and Ito's colours, which are colour-blind safe."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
COLOURS = (BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", VERMILION, "#000000", "#999999")
MARKERS = "os^Dv<>p"
EXACT, SHADE = "#111111", "#DDDDDD"
WIDTH = 7.2  # Inches: a journal's two columns.

Drawings = Iterator[tuple[str, Figure]]

# For the letters that Matplotlib's own font lacks: what Linux, Windows and macOS come with.
_FALLBACK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "Droid Sans Fallback"),
    *("Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Leelawadee UI", "Arial Unicode MS"),
)
_INSTALLED = font_manager.get_font_names()
_SETTINGS: Any = {
    "font.family": ["DejaVu Sans", *(font for font in _FALLBACK_FONTS if font in _INSTALLED)],
    "font.size": 8,
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "savefig.dpi": 170,
    "text.parse_math": False,  # A user's name with dollar signs stays text.
}


@contextmanager
def styled(settings: Any = None) -> Iterator[None]:
    """Draw and save within this. The user's own Matplotlib settings neither count nor change."""
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update(_SETTINGS | (settings or {}))
        yield


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def new_figure(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    """The figure, and its panels as a flat array."""
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def log_scale(panel: Any, axis: str, subs: tuple[int, ...] = (1,), most: Any = None) -> None:
    """With plain numbers as labels, at these multiples of each power of ten."""
    panel.set(**{f"{axis}scale": "log"})
    ticks = getattr(panel, f"{axis}axis")
    ticks.set_major_locator(LogLocator(subs=subs, numticks=most))
    ticks.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    ticks.set_minor_formatter(NullFormatter())


def log_axis(panel: Any, lower: float, upper: float) -> None:
    """Of x, with few labels."""
    subs = (1,) if upper > 500 * lower else (1, 3) if upper > 30 * lower else (1, 2, 5)
    log_scale(panel, "x", subs, 5 if subs == (1,) else 99)
    panel.set_xlim(lower, upper)
    panel.minorticks_off()


def legend_below(figure: Any, columns: int = 5) -> None:
    """One legend for all panels, with each label once."""
    entries = {
        label: handle
        for panel in figure.axes
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    if entries:
        legend = figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
        for line in legend.get_lines():
            line.set(linewidth=1.4, markersize=max(line.get_markersize(), 5), alpha=1)
