"""Times mhlab beside tuned BlackJAX and emcee, and rewrites the tables in docs/performance.md.

python benchmarks/run.py [SECTION...]
"""

import platform
import sys
import warnings
from importlib.metadata import version

import pandas as pd
import pipeline
import processes
import throughput
import verdict
from llvmlite import binding
from publishing import PAGE, publish
from scipy import stats

from mhlab import ConvergenceWarning
from mhlab.limits import usable_cores
from mhlab.reports.figures.style import MARKERS, colour, legend_below, log_scale, new_figure, styled


@styled()
def chart(table: pd.DataFrame) -> None:
    figure, (panel,) = new_figure(1, 1, 3.2)
    labels = [f"{cell.target}, {cell.chains:,} x {cell.steps:,}" for cell in table.itertuples()]
    for index, sampler in enumerate(("mhlab", "BlackJAX", "emcee")):
        panel.plot(
            table[sampler], labels, MARKERS[index], color=colour(index), markersize=6, label=sampler
        )
    for label, rate, ratio in zip(labels, table["mhlab"], table["ratio"], strict=True):
        panel.annotate(
            f"{ratio:.1f}x BlackJAX", (rate, label), (7, 0), textcoords="offset points", va="center"
        )
    log_scale(panel, "x")
    panel.set(xlabel="millions of steps a second", xlim=(None, 6 * table["mhlab"].max()))
    panel.invert_yaxis()
    panel.grid(axis="x", linewidth=0.3)
    legend_below(figure)
    figure.savefig(PAGE.with_suffix(".png"), metadata={"Software": None})


def cells() -> pd.DataFrame:
    table = throughput.cells()
    chart(table)
    ratios = table.loc[table["chains"] > 1, "ratio"]
    publish(
        "ratios",
        f"Over the {len(ratios)} cells of several chains, each with a million steps or more, the "
        f"least ratio is {ratios.min():.2f}, and the geometric mean is {stats.gmean(ratios):.2f}.",
    )
    return table


def machine() -> str:
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("numba", "numpy", "blackjax", "jax", "emcee")
    )
    processor = f"{usable_cores()} cores of {platform.machine()} {binding.get_host_cpu_name()}"
    return f"Measured on {processor}, with Python {platform.python_version()}, {packages}."


SECTIONS = {
    "machine": machine,
    "first call": processes.first_call,
    "memory": processes.memory,
    "pipeline": pipeline.side_by_side,
    "scaling": processes.scaling,
    "uncompiled": throughput.uncompiled,  # Before JAX starts its threads, since this forks.
    "proposals": throughput.proposals,
    "rejection": lambda: (
        f"Rejection sampling tries {throughput.rejection():.1f} million candidates a second on "
        "B's posterior, on one core."
    ),
    "verdict": verdict.near_its_limits,
    "cells": cells,
    "array models": throughput.array_models,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)  # Some runs are too short on purpose.
    for section in sys.argv[1:] or SECTIONS:
        publish(section, SECTIONS[section]())
