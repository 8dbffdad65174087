"""A published number among the seeds."""

from typing import Any

import numpy as np
import pandas as pd

from mhlab.arrays import Floats
from mhlab.reports.figures.style import BLUE, GREEN, SHADE, VERMILION
from mhlab.reports.tables.published import values_over_seeds
from mhlab.study.spec import Published


def draw_histogram(panel: Any, values: Floats, edges: Floats, **style: Any) -> None:
    """As a density of all the values, those outside the edges too."""
    panel.stairs(np.histogram(values, edges)[0] / (values.size * np.diff(edges)), edges, **style)


def plotted_range(values: Floats, tail: float = 0.001) -> tuple[float, float]:
    lower, upper = np.quantile(values, [tail, 1 - tail])
    margin = max(0.04 * (upper - lower), 1e-11 * abs(upper)) or 1.0
    return float(lower - margin), float(upper + margin)


def draw_published(seeds: pd.DataFrame, entry: Published, row: Any, panel: Any) -> None:
    """`row` is the entry's in the table of published numbers."""
    values = values_over_seeds(seeds, entry).to_numpy()
    edges = np.linspace(*plotted_range(np.append(values, entry.value), tail=0), 36)
    panel.axvspan(row["lower"], row["upper"], color=SHADE, linewidth=0)
    draw_histogram(panel, values, edges, fill=True, color=BLUE, alpha=0.7, label="seeds")
    colour, dashes = (GREEN, "-") if row["verdict"] == "consistent" else (VERMILION, "--")
    panel.axvline(entry.value, color=colour, linestyle=dashes, label=row["verdict"])
    panel.set(title=f"{entry.variant}, start {entry.start}", yticks=[])
    panel.set_xlabel(f"{entry.statistic} of {entry.parameter}")
    panel.spines["left"].set_visible(False)
