"""A model beside its data: curves with their bands, and predictive checks."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from mhlab.reports.figures.sheet import Block
from mhlab.reports.figures.style import EXACT, colour

MAX_UNITS = 32  # As many panels as fit on a printed page.
MAX_CHECKS = 8
_MANY_POINTS = 300


def _band(panel: Any, x: Any, rows: pd.DataFrame, tint: str, label: str, **style: Any) -> None:
    look = {"color": tint, "linewidth": 0, **style}
    panel.fill_between(x, rows["q2.5"], rows["q97.5"], alpha=0.18, **look)
    panel.fill_between(x, rows["q25"], rows["q75"], alpha=0.25, **look)
    steps = {"drawstyle": "steps-post"} if style else {}
    panel.plot(x, rows["q50"], color=tint, linewidth=1.3, label=f" {label}", **steps)


def curve(name: str, bands: Mapping[str, pd.DataFrame], points: pd.DataFrame) -> Block:
    """From the rows of `Assessment.curves`, by model, and those of `.curve_data`."""
    own = {model: rows[rows["curve"] == name] for model, rows in bands.items() if len(rows)}
    first = next(rows for rows in own.values() if len(rows))
    units = list(dict.fromkeys(first["group"]))[:MAX_UNITS]
    columns = 1 if len(units) == 1 else 2 if len(units) <= 4 else 3 if len(units) <= 15 else 4
    panels: list[Any] = []

    def paint(index: int, panel: Any) -> None:
        for model, rows in own.items():
            if len(rows := rows[rows["group"] == units[index]]):
                tint = colour(list(bands).index(model))
                _band(panel, rows["x"], rows, tint, model if len(bands) > 1 else "model")
        seen = points[(points["curve"] == name) & (points["group"] == units[index])]
        if len(seen):
            many = len(seen) > _MANY_POINTS
            look = {"markersize": 1.5, "alpha": 0.4} if many else {"markersize": 6 - columns / 2}
            panel.plot(
                seen["x"], seen["y"], ".", color=EXACT, label="data", rasterized=many, **look
            )
        if panels:
            panel.sharex(panels[0])
            panel.sharey(panels[0])
            panel.autoscale_view()
        panels.append(panel)
        panel.set_title(str(units[index]) or name)
        if index + columns >= len(units):
            panel.set_xlabel(first["x_label"].iloc[0])
        if index == len(units) // columns // 2 * columns:
            panel.set_ylabel(first["y_label"].iloc[0])

    height = {1: 3.2, 2: 2.1, 3: 1.65, 4: 1.4}[columns]
    return Block([partial(paint, index) for index in range(len(units))], columns, height)


def predictive(models: Mapping[str, pd.DataFrame]) -> Block:
    """From the rows of `Assessment.predictive`, by model."""

    def paint(model: str, outcome: str, rows: pd.DataFrame, panel: Any) -> None:
        title = model if len(models) > 1 else "Predictive check"
        tint = colour(list(models).index(model))
        _band(panel, rows["value"], rows, tint, "simulated", step="post")
        panel.step(rows["value"], rows["observed"], where="post", color=EXACT, label="data")
        panel.set(title=title, xlabel=outcome, ylabel="share at or below", ylim=(0, 1.02))

    painters = [
        partial(paint, model, outcome, rows)
        for model, table in models.items()
        if len(table)
        for outcome, rows in table.groupby("outcome", sort=False)
        if len(rows) > 2  # For a yes or no, the check of its mean says all.
    ]
    return Block(painters[:MAX_CHECKS], height=2.3)
