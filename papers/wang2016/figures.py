"""The paper's six figures, with its panels and numbering, and ours about it."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from mhlab.reports.figures.style import (
    BLUE,
    EXACT,
    GREEN,
    MARKERS,
    ORANGE,
    SHADE,
    VERMILION,
    colour,
    legend_below,
    log_scale,
    new_figure,
)
from mhlab.study.results import Drawing, Results, select
from papers.drawing import approach, comparison, draw_histogram, draw_trace
from papers.lookup import dataset
from papers.wang2016.claims.advice import SAFE_BAND
from papers.wang2016.claims.example import READINGS, STUDY
from papers.wang2016.models import wang2016

LABELS = {
    "beta_1_1": "Beta(1, 1)",
    "beta_2_10_prior": "Beta(2, 10), also the prior",
    "beta_2_10": "Beta(2, 10), uniform prior",
    "walk_a1": "Walk, a = 1",
    "walk_a8": "Walk, a = 8",
    "logit_b1": "Logit walk, b = 1",
    "logit_b10": "Logit walk, b = 10",
    "logit_b001": "Logit walk, b = 0.01",
    "auto": "auto (ours)",
}
_MARKS = {  # The line of a published number.
    "consistent": {"color": GREEN, "linestyle": "-"},
    "outside": {"color": VERMILION, "linestyle": "--"},
    "fitted": {"color": EXACT, "linestyle": ":"},
}
_TRACES = {  # By the paper's number: each panel's variant and start, and the caption.
    2: (
        [("beta_1_1", "0"), ("beta_1_1", "1")],
        "The uniform independence proposal, from each end. Here and below, the trace, mean and sd "
        "are those of our first seed.",
    ),
    3: (
        [(variant, start) for variant in ("beta_2_10_prior", "beta_2_10") for start in "01"],
        "The skewed independence proposal, under both readings. It seldom reaches the posterior, "
        "so the chain holds each value for long.",
    ),
    4: (
        [("walk_a1", "0"), ("walk_a8", "0")],
        "The walk on θ, with a short and a long increment. Candidates outside [0, 1] are rejected.",
    ),
    5: (
        [("logit_b1", "0"), ("logit_b10", "0")],
        "The logit walk, with a moderate and a long increment. The start is on the logit scale.",
    ),
    6: (
        [("logit_b001", "0"), ("logit_b001", "1")],
        "The logit walk with a tiny increment. Nearly every candidate is accepted, and yet the "
        "chain hardly travels.",
    ),
}


def figures(results: Results) -> dict[str, Drawing]:
    traces = {
        f"wang2016_figure{number}": Drawing(
            partial(_traces, results, cases), f"**After their figure {number}.** {caption}"
        )
        for number, (cases, caption) in _TRACES.items()
    }
    return traces | {
        "wang2016_figure1": Drawing(
            partial(_data, results),
            "**After Wang and Wei's figure 1.** Our data, under the density that generated them.",
        ),
        "wang2016_comparison": Drawing(
            partial(comparison, results, STUDY, LABELS, "θ"),
            "**Wang and Wei's proposals, over all seeds.** (a) The median and central 95% of the "
            "estimates. (b) Their RMSE, with two Monte Carlo errors either way.",
        ),
        "wang2016_approach": Drawing(
            partial(approach, results, STUDY, LABELS, "0"),
            "**How fast each chain reaches its posterior from start 0,** computed exactly.",
        ),
        "wang2016_published": Drawing(
            partial(_published, results),
            "**Each published number among our seeds.** A histogram is the same statistic from "
            "every seed. A fitted number guided our choice of data or starts, so it is no test.",
        ),
        "w2_long_run": Drawing(
            partial(_long_run, results),
            "**The Beta(2, 10) proposal, by chain length,** from start 0. Under the uniform prior "
            "the estimate is still climbing. With the proposal as the prior, the target itself is "
            "near the published means.",
        ),
        "w6_step_size": Drawing(
            partial(_step_size, results),
            "**The walk on both scales, by the size of its increment.** The two curves are nearly "
            "one curve, shifted.",
        ),
        "w9_acceptance": Drawing(
            partial(_acceptance, results),
            "**Efficiency against acceptance,** computed exactly for a normal walk on a standard "
            "normal in d dimensions.",
        ),
    }


def _data(results: Results) -> Figure:
    figure, (panel,) = new_figure(1, 1, 2.2)
    y, grid = np.asarray(dataset(results, STUDY).table["y"]), np.linspace(4, 11, 400)
    style = {"fill": True, "color": BLUE, "alpha": 0.6}
    draw_histogram(panel, y, np.linspace(4, 11, 29), label=f"{y.size} observations", **style)
    (first, second), weight = wang2016.components(grid), wang2016.TRUE_WEIGHT
    mixture = weight * first + (1 - weight) * second
    panel.plot(grid, mixture, color=EXACT, linewidth=1, label=f"true density, θ = {weight}")
    panel.set(xlabel="y", ylabel="density", xlim=(4, 11))
    legend_below(figure)
    return figure


def _traces(results: Results, cases: list[tuple[str, str]]) -> Figure:
    figure, panels = new_figure(len(cases) // 2, 2, 0.4 + 0.95 * len(cases), sharey=True)
    for panel, (name, start) in zip(panels, cases, strict=True):
        draws = draw_trace(panel, results, STUDY, name, start)
        moments = f"mean {draws.mean():.4f}, sd {draws.std(ddof=1):.4f}"
        panel.set(title=f"{LABELS[name]}; start {start}\n{moments}", ylim=(0, 1))
    for panel in panels[::2]:
        panel.set_ylabel("θ")
    legend_below(figure)
    return figure


def _published(results: Results) -> Figure:
    numbers = select(results.tables["published_numbers"], study=STUDY)
    figure, panels = new_figure(4, 4, 5.8)
    for panel, (_, row) in zip(panels, numbers.iterrows(), strict=False):
        outcome = results.outcome(STUDY, row["variant"])
        values = getattr(outcome, row["statistic"])[int(row["start"]), :, 0]
        shown = np.append(values, row["published"])
        margin = 0.04 * np.ptp(shown)
        edges = np.linspace(shown.min() - margin, shown.max() + margin, 36)
        panel.axvspan(row["lower"], row["upper"], color=SHADE, linewidth=0, label="central 99%")
        draw_histogram(panel, values, edges, fill=True, color=BLUE, alpha=0.7, label="seeds")
        mark = "fitted" if row["fitted"] else row["verdict"]
        panel.axvline(row["published"], label=f"published: {mark}", linewidth=1.8, **_MARKS[mark])
        note = " (fitted)" if row["fitted"] else ""
        title = f"{LABELS[row['variant']]}\nstart {row['start']}: {row['published']:.4f}{note}"
        panel.set_title(title, fontsize=7.5)
        panel.set(xlabel=f"{row['statistic']} of θ", yticks=[])
        panel.locator_params("x", nbins=3)
        panel.spines["left"].set_visible(False)
    for panel in panels[len(numbers) :]:
        panel.remove()
    legend_below(figure)
    return figure


def _long_run(results: Results) -> Figure:
    figure, panels = new_figure(1, 2, 2.6, sharey=True)
    published = select(results.tables["published"], study=STUDY)
    for panel, letter, variant in zip(panels, "ab", READINGS, strict=True):
        rows = select(results.tables["w2_long_run"], variant=variant, start="0")
        band = rows["mean"] - rows["mean_spread"], rows["mean"] + rows["mean_spread"]
        style = {"color": BLUE, "alpha": 0.2, "linewidth": 0}
        panel.fill_between(rows["steps"], *band, label="± sd over seeds", **style)
        panel.plot(rows["steps"], rows["mean"], "o-", color=BLUE, label="average estimate")
        panel.axhline(rows["target_mean"].iloc[0], color=EXACT, linewidth=1, label="exact mean")
        for value in select(published, variant=variant)["published"]:
            panel.axhline(value, color=ORANGE, linestyle="--", linewidth=1, label="published")
        log_scale(panel, "x", subs=(1, 2, 5))
        panel.set(title=f"({letter}) {LABELS[variant]}", xlabel="chain length")
    panels[0].set_ylabel("posterior mean of θ")
    legend_below(figure)
    return figure


def _step_size(results: Results) -> Figure:
    figure, (panel,) = new_figure(1, 1, 2.6)
    table = results.tables["w6_step_size"]
    for index, (scale, rows) in enumerate(table.groupby("scale", sort=False)):
        label = f"{scale} scale: best {rows['iat'].min():.2f}"
        panel.plot(rows["reach"], rows["iat"], marker=MARKERS[index], label=label)
    paper = select(table, reach=[1.0, 8.0, 10.0])
    ring = {"color": EXACT, "fillstyle": "none", "markersize": 9}
    panel.plot(paper["reach"], paper["iat"], "o", label="the paper's choices", **ring)
    for axis in "xy":
        log_scale(panel, axis, subs=(1, 3))
    panel.set(xlabel="half-width of the uniform increment (a or b)", ylabel="exact IAT")
    legend_below(figure)
    return figure


def _acceptance(results: Results) -> Figure:
    figure, (panel,) = new_figure(1, 1, 2.8)
    panel.axvspan(*SAFE_BAND, color=SHADE, alpha=0.6, linewidth=0, label="advised band")
    for index, (dimension, rows) in enumerate(results.tables["w9_acceptance"].groupby("dimension")):
        peak = [int(rows["efficiency"].argmax())]
        style = {"color": colour(index), "marker": MARKERS[index], "markevery": peak}
        panel.plot(rows["acceptance"], rows["share_of_best"], label=f"d = {dimension}", **style)
    panel.set(xlabel="acceptance rate", ylabel="efficiency, as a share of the best", ylim=(0, 1.05))
    legend_below(figure, columns=6)
    return figure
