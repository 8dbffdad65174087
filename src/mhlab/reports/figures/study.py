"""The figures of a user's study."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mhlab.reports.figures import panels as shared
from mhlab.reports.figures.style import BLUE, SHADE, colour, legend_below, new_figure
from mhlab.reports.tables.study_summary import Glimpse, StudySummary
from mhlab.study.spec import Variant, variant_slugs

MAX_PANELS = 12
MAX_PAIRED = 5
_POINTS_PER_START = 700


def drawings(summary: StudySummary) -> Iterator[tuple[str, Callable[[], Figure]]]:
    yield "ranking", partial(_ranking, summary)
    if summary.study.published:
        yield "published", partial(shared.published_figure, summary)
    for name, stem in variant_slugs(summary.study).items():
        variant, glimpse = summary.study.variants[name], summary.glimpses[name]
        own = summary.diagnostics[summary.diagnostics["variant"] == name].reset_index()
        # With too many to show, those that mix worst are the ones to look at.
        ess = own["ess_bulk"].fillna(0.0)
        worst = list(ess[: len(variant.parameters)].sort_values(kind="stable").index)
        shown = sorted(worst[:MAX_PANELS])
        derived = list(own.index[len(variant.parameters) :][:MAX_PANELS])
        yield f"{stem}.traces", partial(_traces, variant, glimpse, shown)
        yield f"{stem}.histograms", partial(_histograms, variant, glimpse, shown + derived)
        yield f"{stem}.autocorrelation", partial(_autocorrelation, variant, glimpse, shown)
        if len(shown) > 1:
            yield f"{stem}.pairs", partial(_pairs, variant, glimpse, sorted(worst[:MAX_PAIRED]))


def _grid(variant: Variant, count: int, widest: int = 3) -> tuple[Figure, Any]:
    columns = min(count, widest) if count != 4 else 2
    rows = -(-count // columns)
    figure, panels = new_figure(rows, columns, 0.9 + 1.45 * rows)
    for panel in panels[count:]:
        panel.remove()
    figure.suptitle(variant.name, x=0.01, ha="left", fontweight="bold")
    return figure, panels[:count]


def _starts(variant: Variant) -> list[tuple[int, dict[str, Any]]]:
    return [
        (i, {"color": colour(i), "label": f"start {name}"}) for i, name in enumerate(variant.starts)
    ]


def _ranking(summary: StudySummary) -> Figure:
    table = summary.tables["ranking"]
    figure, (panel,) = new_figure(1, 1, 0.8 + 0.3 * len(table))
    values = table["ess_per_evaluation"].where(table["converged"], 0.0)
    bars = panel.barh(range(len(table)), values, color=BLUE, height=0.6)
    labels = [
        f"{value:.3g}" if trusted else "not converged"
        for value, trusted in zip(values, table["converged"], strict=True)
    ]
    panel.bar_label(bars, labels, padding=3)
    panel.set_yticks(range(len(table)), table["variant"])
    panel.set(
        xlim=(0, 1.12 * values.max() or 1),
        xlabel="effective draws per density evaluation, for the worst parameter",
    )
    panel.invert_yaxis()
    return figure


def _traces(variant: Variant, glimpse: Glimpse, shown: list[int]) -> Figure:
    figure, panels = _grid(variant, len(shown), widest=2 if len(shown) <= 6 else 3)
    for panel, index in zip(panels, shown, strict=True):
        shared.mark_burn_in(panel, variant.burn_in, variant.steps)
        stride = 1 + len(glimpse.trace_steps) // 4_000
        for start, style in _starts(variant):
            trace = glimpse.traces[start, ::stride, index]
            panel.plot(glimpse.trace_steps[::stride], trace, linewidth=0.4, alpha=0.8, **style)
        # A distant start would flatten the rest, so the axis follows the draws after burn-in.
        limits = shared.plotted_range(glimpse.draws[:, 0, :, index], tail=0)
        panel.set(xlabel="step", ylabel=glimpse.quantities[index], ylim=limits)
        panel.locator_params(nbins=4)
    legend_below(figure)
    return figure


def _histograms(variant: Variant, glimpse: Glimpse, shown: list[int]) -> Figure:
    figure, panels = _grid(variant, len(shown))
    for panel, index in zip(panels, shown, strict=True):
        values = glimpse.draws[..., index]
        lower, upper = shared.plotted_range(values)
        edges = np.linspace(lower, upper, 50)
        shared.draw_histogram(panel, values, edges, fill=True, color=SHADE, label="all starts")
        for start, style in _starts(variant):
            shared.draw_histogram(panel, values[start], edges, **style)
        if glimpse.posterior and index == 0:
            shared.draw_exact_density(panel, glimpse.posterior, lower, upper)
        panel.set(xlabel=glimpse.quantities[index], yticks=[])
        panel.spines["left"].set_visible(False)
        panel.locator_params("x", nbins=4)
    legend_below(figure)
    return figure


def _autocorrelation(variant: Variant, glimpse: Glimpse, shown: list[int]) -> Figure:
    figure, panels = _grid(variant, len(shown))
    for panel, index in zip(panels, shown, strict=True):
        panel.axhline(0, color=SHADE)
        for start, style in _starts(variant):
            panel.plot(glimpse.autocorrelation[start, :, index], **style)
        panel.set(
            title=glimpse.quantities[index], xlabel="lag", ylim=(-0.2, 1.05), yticks=[0, 0.5, 1]
        )
    figure.supylabel("autocorrelation", fontsize="medium")
    legend_below(figure)
    return figure


def _pairs(variant: Variant, glimpse: Glimpse, shown: list[int]) -> Figure:
    side = len(shown) - 1
    figure, panels = new_figure(side, side, 2.6 + 1.0 * side, sharex="col", sharey="row")
    figure.suptitle(variant.name, x=0.01, ha="left", fontweight="bold")
    draws = glimpse.draws.reshape(len(variant.starts), -1, len(glimpse.quantities))
    draws = draws[:, :: max(1, draws.shape[1] // _POINTS_PER_START)]
    for (row, column), panel in np.ndenumerate(panels.reshape(side, side)):
        if column > row:
            panel.remove()
            continue
        across, up = shown[column], shown[row + 1]
        for start, style in _starts(variant):
            points = draws[start, :, across], draws[start, :, up]
            panel.plot(
                *points, ".", markersize=3, markeredgewidth=0, alpha=0.6, rasterized=True, **style
            )
        panel.set(xlabel=glimpse.quantities[across], ylabel=glimpse.quantities[up])
        panel.locator_params(nbins=4)
        panel.label_outer()
    legend_below(figure)
    return figure
