"""The papers' own figures, with their panels and numbering. Each shows the first seed."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mhlab.pipeline.results import Results
from mhlab.reports.figures import panels as shared
from mhlab.reports.figures.style import BLUE, EXACT, ORANGE, Drawings, legend_below, new_figure
from mhlab.reports.tables.study_summary import StudySummary
from mhlab.study.user_code import load_module

_CHEN = {
    1: {
        "independence_normal": "Independence, normal",
        "independence_uniform": "Independence, uniform",
    },
    2: {"walk_normal": "Random walk, normal step"},
    3: {"walk_uniform": "Random walk, uniform step"},
}
_WANG = {
    2: [("beta_1_1", "0"), ("beta_1_1", "1")],
    3: [(variant, start) for variant in ("beta_2_10_prior", "beta_2_10") for start in "01"],
    4: [("walk_a1", "0"), ("walk_a8", "0")],
    5: [("logit_b1", "0"), ("logit_b10", "0")],
    6: [("logit_b001", "0"), ("logit_b001", "1")],
}
_WANG_TITLES = {
    "beta_1_1": "Beta(1, 1) proposal",
    "beta_2_10_prior": "Beta(2, 10) as proposal and prior",
    "beta_2_10": "Beta(2, 10) proposal, uniform prior",
    "walk_a1": "Random walk, a = 1",
    "walk_a8": "Random walk, a = 8",
    "logit_b1": "Logit walk, b = 1",
    "logit_b10": "Logit walk, b = 10",
    "logit_b001": "Logit walk, b = 0.01",
}


def draw(results: Results) -> Drawings:
    for number, variants in _CHEN.items():
        yield f"chen2018_figure{number}", _chen(results.studies["chen2018"], variants)
    yield "wang2016_figure1", _wang_data(results)
    for number, cases in _WANG.items():
        yield f"wang2016_figure{number}", _wang(results.studies["wang2016"], cases)


def _trace(panel: Any, summary: StudySummary, name: str, start: str) -> Any:
    """Returns the draws after burn-in."""
    variant, glimpse = summary.study.variants[name], summary.glimpses[name]
    assert glimpse.posterior is not None
    trace = glimpse.traces[list(variant.starts).index(start), :, 0]
    shared.mark_burn_in(panel, variant.burn_in, variant.steps)
    steps, values = np.append(0, glimpse.trace_steps), np.append(variant.starts[start], trace)
    panel.plot(steps, values, color=BLUE, linewidth=0.45, label="first seed", clip_on=False)
    panel.axhline(
        glimpse.posterior.mean, color=ORANGE, linestyle="--", linewidth=1, label="exact mean"
    )
    panel.set_xlabel("step")
    return trace[glimpse.trace_steps > variant.burn_in]


def _chen(summary: StudySummary, variants: dict[str, str]) -> Figure:
    figure, panels = new_figure(len(variants), 2, 0.4 + 2.1 * len(variants))
    letters = iter("abcd")
    for (left, right), (name, title) in zip(panels.reshape(-1, 2), variants.items(), strict=True):
        draws, posterior = _trace(left, summary, name, "0"), summary.glimpses[name].posterior
        assert posterior is not None
        left.set(title=f"({next(letters)}) {title}", ylabel="μ", ylim=(0, 10))
        shared.draw_histogram(right, draws, np.linspace(3, 8, 76), fill=True, color=BLUE, alpha=0.6)
        shared.draw_exact_density(right, posterior, 3, 8)
        title = (
            f"({next(letters)}) After burn-in: mean {draws.mean():.3f}, sd {draws.std(ddof=1):.3f}"
        )
        right.set(title=title, xlabel="μ", ylabel="density", xlim=(3, 8), ylim=(0, 1.6))
    legend_below(figure)
    return figure


def _wang_data(results: Results) -> Figure:
    model = load_module(results.studies["wang2016"].study.variants["beta_1_1"].model)
    figure, (panel,) = new_figure(1, 1, 2.6)
    y, grid = results.data("wang2016")["y"].to_numpy(), np.linspace(4, 11, 400)
    shared.draw_histogram(
        panel,
        y,
        np.linspace(4, 11, 29),
        fill=True,
        color=BLUE,
        alpha=0.6,
        label=f"{y.size} observations",
    )
    first, second = model.components(grid)
    mixture = model.TRUE_WEIGHT * first + (1 - model.TRUE_WEIGHT) * second
    panel.plot(
        grid, mixture, color=EXACT, linewidth=1, label=f"true density, θ = {model.TRUE_WEIGHT}"
    )
    panel.set(xlabel="y", ylabel="density", xlim=(4, 11))
    legend_below(figure)
    return figure


def _wang(summary: StudySummary, cases: list[tuple[str, str]]) -> Figure:
    figure, panels = new_figure(len(cases) // 2, 2, 0.4 + 1.1 * len(cases), sharey=True)
    for panel, (name, start) in zip(panels, cases, strict=True):
        draws = _trace(panel, summary, name, start)
        moments = f"mean {draws.mean():.4f}, sd {draws.std(ddof=1):.4f}"
        title = f"{_WANG_TITLES[name]}, start {start}\n{moments}"
        panel.set(title=title, ylim=(0, 1))
    for panel in panels[::2]:
        panel.set_ylabel("θ")
    legend_below(figure)
    return figure
