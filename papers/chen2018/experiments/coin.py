"""Claim C4: the share of heads, simulated and exact, against its normal approximation."""

import numpy as np
import pandas as pd
from scipy import stats

from mhlab.arrays import Floats
from mhlab.study.results import Results

TOSSES, REPEATS = 30, 100_000
SHOWN = (0.5, 0.1)
THETAS = np.arange(2, 99) / 100
_HEADS = np.arange(TOSSES + 1)


def _laws(theta: float) -> dict[str, Floats]:
    """The normal's mass goes to the nearest possible count."""
    edges = np.concatenate([[-np.inf], _HEADS[1:] - 0.5, [np.inf]]) / TOSSES
    normal = stats.norm(theta, np.sqrt(theta * (1 - theta) / TOSSES))
    return {"exact": stats.binom.pmf(_HEADS, TOSSES, theta), "normal": np.diff(normal.cdf(edges))}


def run(results: Results) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(results.studies["chen2018"].variants["walk_normal"].base_seed)
    shown = []
    for theta in SHOWN:
        laws, tossed = _laws(theta), (rng.random((REPEATS, TOSSES)) < theta).sum(axis=1)
        simulated = {
            "simulated": np.bincount(tossed, minlength=TOSSES + 1) / REPEATS,
            "simulated_mcse": np.sqrt(laws["exact"] * (1 - laws["exact"]) / REPEATS),
        }
        shown.append(pd.DataFrame({"theta": theta, "heads": _HEADS, **simulated, **laws}).round(8))
    distances = [np.abs(laws["exact"] - laws["normal"]).sum() / 2 for laws in map(_laws, THETAS)]
    return {
        "laws": pd.concat(shown, ignore_index=True),
        "distances": pd.DataFrame({"theta": THETAS, "distance": distances}),
    }
