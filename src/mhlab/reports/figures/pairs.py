"""A corner plot: each quantity's histogram, and below those each pair's draws."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from numpy.typing import NDArray

from mhlab.arrays import Floats
from mhlab.reports.figures.style import BLUE, VERMILION, styled

_POINTS, _MARKS = 3_000, 500  # More only blot each other out.
_BINS = 40
_PANEL = 1.35  # Inches.
_TAIL = 0.001  # Left outside on each side, or one far draw would squeeze the rest.
_WIDE = 30  # A positive quantity that spans this factor gets a log axis, where a funnel shows.


class _Scale(NamedTuple):
    name: str  # As Matplotlib calls it.
    edges: Floats


def plot_pairs(
    figure: Figure, columns: Mapping[str, Floats], diverging: NDArray[np.bool_], note: str = ""
) -> Figure:
    """Each column, and `diverging`, has a value per draw."""
    count = len(columns)
    scales = [_scale(values, diverging) for values in columns.values()]
    usual, marked = _some(~diverging, _POINTS), _some(diverging, _MARKS)
    with styled():
        side = _PANEL * max(count, 2.5) + 0.6
        figure.set(size_inches=(side, side), layout_engine="constrained")
        grid = figure.add_gridspec(count, count)
        for row, (y_name, y) in enumerate(columns.items()):
            for column, (x_name, x) in enumerate(list(columns.items())[: row + 1]):
                panel = figure.add_subplot(grid[row, column])
                _set_axis(panel, "x", scales[column], x_name if row == count - 1 else "")
                if row == column:
                    counts, edges = np.histogram(x[np.isfinite(x)], scales[row].edges)
                    panel.stairs(counts, edges, fill=True, color=BLUE, alpha=0.6)
                    panel.set(title=x_name, yticks=[])
                    panel.spines["left"].set_visible(False)
                    continue
                _set_axis(panel, "y", scales[row], "" if column else y_name)
                dots: Any = {"markeredgewidth": 0, "rasterized": True}
                panel.plot(x[usual], y[usual], ".", ms=3, alpha=0.3, color=BLUE, **dots)
                if marked.size:
                    red = panel.plot(x[marked], y[marked], ".", ms=5, color=VERMILION, **dots)
        if marked.size and count > 1:
            figure.legend(red, [f"{diverging.sum():,} divergences"], loc="upper right")
        if note:
            figure.suptitle(note, fontsize="medium")
    return figure


def _some(flags: NDArray[np.bool_], most: int) -> Any:
    return np.flatnonzero(flags)[:: 1 + flags.sum() // most]


def _scale(values: Floats, diverging: NDArray[np.bool_]) -> _Scale:
    """It reaches to every divergence, since those tend to lie far out."""
    finite = np.isfinite(values)
    bulk = np.quantile(values[finite], [_TAIL, 1 - _TAIL]) if finite.any() else [0.0]
    shown = np.append(bulk, values[finite & diverging])
    low, high = shown.min(), shown.max()
    if high - low < _BINS and not (values[finite] % 1).any():
        return _Scale("linear", np.arange(np.floor(low) - 0.5, np.ceil(high) + 1))
    if low > 0 and high > _WIDE * low:
        return _Scale("log", np.geomspace(low / 1.1, high * 1.1, _BINS + 1))
    margin = 0.03 * (high - low or abs(high))
    return _Scale("linear", np.linspace(low - margin, high + margin, _BINS + 1))


def _set_axis(panel: Any, which: str, scale: _Scale, label: str) -> None:
    """Only the outer panels are labelled."""
    panel.set(**{f"{which}scale": scale.name, f"{which}lim": scale.edges[[0, -1]]})
    axis = getattr(panel, f"{which}axis")
    if scale.name == "linear":
        axis.set_major_locator(MaxNLocator(3, integer=(scale.edges % 1 == 0.5).all()))
    axis.set_minor_locator(NullLocator())
    axis.set_label_text(label)
    axis.set_tick_params(label1On=bool(label))
