"""What the posterior says: a histogram for each number, and a forest plot for each vector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mhlab.arrays import Floats
from mhlab.model.variables import Variable, variables_of
from mhlab.reports.figures.sheet import Block
from mhlab.reports.figures.style import colour, log_axis

MAX_HISTOGRAMS = 12
_SHARES = (0.025, 0.25, 0.5, 0.75, 0.975)
_PLOTTED_NUMBERS = 4_000_000  # Of a vector's draws.
_BINS, _PRIOR_BINS = 40, 10  # Few of a wide prior's draws fall under the posterior.
_LABEL_LETTERS = 30
_FOREST_ROWS, _FOREST_COLUMNS = 50, 3  # As many labels as fit on a printed page.
_BAR = 0.14  # The room for an interval under a histogram, whose peak is 1.
_ROW = 0.155  # Inches.
_LONG_TAIL = 10  # The top thousandth over the median. An exponential is just short of it.


@dataclass(frozen=True)
class Sample:
    """One model's draws of one variable."""

    variable: Variable
    draws: Floats  # (chain, draw, quantity)
    model: str  # For the legend. Empty if there is only one.
    colour: str
    prior: pd.DataFrame  # Its draws, with a column per quantity, or empty.

    def values(self) -> Floats:
        """As (draw, element), thinned if there are very many."""
        size = len(self.variable.columns)
        stride = 1 + self.draws[..., 0].size * size // _PLOTTED_NUMBERS
        return self.variable.take(self.draws[:, ::stride]).reshape(-1, size)

    @property
    def label(self) -> str:
        return f" {self.model}" if self.model else ""  # Matplotlib hides one that starts with _.


def by_variable(
    models: Mapping[str, tuple[Floats, Sequence[str]]], priors: Mapping[str, pd.DataFrame]
) -> list[list[Sample]]:
    """From each model's draws and names. Variables of one name and shape share a panel."""
    samples: dict[Any, list[Sample]] = {}
    for index, (model, (draws, names)) in enumerate(models.items()):
        for variable in variables_of(names):
            prior = priors.get(model, pd.DataFrame())
            sample = Sample(variable, draws, model if len(models) > 1 else "", colour(index), prior)
            samples.setdefault(tuple(variable.names), []).append(sample)
    return list(samples.values())


def histograms(variables: Sequence[Sequence[Sample]]) -> Block:
    numbers = [samples for samples in variables if not samples[0].variable.shape]
    return Block(
        [partial(_histogram, samples) for samples in numbers[:MAX_HISTOGRAMS]], height=1.45
    )


def _edges(values: Sequence[Floats]) -> tuple[Floats, bool]:
    """And whether they are for a log axis."""
    least, lower, median, upper, most = np.transpose(
        [np.quantile(part, [0.001, 0.025, 0.5, 0.975, 0.999]) for part in values]
    )
    whole = all((part % 1 == 0).all() for part in values)
    if not whole and least.min() > 0 and most.max() / _LONG_TAIL > median.min():
        lower, upper, least, most = np.log([lower, upper, least, most])
        return np.exp(np.linspace(*_span(least, lower, upper, most), _BINS + 1)), True
    first, last = _span(least, lower, upper, most)
    if whole and last - first < 1e6 and abs(last) < 1e15:
        step = np.ceil((last - first + 1) / _BINS)
        return np.arange(np.floor(first) - 0.5, last + step, step), False
    margin = max(1e-11 * abs(last), (first == last) * 0.01 * abs(last))
    return np.linspace(first - margin, last + margin, _BINS + 1), False


def _span(least: Floats, lower: Floats, upper: Floats, most: Floats) -> tuple[float, float]:
    """A heavy tail is cut off, or it would leave the bulk in one bin."""
    reach = (upper / 2 - lower / 2) + np.where(upper > lower, 0, np.inf)
    return np.maximum(least, lower - reach).min(), np.minimum(most, upper + reach).max()


