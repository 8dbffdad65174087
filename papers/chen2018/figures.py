"""The paper's three figures, with its panels and numbering, and ours about it."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from mhlab.reports.figures.style import BLUE, EXACT, ORANGE, SHADE, legend_below, new_figure
from mhlab.study.results import Drawing, Results
from papers.chen2018.experiments.coin import TOSSES
from papers.drawing import approach, comparison, draw_histogram, draw_trace
from papers.judging import CLOSE
from papers.lookup import posterior

STUDY = "chen2018"
LABELS = {
    "independence_normal": "Independence, matched",
    "independence_uniform": "Independence, uniform",
    "walk_normal": "Walk, normal",
    "walk_uniform": "Walk, uniform",
    "auto": "auto (ours)",
}


def figures(results: Results) -> dict[str, Drawing]:
    replica = partial(partial, _replica, results)
    return {
        "chen2018_figure1": Drawing(
            replica("independence_normal", "independence_uniform"),
            "**After Chen et al.'s figure 1.** Independence sampling with the matched proposal (a, "
            "b) and the uniform one (c, d). Each pair is the first seed's trace, and its histogram "
            "after burn-in. A flat stretch at the start is the wait for a first move.",
        ),
        "chen2018_figure2": Drawing(
            replica("walk_normal"), "**After their figure 2.** The walk with a normal increment."
        ),
        "chen2018_figure3": Drawing(
            replica("walk_uniform"), "**After their figure 3.** The walk with a uniform increment."
        ),
        "chen2018_comparison": Drawing(
            partial(comparison, results, STUDY, LABELS, "μ"),
            "**Chen et al.'s proposals, over all seeds.** (a) The median and central 95% of the "
            "estimates. (b) Their RMSE, with two Monte Carlo errors either way.",
        ),
        "chen2018_approach": Drawing(
            partial(approach, results, STUDY, LABELS, "0"),
            "**How fast each chain reaches the posterior from μ = 0,** computed exactly. The "
            "proposal that mixes best is the last to arrive.",
        ),
        "c4_coin": Drawing(
            partial(_coin, results),
            f"**The share of heads in {TOSSES} tosses.** (a, b) The biased coin's law is still "
            f"skewed. (c) The distance from the exact law to the normal; shading is under {CLOSE}.",
        ),
    }


def _replica(results: Results, *variants: str) -> Figure:
    figure, panels = new_figure(len(variants), 2, 0.4 + 1.9 * len(variants))
    letters = iter("abcd")
    for (left, right), name in zip(panels.reshape(-1, 2), variants, strict=True):
        draws = draw_trace(left, results, STUDY, name, "0")
        left.set(title=f"({next(letters)}) {LABELS[name]}", ylabel="μ", ylim=(0, 10))
        draw_histogram(right, draws, np.linspace(3, 8, 76), fill=True, color=BLUE, alpha=0.6)
        grid = np.linspace(3, 8, 400)
        density = posterior(results, STUDY, name).pdf(grid)
        right.plot(grid, density, color=EXACT, linewidth=1, label="exact posterior")
        title = (
            f"({next(letters)}) After burn-in: mean {draws.mean():.3f}, sd {draws.std(ddof=1):.3f}"
        )
        right.set(title=title, xlabel="μ", ylabel="density", xlim=(3, 8), ylim=(0, 1.6))
    legend_below(figure)
    return figure


def _coin(results: Results) -> Figure:
    figure, (*panels, last) = new_figure(1, 3, 2.4)
    coins = results.tables["c4_coin"].groupby("theta", sort=False)
    for panel, letter, (theta, law) in zip(panels, "ab", coins, strict=True):
        rows = law[law["exact"] > 1e-4]
        share = rows["heads"] / TOSSES
        panel.bar(share, rows["simulated"], 0.85 / TOSSES, color=BLUE, alpha=0.5, label="simulated")
        panel.plot(share, rows["normal"], "s--", color=ORANGE, markersize=3, label="normal")
        panel.plot(share, rows["exact"], "o", color=EXACT, markersize=2.5, label="exact binomial")
        panel.set(title=f"({letter}) θ = {theta}", xlabel="share of heads", ylabel="probability")
    distances = results.tables["c4_range"]
    last.axhspan(0, CLOSE, color=SHADE, alpha=0.6, linewidth=0)
    last.plot(distances["theta"], distances["distance"], color=BLUE)
    last.set(title="(c) Any coin", xlabel="θ", ylabel="distance", xlim=(0, 1), ylim=(0, None))
    legend_below(figure)
    return figure
