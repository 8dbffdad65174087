"""Refines the fitted move during burn-in, a window of steps at a time.

Each component is worked on in its own units, where a perfect fit has mean 0 and covariance I.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.model.support import Support
from mhlab.proposals.auto.bactrian import BEST_ACCEPTANCE, BEST_SIZE
from mhlab.proposals.auto.bfgs import coarse
from mhlab.proposals.auto.fitted import Fit, FittedKernel, Mixture
from mhlab.proposals.base import Pilot, Trail, longest_window

_FREEDOM = 7.0  # Tails that cover most of what a normal fit misses. Many dimensions need more.
_TEMPERATURES = np.append(2.0 ** -np.arange(0, 4, 0.5), 4.0 ** -np.arange(2, 10))
# What the frozen move's tails are chosen from: factors on the freedom, and logs of the width.
_FREEDOM_FACTORS = np.array([0.15, 0.3, 0.55, 1, 2, 4])
_WIDENINGS = np.array([-0.15, 0, 0.15, 0.3, 0.5])
_LEAST_CANDIDATES = 100
_MOMENT = 4  # Of the weights, which the tails minimise. A high one heeds the rare, large weights.
_GOOD_FIT, _LOPSIDED = 0.3, 0.45  # Misfits: nearly independent draws; worth more components.
_EXTRA_COMPONENTS = 3
_STEPS_PER_NUMBER = 25  # Times d ** 2: what the extra components need to learn from.
_SAFETY_VOLUME = {False: 2.2, True: 1.5}  # For a poor fit: without extra components, and with them.
_STEPS_WHILE_LEARNING = 0.2
_EVEN_SHARE = 0.1  # Of the candidates, which the components split evenly whatever their mass.
_LEAST_WEIGHT = 1e-5  # A component with less is dropped.


def _log_sum(logs: Floats, axis: int) -> Floats:
    """Several times faster than `logaddexp.reduce`."""
    if logs.shape[axis] == 1:
        return logs.squeeze(axis)
    peaks = np.maximum(logs.max(axis, keepdims=True), -np.finfo(float).max)
    return np.asarray(np.log(np.exp(logs - peaks).sum(axis)) + peaks.squeeze(axis))


def _normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _moments(points: Floats, weights: Floats, prior_share: float) -> tuple[Floats, Floats]:
    """The weighted mean and covariance, with a share of N(0, I) mixed in."""
    mean = (1 - prior_share) * (weights @ points)
    offsets = points - mean
    prior = np.eye(mean.size) + np.outer(mean, mean)
    return mean, (1 - prior_share) * (offsets.T * weights) @ offsets + prior_share * prior


class Weighed(NamedTuple):
    fit: Fit
    weight: float


class _Candidates(NamedTuple):
    states: Floats
    log_targets: Floats
    log_proposals: Floats


class _Component:
    def __init__(self, fit: Fit, log_mass: float, hill: int) -> None:
        self.fit, self.log_mass, self.hill = fit, log_mass, hill
        self.misfit = np.inf  # The sd of log(target / fitted normal).
        self._evidence = 0.0  # The effective number of draws behind the fit.

    def refit_to_candidates(self, points: Floats, log_targets: Floats, freedom: float) -> None:
        """Importance sampling, in which rejected candidates teach as much as accepted ones."""
        d, feasible = points.shape[1], np.isfinite(log_targets)
        norms = np.einsum("ij,ij->i", points, points)
        to_normal = 0.5 * ((freedom + d) * np.log1p(norms / freedom) - norms)
        misfit = log_targets + 0.5 * norms
        reference = _normalised(to_normal)
        self.misfit = np.inf
        if reference[~feasible].sum() < 0.01:
            weights, values = reference[feasible], misfit[feasible]
            self.misfit = np.sqrt(weights @ (values - weights @ values / weights.sum()) ** 2)
        if feasible.sum() < d + 2:
            return
        # Where a few weights would rule, aim part of the way from the fit to the target.
        options = _normalised(to_normal + _TEMPERATURES[:, None] * misfit)
        sizes = 1 / (options**2).sum(axis=1)
        enough = min(0.3 * feasible.mean() / (reference**2).sum(), 10.0 * d + 20)
        chosen = np.argmax(sizes >= min(enough, sizes.max()))

        self._evidence *= 0.6 * _TEMPERATURES[chosen]
        # Fewer draws than the fit has numbers would add more noise than they take away.
        prior = self._evidence + d + d * d / 4
        prior_share = prior / (prior + sizes[chosen])
        self._evidence += sizes[chosen]
        # The same points weighted to N(0, I) show the sampling noise, which is divided out.
        mean, covariance = _moments(points, options[chosen], prior_share)
        noise_mean, noise_covariance = _moments(points, reference, prior_share)
        factor, noise_factor = np.linalg.cholesky(np.array([covariance, noise_covariance]))
        change = factor @ np.linalg.inv(noise_factor)
        self._move(mean - change @ noise_mean, np.tril(change))

    def refit_to_visits(self, visited: Floats, moves: int) -> None:
        """With hardly a feasible candidate, the fit is far too wide: shrink it onto the chain."""
        d, mean = visited.shape[1], visited.mean(axis=0)
        offsets, share = visited - mean, moves / (moves + 2.0 * d)
        covariance = share * offsets.T @ offsets / len(offsets) * 2 + (1 - share) * np.eye(d) / 8
        self._evidence, self.misfit = 0.0, np.inf
        self._move(mean, np.linalg.cholesky(covariance))

    def _move(self, shift: Floats, change: Floats) -> None:
        centre, factor = self.fit
        self.fit = Fit(centre + factor @ shift, factor @ change)


class Adaptation:
    """A chain learns from its own candidates alone."""

    def __init__(self, support: Support, fits: Sequence[Fit], log_masses: Floats) -> None:
        self._support, self._dimension = support, support.free_dimension
        log_masses = coarse(log_masses - log_masses.max())
        self._components = list(map(_Component, fits, log_masses, range(len(fits))))
        self._freedom, self._step_size = max(_FREEDOM, 5 + 0.6 * self._dimension), BEST_SIZE
        self._window = min(60 + 6 * self._dimension, 300) * len(fits)
        self._last_candidates: _Candidates | None = None
        self.acceptance = 1.0  # Of the fitted candidates in the last window.

    @property
    def fits(self) -> list[Fit]:
        return [component.fit for component in self._components]

    @property
    def weights(self) -> Floats:
        return _normalised(np.array([component.log_mass for component in self._components]))

    @property
    def misfit(self) -> float:
        misfits = np.array([component.misfit for component in self._components])
        return float(misfits[self.weights > 0.1 * self.weights.max()].max())

    def hills(self) -> list[Weighed]:
        """Each one's heaviest component and its whole weight, the heaviest first."""
        found: dict[int, Weighed] = {}
        for k in np.argsort(-self.weights):
            component, weight = self._components[k], float(self.weights[k])
            fit, others = found.get(component.hill, (component.fit, 0.0))
            found[component.hill] = Weighed(fit, others + weight)
        return sorted(found.values(), key=lambda hill: -hill.weight)

    def _spread_out(self) -> None:
        """Add a component where the last candidates found the fit most lacking."""
        if (seen := self._last_candidates) is None or not np.isfinite(seen.log_targets).any():
            return
        terms = Mixture.of(self.fits, self.weights, self._freedom).log_terms(seen.states)
        worst = np.argmax(seen.log_targets - _log_sum(terms, axis=1))
        near = self._components[terms[worst].argmax()]
        fit = Fit(seen.states[worst], near.fit.factor)
        self._components.append(_Component(fit, near.log_mass - 1.5, near.hill))

    def learn(self, chain: Pilot, steps: int) -> None:
        """Take so many steps, in windows that grow. A last scrap goes with the window before."""
        while steps:
            length = steps if steps < 1.5 * self._window else self._window
            self._window = min(2 * self._window, longest_window(self._support))
            self._run_window(chain, length)
            steps -= length

    def finish(self, chain: Pilot, steps: int) -> None:
        """The last steps of learning. A skewed or curved hill gets more components."""
        if self.misfit < _LOPSIDED or steps < _STEPS_PER_NUMBER * max(self._dimension, 4) ** 2:
            if self.misfit < _GOOD_FIT:  # Little is left to learn, and a refit takes time.
                self._window = min(steps, longest_window(self._support))
            return self.learn(chain, steps)
        for left in range(_EXTRA_COMPONENTS + 1, 0, -1):
            self._window = min(length := steps // left, longest_window(self._support))
            if left > 1:
                self._spread_out()
            self.learn(chain, length)
            steps -= length
        return self._spread_out()

    def _run_window(self, chain: Pilot, steps: int) -> None:
        shares = 0.5 * self.weights + 0.5 / len(self._components)
        kernel = FittedKernel(
            self._support, self.fits, shares, self._freedom, _STEPS_WHILE_LEARNING, self._step_size
        )
        trail, noise = chain.run(kernel, steps)
        drawn = kernel.read(noise)
        if drawn.stepping.all() or not drawn.stepping.any():
            return
        self.acceptance = float(trail.accepted[~drawn.stepping].mean())
        # The step is relative to the fit, so it is kept within reach of its optimum.
        rate = trail.accepted[drawn.stepping].mean()
        change = min(max((rate + 0.02) / (BEST_ACCEPTANCE + 0.02), 0.25), 2.0) ** 0.5
        self._step_size = min(max(self._step_size * change, 0.2), 3.0)
        self._refit(kernel, trail, drawn.offsets, np.where(drawn.stepping, -1, drawn.components))

    def _refit(self, kernel: FittedKernel, trail: Trail, offsets: Floats, sources: Floats) -> None:
        """`sources` has the component that each candidate came from, and -1 for a step."""
        log_targets = coarse(trail.log_targets - trail.log_targets.max())[:, None]
        terms = kernel.mixture.log_terms(trail.candidates)
        log_proposals, fresh = _log_sum(terms, axis=1)[:, None], sources >= 0
        self._last_candidates = _Candidates(
            trail.candidates[fresh], log_targets[fresh, 0], log_proposals[fresh, 0]
        )
        if len(self._components) > 1:  # Each component answers for its own share of the target.
            log_targets = log_targets + terms - log_proposals
            log_masses = _log_sum((log_targets - log_proposals)[fresh], axis=0)
            for component, log_mass in zip(self._components, log_masses, strict=True):
                component.log_mass = log_mass if log_masses.max() > -np.inf else component.log_mass

        for k, component in enumerate(self._components):
            own = log_targets[sources == k, k]
            if own.size and np.isfinite(own).mean() >= 0.1:
                component.refit_to_candidates(offsets[sources == k], own, self._freedom)
            elif own.size and len(self._components) == 1:
                visited = trail.states[len(sources) // 4 :] - component.fit.centre
                units = visited @ kernel.mixture.inverses[k].T
                component.refit_to_visits(units, int(trail.accepted.sum()))
        weights = zip(self._components, self.weights, strict=True)
        self._components = [component for component, w in weights if w > _LEAST_WEIGHT]

    def frozen(self, with_steps: bool = True) -> FittedKernel:
        # An accepted fitted move is worth about d steps. But where the fit is poor it may miss a
        # tail, and only the steps can lead there and back.
        worth = self.acceptance**2 * self._dimension
        step_share = min(max(0.05 / (worth + 0.05), 0.04 + 0.1 * min(self.misfit, 1.5)), 0.85)
        shares = (1 - _EVEN_SHARE) * self.weights + _EVEN_SHARE / len(self.fits)
        freedom, widening = self._best_tails(shares)
        spread = len(self.fits) > len(self.hills())
        if self.misfit > _GOOD_FIT or spread:
            # The candidates cannot show a tail that none of them reached.
            freedom = min(freedom, self._freedom)
            widening = max(
                widening, _SAFETY_VOLUME[spread] ** (min(self.misfit, 1.0) / self._dimension)
            )
        fits = [Fit(centre, factor * widening) for centre, factor in self.fits]
        step_share *= with_steps
        return FittedKernel(self._support, fits, shares, freedom, step_share, self._step_size)

    def _best_tails(self, shares: Floats) -> tuple[float, float]:
        """The freedom and the widening under which the last candidates' weights are most even."""
        d, seen = self._dimension, self._last_candidates
        if seen is None or np.isfinite(seen.log_targets).sum() < _LEAST_CANDIDATES:
            return self._freedom, 1.0
        mixture = Mixture.of(self.fits, shares, 1.0)
        freedoms, widenings = self._freedom * _FREEDOM_FACTORS, np.exp(_WIDENINGS / np.sqrt(d))
        constants = [math.lgamma((f + d) / 2) - math.lgamma(f / 2) for f in freedoms]
        # As (freedom, widening, component, candidate).
        spreads = np.outer(freedoms, widenings**2)[..., None, None]
        terms = np.log1p(mixture.distances_squared(seen.states).T / spreads)
        terms *= -(freedoms[:, None, None, None] + d) / 2
        terms += mixture.log_heights[:, None] - d / 2 * np.log(spreads)
        log_proposals = _log_sum(terms, axis=2) + np.array(constants)[:, None, None]
        moments = _MOMENT * seen.log_targets - seen.log_proposals - (_MOMENT - 1) * log_proposals
        row, column = np.unravel_index(_log_sum(moments, axis=2).argmin(), moments.shape[:2])
        return float(freedoms[row]), float(widenings[column])
