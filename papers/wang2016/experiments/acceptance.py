"""Claim W9, exactly: a normal walk on N(0, I), in any dimension.

The IAT of a coordinate comes from the Poisson equation (I - P) g = x_1. The target and the step
are both round, so g(x) = h(r) x_1 / r for some function h of the radius r = |x|. That leaves a
problem in one variable, in which each move counts with the mean cosine of the angle that it turns.
"""

import numpy as np
import pandas as pd
from scipy import interpolate, special, stats

from mhlab.arrays import Floats
from mhlab.study.results import Results

DIMENSIONS = (1, 2, 6, 20, 100)
LENGTHS = np.geomspace(0.7, 13, 20)  # The step's sd, times the square root of the dimension.
RATES = np.arange(10, 71) / 100  # The acceptance rates that LENGTHS span in any dimension.


def _on_grid(dimension: int, sd: float, cells: int) -> Floats:
    least, greatest = stats.chi.ppf([1e-8, 1 - 1e-8], dimension)
    edges = np.linspace(least, greatest, cells + 1)
    radii = (edges[1:] + edges[:-1]) / 2
    old, new, order = radii[:, None], radii, dimension / 2 - 1
    # The candidate's radius is a noncentral chi. With the next Bessel function, its density is
    # weighted by the mean cosine.
    common = new / sd**2 * (new / old) ** order * np.exp(-((new - old) ** 2) / (2 * sd**2))
    accepted = common * np.exp(np.minimum(old**2 - new**2, 0) / 2) * np.diff(edges)
    moves, turned = (accepted * special.ive(order + k, old * new / sd**2) for k in (0, 1))
    masses, moving = stats.chi.pdf(radii, dimension) * np.diff(edges), moves.sum(axis=1)
    solution = np.linalg.solve(np.diag(moving) - turned, radii)
    return np.array([masses @ moving, 2 * (masses @ (radii * solution)) / (masses @ radii**2) - 1])


def normal_walk(dimension: int, sd: float) -> Floats:
    """The acceptance rate and the IAT. The grid's error falls with the square of its spacing."""
    cells = max(40, round(9 / sd))  # The radius spans under 9, and a cell must not exceed a step.
    return (4 * _on_grid(dimension, sd, 2 * cells) - _on_grid(dimension, sd, cells)) / 3


def run(results: Results) -> pd.DataFrame:
    curves = []
    for dimension in DIMENSIONS:
        lengths = LENGTHS[::-1]
        rates, iats = np.array([normal_walk(dimension, v / dimension**0.5) for v in lengths]).T
        by_rate = interpolate.CubicSpline(special.logit(rates), np.log([lengths, iats]).T)
        length, iat = np.exp(by_rate(special.logit(RATES))).T
        columns = {"step_sd": length / dimension**0.5, "efficiency": 1 / iat}
        curve = {"dimension": dimension, "acceptance": RATES, **columns}
        curves.append(pd.DataFrame(curve | {"share_of_best": iat.min() / iat}))
    return pd.concat(curves, ignore_index=True)
