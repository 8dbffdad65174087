"""All variants at once, over all seeds, beside the exact values."""

import numpy as np
from matplotlib.figure import Figure

from mhlab.papers.catalogue import OUR_VARIANT
from mhlab.pipeline.results import Results, select
from mhlab.reports.figures.panels import published_figure
from mhlab.reports.figures.style import (
    EXACT,
    MARKERS,
    Drawings,
    colour,
    legend_below,
    log_scale,
    new_figure,
)


def draw(results: Results) -> Drawings:
    for name in results.studies:
        yield f"{name}_comparison", _comparison(results, name)
    yield "published", published_figure(results.studies["wang2016"])
    yield "approach", _approach(results)


def _comparison(results: Results, study: str) -> Figure:
    summary, table = results.studies[study], select(results.tables["comparison"], study=study)
    variants, starts = list(summary.study.variants), list(dict.fromkeys(table["start"]))
    figure, (means, errors, times) = new_figure(
        1, 3, 1.2 + 0.38 * len(variants), sharey=True, width_ratios=[4, 3, 3]
    )
    for _, row in table.iterrows():
        line, index = variants.index(row["variant"]), starts.index(row["start"])
        y = line + 0.24 * (index - (len(starts) - 1) / 2)
        style = {
            "color": colour(index),
            "marker": MARKERS[index],
            "linestyle": "",
            "markersize": 3.5,
        }
        seeds = select(summary.seeds, variant=row["variant"], start=row["start"])["mean"]
        lower, median, upper = seeds.quantile([0.025, 0.5, 0.975])
        means.errorbar(
            median,
            y,
            xerr=[[median - lower], [upper - median]],
            label=f"start {row['start']}",
            **style,
        )
        errors.errorbar(row["rmse"], y, xerr=min(2 * row["rmse_mcse"], 0.9 * row["rmse"]), **style)
        times.plot(row["iat"], y, **style)
        for panel, value in ((means, row["exact_mean"]), (times, row["exact_iat"])):
            if np.isfinite(value):
                panel.plot(
                    [value] * 2,
                    [line - 0.42, line + 0.42],
                    color=EXACT,
                    linewidth=1,
                    zorder=1,
                    label="exact",
                )
    means.set_yticks(
        range(len(variants)), [f"{n} (ours)" if n == OUR_VARIANT else n for n in variants]
    )
    means.invert_yaxis()
    means.set(
        title="(a) Estimate, over seeds", xlabel=f"posterior mean of {table['parameter'].iloc[0]}"
    )
    errors.set(title="(b) Error", xlabel="RMSE")
    times.set(title="(c) Mixing", xlabel="IAT")
    for panel, column in ((errors, "rmse"), (times, "iat")):
        span = table[column].max() / table[column].min()
        log_scale(panel, "x", subs=(1,) if span > 100 else (1, 3) if span > 20 else (1, 2, 5))
    legend_below(figure)
    return figure


def _approach(results: Results) -> Figure:
    figure, panels = new_figure(1, 2, 3.6, sharey=True)
    for panel, letter, study in zip(panels, "ab", results.studies, strict=True):
        table = select(results.tables["approach"], study=study, start="0")
        for index, (variant, rows) in enumerate(table.groupby("variant", sort=False)):
            panel.plot(
                rows["steps"],
                rows["distance"],
                color=colour(index),
                marker=MARKERS[index],
                markersize=3,
                label=variant,
            )
        log_scale(panel, "x")
        panel.set(title=f"({letter}) {study}, start 0", xlabel="steps", xlim=(0.8, 1.3e5))
        panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)
    panels[0].set_ylabel("total variation distance to the posterior")
    return figure
