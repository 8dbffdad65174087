"""The marginal likelihood: the mass of prior times likelihood, over the mass of the prior.

The prior's mass is not taken to be 1. Bounds, constraints and an ordering cut it, and a user may
leave its constants out. The constants of the Jacobians cancel too.
"""

import math
from collections.abc import Sequence

import numpy as np

from mhlab.analysis.evidence.bridge import Estimate, log_integral
from mhlab.analysis.evidence.factorised import integrate
from mhlab.analysis.evidence.prior import Prior, PriorDraws
from mhlab.arrays import Floats, Integers
from mhlab.errors import InputError, located
from mhlab.model.binding import BoundModel
from mhlab.model.target import Target
from mhlab.proposals.auto.mode import Mode
from mhlab.sampler.chain import generator

# The quantiles of the population's parameters at which the units' mass must be the same.
_LEVELS = np.array([0.005, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.995])
_LEAST_KNOWN = 5  # Of those. At the outer ones, the units may spread beyond the floats.
_SAME_MASS = 1e-3
_MOST_PARAMETERS = 1_000  # Past this, minutes of work would end in too little overlap to bridge.
_GLANCE = 50  # Draws, which give the quadrature its first scales.


def evidence(
    model: BoundModel,
    draws: Floats,
    seed: int,
    prior_draws: PriorDraws,
    modes: Sequence[Mode] = (),
    target: Target | None = None,
) -> Estimate:
    """From converged draws, as (chain, draw, parameter). `target` saves compiling the model."""
    rng = generator(seed, start="evidence")
    glance = draws[0, :: 1 + draws.shape[1] // _GLANCE]
    with located("There is no evidence"):
        if model.functions.keys().isdisjoint(("log_likelihood", "log_density")):
            raise InputError("the model has no log_likelihood.")
        if model.support.dimension > _MOST_PARAMETERS:
            raise InputError(f"the model is past the limit of {_MOST_PARAMETERS:,} parameters.")
        prior = _target(Prior.of(model), glance[-1])
        mass = _by_quadrature(model, prior, glance, rng)
        mass = mass or log_integral(prior, prior_draws(), (), rng)
        target = target.on_scale(True) if target else _target(model, glance[-1])
        whole = log_integral(target, draws, modes, rng)
    return Estimate(whole.log - mass.log, math.hypot(whole.se, mass.se))


def _target(model: BoundModel, point: Floats) -> Target:
    return Target(model.log_density, model.data, model.support.on_scale(True), [point])


def _by_quadrature(
    model: BoundModel, prior: Target, points: Floats, rng: np.random.Generator
) -> Estimate | None:
    """The prior's mass, if its parameters are independent, or are so but for a population's units.

    That is the usual case. It needs no chains, which would find a vague hierarchy hard.
    """
    support = prior.support
    if len(support.constraints):
        return None
    with np.errstate(all="ignore"):
        states = support.to_state(points)
        state, widths = states[-1], np.nan_to_num(states.std(axis=0))
    widths[widths == 0] = 1.0
    everything = np.arange(support.free_dimension)
    units = _units(model, points) if "log_population" in model.functions else everything[:0]
    others = np.setdiff1d(everything, units)
    if not (units.size and others.size):
        found = integrate(prior, state, widths, everything, rng)
        return found and Estimate(float(found.log_mass), float(found.error))

    without = ("log_likelihood", "log_population")
    hyperprior = _target(Prior.of(model, without), points[-1])
    outer = integrate(hyperprior, state, widths, others, rng)
    if outer is None:
        return None
    settings = np.tile(outer.base, (len(_LEVELS), 1))
    for coordinate, line in zip(others, outer.lines, strict=True):
        settings[:, coordinate] = line.nodes[line.places(rng.permutation(_LEVELS))]
    inners = [integrate(prior, setting, widths, units, rng) for setting in settings]
    pairs = zip(inners, hyperprior.probe(settings)[0], strict=True)
    known = [(inner.log_mass - height, inner.error) for inner, height in pairs if inner]
    if len(known) < _LEAST_KNOWN:
        return None
    masses, errors = np.transpose(known)
    best = errors.argmin()
    if (np.abs(masses - masses[best]) > _SAME_MASS + 2 * errors).any():
        return None
    return Estimate(float(outer.log_mass + masses[best]), float(outer.error + errors[best]))


def _units(model: BoundModel, points: Floats) -> Integers:
    """The coordinates of the vectors on which `log_prior` does not depend."""
    log_prior, first = model.call("log_prior"), points[-1]
    support, moved = model.support.on_scale(unconstrained=True), np.tile(first, (len(points), 1))
    for variable in model.variables:
        columns = list(variable.columns)
        if len(columns) > 1:
            other = first.copy()
            other[columns] = points[0, columns]
            if log_prior is None or np.array_equal(log_prior(other), log_prior(first)):
                moved[:, columns] = points[:, columns]
    with np.errstate(all="ignore"):
        return np.flatnonzero(np.ptp(support.to_state(moved), axis=0) > 0)
