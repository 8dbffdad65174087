"""Which figures a user's study gets, and their captions."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mhlab.reports.figures import chains, estimates, fit
from mhlab.reports.figures.sheet import Block, compose
from mhlab.reports.findings import Findings
from mhlab.study.results import Drawing, select
from mhlab.study.spec import slugs

_MAX_FORESTS, _MAX_CURVES, _MAX_TRACES = 8, 8, 10
_TRACES = 4  # Shared among the variants, though each gets one.
_MARKS = "The dot is the median, and the bars are the central 50% and 95%."
_BANDS = "the line is the median, and the band is the central 95%."


def drawings(findings: Findings) -> dict[str, Drawing]:
    """Draws nothing yet. The part of a name before its first dot says what kind of figure it is."""
    parts = (_estimates, _curves, _predictive, _chains)
    return {name: drawing for part in parts for name, drawing in part(findings)}


Named = Iterator[tuple[str, Drawing]]


def _sheet(findings: Findings, make: Callable[[], Block], caption: str) -> Drawing:
    return Drawing(lambda: compose(make(), words=findings.title), caption)


def _estimates(findings: Findings) -> Named:
    numbers: dict[str, None] = {}
    vectors: dict[str, pd.DataFrame] = {}  # Their rows of the estimates.
    for kind in ("derived", "parameter"):
        for found in findings.fits.values():
            for variable, rows in found.rows(kind).items():
                if variable.shape:
                    vectors.setdefault(variable.name, rows)
                elif rows["sd"].any() and not rows["yes_or_no"].any():  # Else the table says all.
                    numbers[variable.name] = None

    def samples(*names: str) -> list[list[estimates.Sample]]:
        outcomes = {model: findings.outcome(fit.variant) for model, fit in findings.fits.items()}
        draws = {model: (found.kept_chains, found.quantities) for model, found in outcomes.items()}
        every = estimates.by_variable(draws, findings.frames("prior"))
        return [group for name in names for group in every if group[0].variable.name == name]

    def forests(name: str) -> Figure:
        return compose(*map(estimates.forest, samples(name)), words=findings.title)

    if shown := list(numbers)[: estimates.MAX_HISTOGRAMS]:
        which = "each quantity" if shown == list(numbers) else f"the first {len(shown)} quantities"
        caption = f"The posterior of {which}. {_MARKS}"
        if any(map(len, findings.frames("prior").values())):
            caption += " The dotted line is the prior, on the same scale."
        yield "estimates", _sheet(findings, lambda: estimates.histograms(samples(*shown)), caption)
    for name, stem in slugs(list(vectors)[:_MAX_FORESTS]).items():
        rows = vectors[name]
        marks = "" if rows["yes_or_no"].all() else _MARKS
        caption = f"{findings.label(name)}, for each entry. {marks}"
        yield f"{rows['kind'].iloc[0]}.{stem}", Drawing(partial(forests, name), caption)


def _curves(findings: Findings) -> Named:
    bands, points = findings.frames("curves"), findings.frames("curve_data")
    every = findings.stacked("curves")
    names = list(dict.fromkeys(every.get("curve", ())))[:_MAX_CURVES]
    for name, stem in slugs(names).items():
        rows = select(every, curve=name)
        caption = f"{findings.label(name)}: {_BANDS}"
        if rows["model"].nunique() == 1:
            caption += " The darker band is the central 50%."
        units = rows["group"].nunique()
        if units > fit.MAX_UNITS:
            caption += f" These are {fit.MAX_UNITS} of {units:,}, and tables/curves.csv has all."
        yield f"curve.{stem}", _sheet(findings, partial(fit.curve, name, bands, points), caption)


def _predictive(findings: Findings) -> Named:
    block = fit.predictive(findings.frames("predictive"))
    if block.painters:
        caption = (
            "The data's distribution, over those of data sets simulated from the fitted model. "
            "Where the model fits, the black line keeps mostly within the outer, 95% band."
        )
        yield "predictive", _sheet(findings, lambda: block, caption)


def _chains(findings: Findings) -> Named:
    ranking = findings.ranking.sort_values("converged", kind="stable")[:_MAX_TRACES].sort_index()
    rivals = list(select(ranking, model=ranking["model"].iloc[0])["variant"])

    def worst_first(name: str) -> list[int]:
        sizes = select(findings.summaries[name].estimates, kind="parameter")["ess_bulk"]
        return list(sizes.sort_values(kind="stable", na_position="first").index)

    def draw() -> Figure:
        traces, worst = [], {}
        for name in ranking["variant"]:
            variant, outcome = findings.summaries[name].variant, findings.outcome(name)
            draws, order = outcome.kept_chains, worst_first(name)
            steps = np.linspace(variant.burn_in, variant.steps, draws.shape[1] + 1)[1:]
            worst[name] = draws[..., order[0]]
            for index in order[: max(_TRACES // len(ranking), 1)]:
                trace = partial(chains.trace, outcome.quantities[index], draws[..., index], steps)
                traces.append(partial(trace, variant=name if len(ranking) > 1 else ""))
        if len(rivals) > 1:
            traces.append(partial(chains.autocorrelations, {name: worst[name] for name in rivals}))
        return compose(Block(traces, height=1.5), words=findings.title)

    caption = "A few chains of the parameters that mix worst. They should overlap."
    if len(rivals) > 1:
        caption += " The sooner a sampler's autocorrelation reaches zero, the better."
    yield "chains", Drawing(draw, caption)