def _histogram(samples: Sequence[Sample], panel: Any) -> None:
    values = [part[np.isfinite(part)] for part in (sample.values() for sample in samples)]
    if not all(map(len, values)):
        panel.set(title=samples[0].variable.name, xlabel="no finite value", xticks=[], yticks=[])
        return
    edges, logarithmic = _edges(values)
    shares = [np.histogram(part, edges)[0] / len(part) for part in values]
    peak = max(share.max() for share in shares) or 1.0
    for index, (sample, share) in enumerate(zip(samples, shares, strict=True)):
        look = {"facecolor": (sample.colour, 0.25), "edgecolor": sample.colour, "linewidth": 0.8}
        panel.stairs(share / peak, edges, fill=True, label=sample.label, **look)
        _intervals(panel, _quantiles(sample.values()), -_BAR * (index + 1), sample)
        if sample.variable.name in sample.prior:
            prior = sample.prior[sample.variable.name]
            wide = np.append(edges[: -1 : _BINS // _PRIOR_BINS], edges[-1])
            widths = np.diff(np.searchsorted(edges, wide))
            heights = np.histogram(prior.dropna(), wide)[0] / (len(prior) * widths * peak)
            look = {"color": sample.colour, "linestyle": ":"}
            panel.stairs(heights, wide, baseline=None, **look)
    if logarithmic:
        log_axis(panel, edges[0], edges[-1])
    elif edges[0] % 1 == 0.5 and edges[1] - edges[0] == 1:
        panel.locator_params("x", integer=True, min_n_ticks=1)
    panel.set(title=samples[0].variable.name, xlabel="log scale" if logarithmic else "", yticks=[])
    panel.set_ylim(-_BAR * (len(samples) + 0.9), 1.03)
    panel.spines["left"].set_visible(False)


def _quantiles(values: Floats) -> Floats:
    """One that is infinite is not drawn."""
    found = np.quantile(values, _SHARES, axis=0, method="inverted_cdf")
    return np.where(np.isfinite(found), found, np.nan)


def _intervals(panel: Any, quantiles: Floats, heights: Any, sample: Sample, **dot: Any) -> None:
    lower, low, median, high, upper = quantiles
    heights = np.broadcast_to(heights, median.shape)
    panel.hlines(heights, lower, upper, color=sample.colour, linewidth=1)
    panel.hlines(heights, low, high, color=sample.colour, linewidth=2.6)
    size = 4.5 if len(median) <= _FOREST_ROWS else 2.5
    panel.plot(median, heights, "o", color=sample.colour, markerfacecolor="w", ms=size, **dot)


def forest(samples: Sequence[Sample]) -> Block:
    """A long vector runs on in further columns. A very long one has only some of its labels."""
    variable = samples[0].variable
    size = len(variable.columns)
    values = [sample.values() for sample in samples]
    if chances := all(np.isin(part, (0, 1)).all() for part in values):
        values = [part.mean(axis=0, keepdims=True) for part in values]
    quantiles = list(map(_quantiles, values))
    parts = np.array_split(np.arange(size), min(-(-size // _FOREST_ROWS), _FOREST_COLUMNS))
    least, most = np.nan_to_num([np.fmin.reduce(quantiles, None), np.fmax.reduce(quantiles, None)])
    logarithmic = least > 0 and most / _LONG_TAIL > np.median(quantiles[0][2])

    def paint(rows: Any, panel: Any) -> None:
        for index, (sample, own) in enumerate(zip(samples, quantiles, strict=True)):
            shift = 0.8 * ((index + 0.5) / len(samples) - 0.5)
            _intervals(panel, own[:, rows], rows + shift, sample, label=sample.label)
        panel.update_datalim([(least, 0), (most, 0)])  # One scale for all the columns.
        panel.autoscale_view()
        if logarithmic:
            log_axis(panel, least / 1.2, most * 1.2)
        named = rows[:: -(-len(rows) // _FOREST_ROWS)]
        labels = np.take(variable.entry_labels, named).tolist()
        panel.set_yticks(named, [_shortened(text, _LABEL_LETTERS // len(parts)) for text in labels])
        panel.tick_params("y", length=0)
        panel.grid(axis="x", color="0.92")
        panel.set(ylim=(rows[0] + len(parts[0]) - 0.3, rows[0] - 0.7), axisbelow=True)
        panel.set_title("" if rows[0] else variable.name)
        panel.set_xlabel("probability" if chances else "log scale" if logarithmic else "")

    margin = 0.85 if samples[0].model else 0.45  # A legend must not squeeze the labels.
    height = _ROW * min(len(parts[0]) * (1 + len(samples)) / 2, _FOREST_ROWS)
    return Block([partial(paint, rows) for rows in parts], len(parts), margin + height)


def _shortened(text: str, letters: int) -> str:
    """Cut in the middle, since labels that begin alike differ at the end."""
    return text if len(text) <= letters + 1 else f"{text[: letters // 2]}…{text[-letters // 2 :]}"
