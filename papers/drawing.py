"""Panels that more than one paper uses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mhlab.arrays import Floats
from mhlab.reports.figures.style import (
    BLUE,
    EXACT,
    MARKERS,
    ORANGE,
    SHADE,
    colour,
    legend_below,
    log_scale,
    new_figure,
)
from mhlab.study.results import Results, select
from papers.lookup import posterior


def draw_histogram(panel: Any, values: Floats, edges: Floats, **style: Any) -> None:
    """As a density of all the values, those outside the edges too."""
    panel.stairs(np.histogram(values, edges)[0] / (values.size * np.diff(edges)), edges, **style)


def draw_trace(panel: Any, results: Results, study: str, name: str, start: str) -> Floats:
    """Of the first seed. Returns its draws after burn-in."""
    variant, outcome = results.studies[study].variants[name], results.outcome(study, name)
    index = list(variant.starts).index(start)
    (first,) = variant.starts[start].values()
    trace = np.append(first, outcome.first_trace(index)[:, 0])
    panel.axvspan(0, variant.burn_in, color=SHADE, linewidth=0, zorder=0, label="burn-in")
    panel.set_xlim(-0.01 * variant.steps, variant.steps)
    panel.plot(trace, color=BLUE, linewidth=0.45, label="first seed", clip_on=False)
    style = {"color": ORANGE, "linestyle": "--", "linewidth": 1}
    panel.axhline(posterior(results, study, name).mean, label="exact mean", **style)
    panel.set_xlabel("step")
    return trace[1 + variant.burn_in :]


def comparison(results: Results, study: str, labels: Mapping[str, str], symbol: str) -> Figure:
    """Every variant and start: its estimates over the seeds, and their error."""
    table = select(results.tables["comparison"], study=study)
    variants, starts = list(labels), list(dict.fromkeys(table["start"]))
    figure, (means, errors) = new_figure(1, 2, 1.1 + 0.33 * len(variants), sharey=True)
    for _, row in table.iterrows():
        line, index = variants.index(row["variant"]), starts.index(row["start"])
        y = line + 0.24 * (index - (len(starts) - 1) / 2)
        style = {
            "color": colour(index),
            "marker": MARKERS[index],
            "linestyle": "",
            "markersize": 3.5,
        }
        estimates = results.outcome(study, row["variant"]).mean[index, :, 0]
        lower, median, upper = np.quantile(estimates, [0.025, 0.5, 0.975])
        reach = [[median - lower], [upper - median]]
        means.errorbar(median, y, xerr=reach, label=f"start {row['start']}", **style)
        errors.errorbar(row["rmse"], y, xerr=min(2 * row["rmse_mcse"], 0.9 * row["rmse"]), **style)
        exact = [row["exact_mean"]] * 2, [line - 0.42, line + 0.42]
        means.plot(*exact, color=EXACT, linewidth=1, zorder=1, label="exact mean")
    means.set_yticks(range(len(variants)), list(labels.values()))
    means.invert_yaxis()
    means.set(title="(a) One run's estimate", xlabel=f"posterior mean of {symbol}")
    means.locator_params("x", nbins=4)
    errors.set(title="(b) Its error", xlabel="RMSE")
    wide = table["rmse"].max() / table["rmse"].min() > 20
    log_scale(errors, "x", subs=(1, 3) if wide else (1, 2, 5))
    legend_below(figure)
    return figure


def approach(results: Results, study: str, labels: Mapping[str, str], start: str) -> Figure:
    figure, (panel,) = new_figure(1, 1, 2.9)
    table = select(results.tables["approach"], study=study, start=start)
    for index, (variant, rows) in enumerate(table.groupby("variant", sort=False)):
        style = {"color": colour(index), "marker": MARKERS[index], "markersize": 3}
        panel.plot(rows["steps"], rows["distance"], label=labels[variant], **style)
    log_scale(panel, "x")
    last = table.loc[table["distance"] > 0.001, "steps"].max()
    panel.set(xlabel="steps", ylabel="distance to the posterior", xlim=(0.8, 12 * last))
    legend_below(figure, columns=4 if len(labels) < 6 else 3)
    return figure
