"""The posterior of one parameter, by adaptive quadrature.

It works on the unconstrained scale, where a density that is infinite at a bound is tame. The
integrals are those of the density times 1, u and u ** 2, where u is the standardised parameter.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Legendre

from mhlab.analysis.exact.landscape import Landscape, log_values
from mhlab.analysis.exact.posterior import Posterior
from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.model.target import Target

# Lobatto's rule. Its nodes reach a cell's ends, so no jump in the density can hide outside them.
_NODES = np.concatenate([[-1.0], Legendre.basis(6).deriv().roots().real, [1.0]])
_WEIGHTS = 2 / (42 * Legendre.basis(6)(_NODES) ** 2)
_POWERS = np.arange(3)
_TOLERANCE = 1e-12  # Of a cell, as a share of the whole.
_MAX_HALVINGS, _MAX_OPEN_CELLS = 600, 5_000
_LEAST_GAP = 1e-10  # Relative. Nearer to a bound, or in a narrower cell, rounding takes over.
_MAX_DOUBT = 0.2  # Of the whole mass.
_LEAST_DECAY = 0.02  # Of a tail's power, beyond that at which its integral is infinite.


@dataclass(frozen=True)
class _Integrals:
    """A value and its error for each power."""

    values: Floats
    errors: Floats


def posterior(target: Target, starts: Floats) -> Posterior:
    """If the model fails where it has mass, or is improper, the result says so in `fault`."""
    free = target.on_scale(unconstrained=True)
    with np.errstate(all="ignore"):
        near = np.array([free.support.to_state(point)[0] for point in starts])
        landscape = Landscape(free, np.append(near[np.isfinite(near)], 0.0))
        try:
            return _integrate(landscape)
        except InputError as error:
            nothing = np.full(1, np.nan)
            return Posterior(np.nan, np.nan, np.nan, nothing, nothing, nothing, str(error))


def _integrate(landscape: Landscape) -> Posterior:
    target, scanned = landscape.target, landscape.surroundings()
    limits = _limits(landscape)
    span = max(scanned[0], limits[0]), min(scanned[-1], limits[1])
    edges = [scanned[::8], landscape.states[landscape.peaks()], landscape.edges(span, 500)]
    body, points, weights = _cells(
        landscape, np.unique(np.clip(np.concatenate([*edges, span]), *span))
    )
    # A tail that still has weight where the numbers give out goes on as a power.
    tails = [_tail(landscape, end, side) for end, side in zip(span, (-1, 1), strict=True)]
    values = body.values + tails[0].values + tails[1].values
    errors = (body.errors + tails[0].errors + tails[1].errors) / values[0]
    if landscape.rises_for_ever or not (0 < values[0] < np.inf and errors[0] < _MAX_DOUBT):
        raise InputError("The posterior is improper, or so nearly so that floats cannot tell.")
    _, mean, square = values / values[0]
    sd = np.sqrt(square - mean**2)
    mean_error = errors[1] + abs(mean) * errors[0]
    sd_error = (errors[2] + square * errors[0] + 2 * abs(mean) * mean_error) / (2 * sd)
    error = np.fmax(mean_error, sd_error) + 10 * _TOLERANCE * np.fmax(sd, 1)

    order = np.argsort(points[weights > 0])
    points, weights = points[weights > 0][order], weights[weights > 0][order] / values[0]
    rising = np.diff(log_values(target, landscape.centre + np.array([0, landscape.sd]))[1]) >= 0
    cumulative = tails[0 if rising else 1].values[0] / values[0] + np.cumsum(weights) - weights / 2
    heights, _ = log_values(target.on_scale(unconstrained=False), points)
    density = np.exp(heights - heights.max())
    density *= weights.sum() / np.trapezoid(density, points)
    mean, sd, error = landscape.spread * np.array([mean, sd, error])
    error += np.spacing(abs(landscape.middle))
    return Posterior(
        float(landscape.middle + mean), float(sd), float(error), points, cumulative, density
    )


def _limits(landscape: Landscape) -> Floats:
    """The least and the greatest state whose parameter floats still tell well from a bound."""
    support = landscape.target.support
    bounds = np.array([support.lower[0], support.upper[0]])
    if np.isinf(bounds).all():
        return np.array([-np.inf, np.inf])
    gaps = np.maximum(_LEAST_GAP * np.abs(bounds), 1e-200)
    gaps = np.minimum(gaps, np.maximum(1e-3 * np.abs(bounds - landscape.middle), 1e-200))
    ends = np.where(np.isinf(bounds), np.sign(bounds) * 1e100, bounds + gaps * [1, -1])
    return np.sort([support.to_state(np.array([end]))[0] for end in ends])


def _terms(landscape: Landscape, heights: Floats, points: Floats, log_widths: Floats) -> Floats:
    """With a last axis for the powers. In logs, since far out each factor alone may overflow."""
    u = ((points - landscape.middle) / landscape.spread)[..., None]
    logs = (heights - landscape.level + log_widths - np.log(landscape.sd))[..., None]
    return np.sign(u) ** _POWERS * np.exp(logs + _POWERS * np.log(np.abs(u) + 1e-300))


def _rule(landscape: Landscape, cells: Floats, checked: bool) -> tuple[Floats, Floats]:
    """The terms and the parameters at the nodes of each row (left, right)."""
    halves = np.diff(cells) / 2
    states = cells[:, :1] + halves * (1 + _NODES * (1 - 1e-11))
    heights, points, _ = landscape.target.probe(states.reshape(-1, 1))
    heights, points = heights.reshape(states.shape), points.reshape(states.shape)
    broken = ~(heights < np.inf)
    # A lone point, such as a pole or a 0 / 0, is one that no chain would meet.
    if checked and (wide := broken[:, 1:-1].sum(axis=1) > 1).any():
        raise landscape.target.fault(states[wide][broken[wide]][1:2]) or InputError("It fails.")
    heights, points = np.where(broken, -np.inf, heights), np.where(heights > -np.inf, points, 0.0)
    return _terms(landscape, heights, points, np.log(halves * _WEIGHTS)), points


def _cells(landscape: Landscape, edges: Floats) -> tuple[_Integrals, Floats, Floats]:
    """Halve each cell until that changes nothing. Also gives all the nodes and their weights."""
    cells = np.column_stack([edges[:-1], edges[1:]])
    rough = _rule(landscape, cells, checked=False)[0].sum(axis=1)
    values, errors, nodes, weights = np.zeros(3), np.zeros(3), [], []
    for halvings in range(_MAX_HALVINGS + 1):
        middles = cells.mean(axis=1)
        parts = np.column_stack([cells[:, 0], middles, middles, cells[:, 1]]).reshape(-1, 2)
        wide = np.diff(cells)[:, 0] > 1e-3 * _LEAST_GAP * np.abs(middles)
        terms, points = _rule(landscape, parts, checked=halvings < 12 and wide.all())
        fine = terms.sum(axis=1).reshape(-1, 2, 3)
        change = np.abs(fine.sum(axis=1) - rough)
        whole = values + fine.sum(axis=(0, 1))
        unsettled = (change > _TOLERANCE * np.cumsum(np.abs(whole))).any(axis=1)
        go_on = unsettled & wide & (halvings < _MAX_HALVINGS) & (len(cells) < _MAX_OPEN_CELLS)
        # At a pole, each halving finds only a little more of what is missing.
        errors += (np.where(unsettled, 50 + halvings, 4)[:, None] * change)[~go_on].sum(axis=0)
        values += fine[~go_on].sum(axis=(0, 1))
        go_on = np.repeat(go_on, 2)
        nodes.append(points[~go_on].ravel())
        weights.append(terms[~go_on, :, 0].ravel())
        cells, rough = parts[go_on], fine.reshape(-1, 3)[go_on]
        if not go_on.any():
            break
    return _Integrals(values, errors), np.concatenate(nodes), np.concatenate(weights)


def _tail(landscape: Landscape, end: float, side: int) -> _Integrals:
    """What lies beyond the state `end`. NaN if a power's integral is infinite."""
    support, steps = landscape.target.support, np.array([-4.0, -2.0, 0.0])
    if np.isfinite([support.lower[0], support.upper[0]]).any():
        states, log_widths = end + side * steps, np.zeros(3)
    else:
        distances = abs(end - landscape.centre) * np.exp(steps)
        states, log_widths = landscape.centre + side * distances, np.log(distances)
    terms = _terms(landscape, *log_values(landscape.target, states), log_widths)
    before, decay = -np.diff(np.log(np.abs(terms)), axis=0) / 2
    rest = np.where(decay > _LEAST_DECAY, terms[-1] / decay, np.nan)
    error = np.abs(rest) * (10 * np.abs(1 - before / decay) / np.minimum(decay, 1) + 1e-4)
    matters = np.abs(terms[-1]) > _TOLERANCE
    return _Integrals(np.where(matters, rest, 0.0), np.where(matters, error, 0.0))
