"""The log of a density's integral, by bridge sampling (Meng & Wong 1996; Gronau et al. 2017).

The first half of each chain fits a proposal on the unconstrained scale: a Student t for each mode.
The second half is then weighed against fresh draws from that proposal.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mhlab.analysis.diagnostics import ess_of_mean
from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.model.target import Target
from mhlab.proposals.auto.mode import Mode, nearest_mode

_DRAWS = 4_000  # On each side of the bridge. That is a fifth of a default run's evaluations.
_FITTED_PER_PARAMETER = 100  # Draws, since a covariance's errors add up over its entries.
_LEAST_PER_PARAMETER = 5  # With fewer draws, a mode gets no component of its own.
_FREEDOMS = (1.0, 2.0, 4.0, 8.0, 16.0, 50.0, 1_000.0)
_REFITS, _WORTH_REFITTING = 10, 0.05  # The second is the last gain in log density, per draw.
_LEAST_OVERLAP = 20  # Draws. With fewer, the standard error is itself a guess.
_ITERATIONS, _SETTLED = 200, 1e-6


class Estimate(NamedTuple):
    """The natural logarithm of a marginal likelihood or other integral, and its standard error."""

    log: float
    se: float


class _StudentT(NamedTuple):
    centre: Floats
    factor: Floats  # Cholesky's, of the scale matrix.
    freedom: float

    @classmethod
    def fit(cls, states: Floats) -> "_StudentT":
        """By expectation-maximisation, which starts from the normal fit."""
        weights, before = np.ones(len(states)), -np.inf
        for _ in range(_REFITS):
            centre = weights @ states / weights.sum()
            offsets = (states - centre) * np.sqrt(weights / weights.sum())[:, None]
            factor = np.linalg.cholesky(offsets.T @ offsets)
            fits = [cls(centre, factor, freedom) for freedom in _FREEDOMS]
            squares = fits[0].squared_distances(states)
            likelihoods = [fit.log_density(squares).mean() for fit in fits]
            best = fits[np.argmax(likelihoods)]
            if best is fits[-1] or max(likelihoods) - before < _WORTH_REFITTING:
                break
            weights, before = 1 / (best.freedom + squares), max(likelihoods)
        return best

    def squared_distances(self, states: Floats) -> Floats:
        units = (states - self.centre) @ np.linalg.inv(self.factor).T
        return np.vecdot(units, units)

    def log_density(self, squared_distances: Floats) -> Floats:
        size, freedom = self.centre.size, self.freedom
        constant = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
        constant -= size / 2 * math.log(freedom * math.pi) + np.log(self.factor.diagonal()).sum()
        return constant - (freedom + size) / 2 * np.log1p(squared_distances / freedom)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        normal = rng.standard_normal((count, self.centre.size)) @ self.factor.T
        stretch = np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        return self.centre + stretch * normal


def log_integral(
    target: Target, draws: Floats, modes: Sequence[Mode], rng: np.random.Generator
) -> Estimate:
    """`target` is on the unconstrained scale, and `draws` are (chain, draw, parameter) from it."""
    support = target.support

    def states_of(points: Floats) -> Floats:
        # A whole number stands for the unit interval that rounds to it.
        return support.to_state(points + support.integers * rng.uniform(-0.5, 0.5, points.shape))

    early, late = np.array_split(draws, 2, axis=1)
    fitted = _thinned(early, max(_DRAWS, _FITTED_PER_PARAMETER * support.dimension))
    fitted = fitted.reshape(-1, support.dimension)
    late = _thinned(late, _DRAWS)
    with np.errstate(all="ignore"):
        owners = nearest_mode(modes, fitted) if modes else np.zeros(len(fitted))
        fits, shares = _fit(states_of(fitted), owners)

        def log_ratios(states: Floats) -> Floats:
            parts = [fit.log_density(fit.squared_distances(states)) for fit in fits]
            proposal = np.logaddexp.reduce(np.log(shares)[:, None] + parts)
            ratios = target.probe(states)[0] - proposal
            return np.where(ratios < np.inf, ratios, -np.inf)  # Far out, a failure means zero.

        own = log_ratios(states_of(late.reshape(-1, support.dimension)))
        counts = rng.multinomial(own.size, shares)
        fresh = np.vstack([fit.draw(rng, n) for fit, n in zip(fits, counts, strict=True)])
        return _bridge(own.reshape(late.shape[:2]), log_ratios(fresh))


def _thinned(draws: Floats, count: int) -> Floats:
    return draws[:, :: max(1, draws[..., 0].size // count)]


def _fit(states: Floats, owners: Floats) -> tuple[list[_StudentT], Floats]:
    """The components, and their shares."""
    inside = np.isfinite(states).all(axis=1)  # On the natural scale, a chain may touch a bound.
    groups = [states[inside & (owners == owner)] for owner in np.unique(owners)]
    groups = [group for group in groups if len(group) > _LEAST_PER_PARAMETER * states.shape[1]]
    sizes = np.array([len(group) for group in groups])
    try:
        if groups:
            return [_StudentT.fit(group) for group in groups], sizes / sizes.sum()
    except np.linalg.LinAlgError:
        pass
    raise InputError("there are too few distinct draws for so many parameters. Take more steps.")


def _bridge(own: Floats, fresh: Floats) -> Estimate:
    """From log(target / proposal) at the target's draws, as (chain, draw), and at the proposal's.

    The error is that of Fruehwirth-Schnatter (2004), which allows for autocorrelation.
    """
    estimate = float(np.median(own))
    for _ in range(_ITERATIONS):
        towards, back = 1 / (1 + np.exp(estimate - fresh)), 1 / (1 + np.exp(own - estimate))
        step = np.log(towards.mean() / back.mean())
        estimate += step
        if not abs(step) > _SETTLED:
            break
    size = np.fmin(ess_of_mean(back), back.size)
    if not (abs(step) <= _SETTLED and size * back.mean() > _LEAST_OVERLAP):
        raise InputError(
            "the draws are too few, or too far from normal, for bridge sampling. Take more steps, "
            "or write any hierarchy as mean + scale * z."
        )
    variance = towards.var() / towards.mean() ** 2 / towards.size
    return Estimate(float(estimate), math.sqrt(variance + back.var() / back.mean() ** 2 / size))
