"""The one figure of the closing study."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from mhlab.reports.figures.style import MARKERS, colour, legend_below, log_scale, new_figure
from mhlab.study.results import Drawing, Results, select

LABELS = {
    "independence": "independence",
    "walk": "random walk",
    "componentwise": "componentwise",
    "hit_and_run": "hit-and-run",
    "hamiltonian": "Hamiltonian",
    "auto": "auto",
}


def figures(results: Results) -> dict[str, Drawing]:
    caption = (
        "**Which proposal to use when (our study).** Higher is better, and bars are two Monte "
        "Carlo errors. An open marker is a proposal that failed to explore the target, and its "
        "height is only a ceiling."
    )
    return {"which_proposal": Drawing(partial(_draw, results), caption)}


def _draw(results: Results) -> Figure:
    table = results.tables["which_proposal"]
    round_ones = table["target"].str.startswith("normal")
    shapes = table[~round_ones].drop_duplicates("target")
    figure, (by_size, by_shape) = new_figure(1, 2, 3.7, sharey=True)
    for index, (method, label) in enumerate(LABELS.items()):
        style = {"color": colour(index), "marker": MARKERS[index], "markersize": 4.5}
        normals, others = (select(table[part], method=method) for part in (round_ones, ~round_ones))
        by_size.plot(
            normals["dimension"], normals["ess_per_cost"], label=label, markevery=[], **style
        )
        places = np.arange(len(others)) + 0.11 * (index - (len(LABELS) - 1) / 2)
        for panel, xs, rows in (
            (by_size, normals["dimension"], normals),
            (by_shape, places, others),
        ):
            for x, (_, row) in zip(xs, rows.iterrows(), strict=True):
                error = min(2 * row["ess_per_cost_mcse"], 0.9 * row["ess_per_cost"])
                face = colour(index) if row["explored"] else "white"
                panel.errorbar(x, row["ess_per_cost"], error, markerfacecolor=face, **style)
    log_scale(by_size, "x", subs=(1, 3))
    log_scale(by_size, "y")
    by_size.set(title="(a) A standard normal", xlabel="dimension", ylabel="ESS per cost")
    names = [f"{row.target.replace('_', '-')}\nd = {row.dimension}" for row in shapes.itertuples()]
    by_shape.set_xticks(range(len(names)), names)
    by_shape.set(title="(b) Harder shapes", xlim=(-0.5, len(names) - 0.5))
    for panel in (by_size, by_shape):
        panel.grid(axis="y", linewidth=0.4, alpha=0.5)
    legend_below(figure, columns=len(LABELS))
    return figure
