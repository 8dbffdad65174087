"""Stacks blocks of panels on a sheet that is narrow enough to read on a phone."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mhlab.reports.figures.style import legend_below, styled

_WIDTH, _MARGIN = 6.0, 0.4  # Inches. The margin is for a block's legend and shared labels.
_LETTERS_PER_INCH = 10
_TICKS = 9  # Across the sheet, at most. More would run together.
_SETTINGS = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # Else Matplotlib measures every tick to place a title.
    "figure.constrained_layout.w_pad": 0.08,
}


@dataclass(frozen=True)
class Block:
    """Panels of one kind. Each painter draws one, and what it labels goes into a legend."""

    painters: Sequence[Callable[[Any], None]]
    columns: int = 2
    height: float = 1.75  # Of a row, in inches.
    shared: bool = False  # The panels have the same axes, so only the outer ones are labelled.

    @property
    def shape(self) -> tuple[int, int]:
        return math.ceil(len(self.painters) / self.columns), min(self.columns, len(self.painters))


def compose(
    *blocks: Block, words: Callable[[str], str] = str, figure: Figure | None = None
) -> Figure:
    """`words` gives what to show for a title or an axis's label."""
    blocks = tuple(block for block in blocks if block.painters)
    heights = [block.shape[0] * block.height + _MARGIN for block in blocks]
    with styled(_SETTINGS):
        figure = figure or Figure()
        figure.set(size_inches=(_WIDTH, sum(heights)), layout_engine="constrained")
        parts = figure.subfigures(len(blocks), squeeze=False, height_ratios=heights)
        for part, block in zip(parts.ravel(), blocks, strict=True):
            _fill(part, block, words)
    return figure


def _fill(part: Any, block: Block, words: Callable[[str], str]) -> None:
    rows, columns = block.shape
    for index, painter in enumerate(block.painters):
        first = part.axes[0] if block.shared and index else None
        panel = part.add_subplot(rows, columns, index + 1, sharex=first, sharey=first)
        for axis, count in ((panel.xaxis, _TICKS // columns), (panel.yaxis, 4)):
            axis.set_major_locator(MaxNLocator(count, steps=[1, 2, 5, 10]))
        panel.yaxis.set_offset_position("right")  # A factor such as 1e-15 would lie on the title.
        painter(panel)
        texts = {"title": panel.get_title("left"), "xlabel": panel.get_xlabel()}
        for key, text in (texts | {"ylabel": panel.get_ylabel()}).items():
            inches = block.height + 1 if key == "ylabel" else _WIDTH / columns
            letters = int(_LETTERS_PER_INCH * inches)
            shown = textwrap.fill(words(text), letters, max_lines=2, placeholder="…")
            panel.set(**{key: shown})
        if block.shared and index % columns:
            panel.tick_params(labelleft=False)
            panel.set_ylabel("")
        if block.shared and index + columns < len(block.painters):
            panel.tick_params(labelbottom=False)
            panel.set_xlabel("")
    legend_below(part, columns=3)
