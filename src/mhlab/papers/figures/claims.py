"""The evidence for the claims that a picture shows best."""

import pandas as pd
from matplotlib.figure import Figure

from mhlab.papers.claims.base import SAFE_BAND
from mhlab.pipeline.results import Results, select
from mhlab.reports.figures.style import (
    BLUE,
    EXACT,
    MARKERS,
    ORANGE,
    SHADE,
    Drawings,
    colour,
    legend_below,
    log_scale,
    new_figure,
)


def draw(results: Results) -> Drawings:
    tables = results.claims.tables
    yield "c4_coin", _coin(tables["c4_coin"])
    yield "w2_long_run", _long_run(tables["w2_long_run"], results.tables["published"])
    yield "w6_step_size", _step_size(tables["w6_step_size"])
    yield "w9_acceptance", _acceptance(tables["w9_acceptance"])
    yield "w11_bimodal", _bimodal(tables["w11_bimodal"])


def _coin(table: pd.DataFrame) -> Figure:
    figure, panels = new_figure(1, 2, 2.6)
    for panel, letter, (theta, rows) in zip(
        panels, "ab", table.groupby("theta", sort=False), strict=True
    ):
        tosses, rows = rows["tosses"].iloc[0], rows[rows["exact"] > 1e-4]
        share = rows["heads"] / tosses
        panel.bar(share, rows["simulated"], 0.85 / tosses, color=BLUE, alpha=0.5, label="simulated")
        panel.plot(share, rows["exact"], "o", color=EXACT, markersize=3, label="exact binomial")
        panel.plot(
            share,
            rows["normal"],
            "s--",
            color=ORANGE,
            markersize=3,
            zorder=1.5,
            label="normal approximation",
        )
        panel.set(
            title=f"({letter}) θ = {theta}, {tosses} tosses",
            xlabel="share of heads",
            ylabel="probability",
        )
    legend_below(figure)
    return figure


def _long_run(table: pd.DataFrame, published: pd.DataFrame) -> Figure:
    figure, panels = new_figure(1, 2, 2.8, sharey=True)
    titles = {"beta_2_10": "(a) Uniform prior", "beta_2_10_prior": "(b) The proposal as the prior"}
    for panel, (variant, title) in zip(panels, titles.items(), strict=True):
        rows = select(table, variant=variant, start="0")
        band = rows["mean"] - rows["mean_spread"], rows["mean"] + rows["mean_spread"]
        panel.fill_between(
            rows["steps"], *band, color=BLUE, alpha=0.2, linewidth=0, label="± sd over seeds"
        )
        panel.plot(rows["steps"], rows["mean"], "o-", color=BLUE, label="average estimate")
        panel.axhline(rows["target_mean"].iloc[0], color=EXACT, linewidth=1, label="exact mean")
        for value in select(published, variant=variant)["published"]:
            panel.axhline(value, color=ORANGE, linestyle="--", linewidth=1, label="published")
        log_scale(panel, "x", subs=(1, 2, 5))
        panel.set(title=title, xlabel="chain length")
    panels[0].set_ylabel("posterior mean of θ")
    legend_below(figure)
    return figure


def _step_size(table: pd.DataFrame) -> Figure:
    figure, (panel,) = new_figure(1, 1, 2.8)
    for index, (scale, rows) in enumerate(table.groupby("scale", sort=False)):
        label = f"{scale} scale: best {rows['iat'].min():.2f}"
        panel.plot(rows["reach"], rows["iat"], marker=MARKERS[index], label=label)
    paper = select(table, reach=[1.0, 8.0, 10.0])
    panel.plot(
        paper["reach"],
        paper["iat"],
        "o",
        color=EXACT,
        fillstyle="none",
        markersize=9,
        label="the paper's steps",
    )
    for axis in "xy":
        log_scale(panel, axis, subs=(1, 3))
    panel.set(xlabel="half-width of the uniform step (a or b)", ylabel="exact IAT")
    legend_below(figure)
    return figure


def _acceptance(table: pd.DataFrame) -> Figure:
    figure, (panel,) = new_figure(1, 1, 3.0)
    panel.axvspan(*SAFE_BAND, color=SHADE, alpha=0.6, linewidth=0, label="advised band")
    for index, (dimension, rows) in enumerate(table.groupby("dimension")):
        errors = rows["relative_efficiency"] * rows["efficiency_mcse"] / rows["efficiency"]
        style = {"color": colour(index), "marker": MARKERS[index], "elinewidth": 0.6}
        panel.errorbar(
            rows["acceptance"],
            rows["relative_efficiency"],
            errors,
            label=f"d = {dimension}",
            **style,
        )
    panel.set(
        xlabel="acceptance rate",
        ylabel="efficiency, as a share of the best",
        xlim=(0, 0.9),
        ylim=(0, 1.1),
    )
    legend_below(figure, columns=6)
    return figure


def _bimodal(table: pd.DataFrame) -> Figure:
    figure, (panel,) = new_figure(1, 1, 2.5)
    panel.errorbar(
        table["sigma"], table["steps_to_cross"], table["steps_to_cross_mcse"], marker="o"
    )
    log_scale(panel, "x", subs=(1, 2, 5))
    log_scale(panel, "y")
    panel.set(xlabel="sd of the normal step", ylabel="steps per crossing")
    return figure
