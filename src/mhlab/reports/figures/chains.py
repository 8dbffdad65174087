"""How the chains moved."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mhlab.analysis.convergence import mixing
from mhlab.arrays import Floats
from mhlab.reports.figures.style import colour, log_axis

_TRACED_CHAINS = 4
_TRACE_POINTS = 400  # About one for each column of pixels.
_CORRELATED_DRAWS = 40_000


def trace(name: str, chains: Floats, steps: Floats, panel: Any, variant: str = "") -> None:
    """Of (chain, draw). Among those shown are the lowest and the highest, so a stray one shows."""
    kept = slice(None, None, 1 + len(steps) // _TRACE_POINTS)
    order = np.argsort(np.median(chains[:, kept], axis=1))
    ranks = np.linspace(0, len(order) - 1, min(len(order), _TRACED_CHAINS))
    shown = order[ranks.round().astype(int)]
    for index, chain in enumerate(np.clip(chains[shown, kept], -1e300, 1e300)):
        panel.plot(steps[kept], chain, color=colour(index), linewidth=0.5, alpha=0.85)
    panel.set(title=name, xlabel="step", ylabel=variant)
    panel.margins(x=0)


def autocorrelations(variants: Mapping[str, Floats], panel: Any) -> None:
    """Of each variant's (chain, draw)."""
    longest = 2
    for index, (name, chains) in enumerate(variants.items()):
        chains = chains[: 1 + _CORRELATED_DRAWS // chains.shape[1], :_CORRELATED_DRAWS]
        last = max(chains.shape[1] // 10, 1)
        (covariance,) = mixing.autocovariance(mixing.standardised(chains[None])[0])
        if covariance[0] > 0 and last < len(covariance):
            lags = np.unique(np.geomspace(1, last, 60).astype(int))
            shares = covariance[lags] / covariance[0]
            panel.plot(lags, shares, color=colour(index), label=f" {name}")
            longest = max(longest, last)
    log_axis(panel, 1, longest)
    panel.set(title="Autocorrelation", xlabel="lag", ylim=(-0.15, 1.05), yticks=[0, 0.5, 1])
