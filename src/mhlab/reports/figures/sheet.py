"""Lays panels out on a sheet that is narrow enough to read on a phone.

Margins follow from the number of letters in the labels. Matplotlib's own layout measures each
label twice, which takes longer than all the drawing.
"""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from mhlab.reports.figures.fonts import make_legible
from mhlab.reports.figures.style import styled

# In inches, for letters of 9 points.
WIDTH, _LETTER, _LINE, _GAP = 6.0, 0.08, 0.19, 0.1
_LEGEND_COLUMNS = 3
_SETTINGS = {
    "font.size": 9,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "legend.columnspacing": 1.2,
}

Painter = Callable[[Any], None]


@dataclass(frozen=True)
class Block:
    """Panels of one kind. Each painter draws one, and what it labels goes into a legend."""

    painters: Sequence[Painter]
    columns: int = 2
    height: float = 1.75  # Of a row.
    shared: bool = False  # The panels have the same axes, so only the outer ones are labelled.


class _Box(NamedTuple):
    """From the sheet's top left corner."""

    left: float
    top: float
    width: float
    height: float


def _width(text: str) -> float:
    return _LETTER * sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def shortened(text: str, inches: float) -> str:
    """Cut in the middle, since names that begin alike differ at the end."""
    if _width(text := " ".join(text.split())) <= inches:
        return text
    kept = max(1, int(len(text) * inches / _width(text)) // 2 - 1)
    return f"{text[:kept]}…{text[-kept:]}"


def _tick(value: float, _position: Any = None) -> str:
    if value == 0 or 1e-4 <= abs(value) < 1e9:
        return f"{value + 0.0:,.13g}"
    return f"{value:.10g}".replace("e+", "e")


def _paint(figure: Figure, painter: Painter, width: float) -> Any:
    panel = figure.add_axes((0, 0, 1, 1))
    for axis, ticks in ((panel.xaxis, int(2 * width)), (panel.yaxis, 4)):
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(_tick))
    painter(panel)
    return panel


def _ticks(axis: Any) -> dict[float, str]:
    lower, upper = sorted(axis.get_view_interval())
    shown = [place for place in axis.get_majorticklocs() if lower <= place <= upper]
    return dict(zip(shown, axis.get_major_formatter().format_ticks(shown), strict=True))


def _thin_ticks(panel: Any, width: float) -> None:
    """Drop those of x whose labels would stick out or run together."""
    to_share = panel.transData + panel.transAxes.inverted()
    kept, free = [], -_GAP
    for place, label in _ticks(panel.xaxis).items():
        centre, half = width * to_share.transform((place, 0))[0], _width(label) / 2
        if free <= centre - half and centre + half <= width + 1.5 * _GAP:
            kept.append(place)
            free = centre + half + _GAP
    panel.set_xticks(kept)


def _place(panels: Sequence[Any], block: Block, columns: int, top: float) -> list[_Box]:
    labels = [label for panel in panels for label in _ticks(panel.yaxis).values()]
    left = _GAP + max(map(_width, labels), default=0) + _GAP * bool(labels)
    left += _LINE * any(panel.get_ylabel() for panel in panels)
    above = _GAP + _LINE * any(panel.get_title("left") for panel in panels)
    inner_left, inner_below = (_GAP, 0.0) if block.shared else (left, _below(panels))
    cell = (WIDTH - _GAP - left + inner_left) / columns
    width, height = cell - inner_left - _GAP, block.height - above - inner_below
    boxes = []
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        _thin_ticks(panel, width)
        room = 2 if block.shared and columns > 1 else 1  # Its neighbours have no label.
        panel.set(
            title=shortened(panel.get_title("left"), width),
            xlabel=shortened(panel.get_xlabel(), room * width),
            ylabel=shortened(panel.get_ylabel(), room * (block.height - _GAP)),
        )
        if block.shared:
            panel.tick_params(labelleft=column == 0, labelbottom=index + columns >= len(panels))
        boxes.append(_Box(left + cell * column, top + above + block.height * row, width, height))
    return boxes


def _below(panels: Sequence[Any]) -> float:
    return _GAP + _LINE * (1 + any(panel.get_xlabel() for panel in panels))


def compose(*blocks: Block, figure: Figure | None = None) -> Figure:
    with styled(_SETTINGS):
        figure, boxes, legends, top = figure or Figure(), [], [], 0.0
        figure.set_layout_engine("none")
        for block in filter(lambda block: block.painters, blocks):
            columns = min(block.columns, len(block.painters))
            panels = [_paint(figure, painter, WIDTH / columns) for painter in block.painters]
            boxes += _place(panels, block, columns, top)
            top = boxes[-1].top + boxes[-1].height + _below(panels)
            entries = {
                shortened(label, WIDTH / _LEGEND_COLUMNS - 0.4): handle
                for panel in panels
                for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
            }
            if entries:
                legends.append((entries, top))
                top += _GAP + _LINE * -(-len(entries) // _LEGEND_COLUMNS)
        figure.set_size_inches(WIDTH, top)
        for panel, (left, above, width, height) in zip(figure.axes, boxes, strict=True):
            bottom = top - above - height
            panel.set_position((left / WIDTH, bottom / top, width / WIDTH, height / top))
        for entries, above in legends:
            figure.legend(
                entries.values(),
                entries,
                loc="upper center",
                bbox_to_anchor=(0.5, 1 - above / top),
                borderaxespad=0,
                ncols=_LEGEND_COLUMNS,
            )
        make_legible(figure)
    return figure


def log_axis(panel: Any, lower: float, upper: float) -> None:
    """Of x, with a few plain numbers as labels."""
    panel.set(xscale="log", xlim=(lower, upper))
    panel.minorticks_off()
    subs = (1,) if upper > 500 * lower else (1, 3) if upper > 30 * lower else (1, 2, 5)
    panel.xaxis.set_major_locator(LogLocator(subs=subs, numticks=5 if subs == (1,) else 99))
    panel.xaxis.set_major_formatter(FuncFormatter(_tick))
