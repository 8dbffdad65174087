"""A model beside its data: curves with their bands, and predictive checks."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mhlab.reports.figures.sheet import Block
from mhlab.reports.figures.style import EXACT, colour, log_scale

MAX_UNITS = 32  # As many panels as fit on a printed page.
MAX_CHECKS = 8
_MANY_POINTS = 300
_LOG_RANGE = 5  # Over a smaller factor, the two scales look alike.
_SHOOTS_OFF = 10  # Times the span of the data and of most of the curve.


def _band(
    panel: Any, rows: pd.DataFrame, tint: str, label: str, inner: bool = True, step: Any = None
) -> None:
    look = {"color": tint, "alpha": 0.2, "linewidth": 0, "step": step}
    for lower, upper in [("q2.5", "q97.5"), ("q25", "q75")][: 1 + inner]:
        panel.fill_between(rows["x"], rows[lower], rows[upper], **look)
    joined = f"steps-{step}" if step else "default"
    panel.plot(rows["x"], rows["q50"], color=tint, drawstyle=joined, label=f" {label}")


def _limits(bands: pd.DataFrame, seen: pd.Series) -> tuple[float, float]:
    """Of y. A curve that shoots off, as a crack's does, would flatten all the rest."""
    every, medians = (
        values[np.isfinite(values)]
        for values in (np.r_[bands["q2.5"], bands["q97.5"], seen], bands["q50"].to_numpy())
    )
    if not medians.size:
        return 0.0, 1.0
    bulk = np.r_[np.quantile(medians, [0.1, 0.9]), seen]
    span = np.ptp(bulk)
    if 0 < span < np.ptp(every) / _SHOOTS_OFF:
        every = every.clip(bulk.min() - span, bulk.max() + span)
    margin = 0.05 * (np.ptp(every) or abs(every[0]) or 1.0)
    return every.min() - margin, every.max() + margin


def _is_log_spaced(grid: Any) -> bool:
    grid = np.unique(grid)
    if len(grid) < 3 or grid[0] <= 0 or grid[-1] < _LOG_RANGE * grid[0]:
        return False
    steps = np.diff(np.log(grid))
    return bool(steps.max() < 1.5 * steps.min())  # As even as 1, 2, 5, 10.


def curve(name: str, bands: Mapping[str, pd.DataFrame], data: Mapping[str, pd.DataFrame]) -> Block:
    """From the rows of `Assessment.curves` and of `.curve_data`, by model."""
    own = {model: rows[rows["curve"] == name] for model, rows in bands.items() if len(rows)}
    points = {model: data[model][data[model]["curve"] == name] for model in own}
    every, tints = pd.concat(own.values()), {model: colour(i) for i, model in enumerate(bands)}
    units = list(dict.fromkeys(every["group"]))[:MAX_UNITS]
    columns = 1 if len(units) == 1 else 2 if len(units) <= 4 else 3 if len(units) <= 15 else 4
    up = _limits(every, pd.concat(points.values())["y"])

    def paint(index: int, panel: Any) -> None:
        for model, rows in own.items():
            rows = rows[rows["group"] == units[index]]
            if len(rows):
                # Inner bands of several models would blur into one another.
                label = model if len(bands) > 1 else "model"
                _band(panel, rows, tints[model], label, inner=len(own) == 1)
        seen = {m: p.loc[p["group"] == units[index], ["x", "y"]] for m, p in points.items()}
        distinct = list({xy.to_numpy().tobytes(): m for m, xy in seen.items() if len(xy)}.values())
        for model in distinct:  # Where models have other data, each has its own colour.
            tint, label = (tints[model], f"data of {model}") if distinct[1:] else (EXACT, "data")
            many = len(seen[model]) > _MANY_POINTS
            look = {"ms": 1.5, "alpha": 0.4, "rasterized": True} if many else {"ms": 6 - columns}
            panel.plot(seen[model]["x"], seen[model]["y"], ".", color=tint, label=label, **look)
        if _is_log_spaced(every["x"]):
            log_scale(panel, "x", most=1 + 8 // columns)
        panel.set(title=str(units[index]) or name, ylim=up, xlabel=every["x_label"].iloc[0])
        if index == (len(units) - 1) // columns // 2 * columns:
            panel.set_ylabel(every["y_label"].iloc[0])

    painters = [partial(paint, index) for index in range(len(units))]
    return Block(painters, columns, height=(2.9, 1.9, 1.45, 1.15)[columns - 1], shared=True)


def predictive(models: Mapping[str, pd.DataFrame]) -> Block:
    """From the rows of `Assessment.predictive`, by model."""

    def paint(model: str, outcome: str, rows: pd.DataFrame, panel: Any) -> None:
        title = model if len(models) > 1 else "Predictive check"
        tint = colour(list(models).index(model))
        label = model if len(models) > 1 else "simulated"
        _band(panel, rows.assign(x=rows["value"]), tint, label, step="post")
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
