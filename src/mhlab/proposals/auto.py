"""The self-tuning proposal. Each chain chooses its move during burn-in, by counts alone.

It fits the hill that it starts on, searches for others, and tries the fitted move. If that is
seldom accepted, it tunes a local move: a Hamiltonian one, or without a gradient, sweeps.
"""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mhlab.model.evaluation import Spent
from mhlab.model.support import Support
from mhlab.proposals.adaptation import Adaptation
from mhlab.proposals.base import Adaptive, Fixed, Kernel, Method, Pilot, Start, Tuned
from mhlab.proposals.componentwise import tune_sweeps
from mhlab.proposals.fitted import Fit
from mhlab.proposals.fitting import Hill, axis_scales, first_hill, settled
from mhlab.proposals.hamiltonian import tune_paths
from mhlab.proposals.jumping import JumpingKernel
from mhlab.proposals.metric import Metric
from mhlab.proposals.mode import Mode
from mhlab.proposals.search import find_hills

_FEW = 12  # Parameters, up to which differences are cheaper than compiling a gradient.
# The most parameters for a fit, whose curvature costs d gradients, or d ** 2 / 2 densities.
_MAX_FITTED = {True: 400, False: 200}
# The acceptance under which the fitted move gives way: to paths, and to sweeps.
_FOR_PATHS, _FOR_SWEEPS = 0.5, 0.1
_POOR_FIT = 0.7  # A misfit at which the fit may miss a tail that paths would follow.
_LEAST_TUNING = 50  # Steps, for a local move.
_TRIAL_SHARE = 0.35  # Of the burn-in, for trying the fitted move.
_TRIAL_DRAWS = 20
_HOPELESS = 3.0  # A misfit that no refining will cure.
_WORTH_NAMING = 1e-3  # A mode's weight.


@dataclass(frozen=True)
class Auto(Method):
    """Needs no tuning. Each chain chooses and tunes a move during its burn-in, then freezes it.

    It always works on the unconstrained scale, so a start must be strictly inside the bounds.
    """

    always_unconstrained = True

    def kernel(self, support: Support) -> Kernel:
        return _AutoKernel(support)


class _Home(NamedTuple):
    hill: Hill
    fit: Fit
    spent: Spent


class _AutoKernel(Adaptive):
    def __init__(self, support: Support) -> None:
        super().__init__(support)
        self._homes: dict[tuple[Start, int], _Home] = {}
        self._lock = threading.Lock()

    def tune(self, chain: Pilot) -> Tuned:
        d = self.support.free_dimension
        gradient = d > _FEW and chain.surface.use_gradient()
        if d > _MAX_FITTED[gradient]:
            return _local_move(chain, None, f"{d:,} parameters are too many to fit")

        home = self._home(chain)
        hills = find_hills(chain.surface, home.hill, chain.rng, chain.steps_left)
        fits = [home.fit if hill is home.hill else settled(chain.surface, hill) for hill in hills]
        if d > _FEW and len(fits) == 1 and not _misfit(chain, fits[0]) < _HOPELESS:
            return _local_move(chain, None, "the posterior is far from normal")

        fitting = Adaptation(self.support, fits, np.array([hill.log_mass for hill in hills]))
        after_trial = int((1 - _TRIAL_SHARE) * chain.steps_left)
        while chain.steps_left > after_trial:
            fitting.learn(chain, chain.steps_left - after_trial)
        if _gives_way(chain, fitting):
            why = f"{fitting.misfit:.2f} only {fitting.acceptance:.0%} of fitted candidates were accepted"
            return _local_move(chain, fitting, why)

        while chain.steps_left:
            fitting.learn(chain, chain.steps_left)
        modes = _modes(self.support, fitting)
        why = f"{fitting.misfit:.2f} {fitting.acceptance:.0%} of fitted candidates were accepted"
        return Tuned(fitting.frozen(), "mixture" if modes else "fitted", why, modes)

    def _home(self, chain: Pilot) -> _Home:
        """It takes no random numbers, so chains from one start share the work. Each pays for it."""
        surface = chain.surface
        key, spent = (chain.start, id(surface.target)), surface.evaluator.spent
        with self._lock:
            if key in self._homes:
                for total, amount in zip(spent, self._homes[key].spent, strict=True):
                    total[:] = amount
            else:
                hill = first_hill(surface, chain.start.state)
                self._homes[key] = _Home(hill, settled(surface, hill), Spent(*np.array(spent)))
        return self._homes[key]


def _misfit(chain: Pilot, fit: Fit) -> float:
    """The sd of log(target / fit), from a few draws that the chain need not visit."""
    units = chain.rng.standard_normal((_TRIAL_DRAWS, fit.centre.size))
    heights = chain.surface(fit.centre + units @ fit.factor.T)
    return float(np.std(heights + 0.5 * np.square(units).sum(axis=1)))


def _gives_way(chain: Pilot, fitting: Adaptation) -> bool:
    d = chain.start.state.size
    if d == 1 or chain.steps_left < _LEAST_TUNING:
        return False
    if (
        fitting.misfit > _POOR_FIT or fitting.acceptance < _FOR_PATHS
    ) and chain.surface.use_gradient():
        return True
    return fitting.acceptance < _FOR_SWEEPS and d > _FEW / 2


def _local_move(chain: Pilot, fitting: Adaptation | None, why: str) -> Tuned:
    support = chain.surface.target.support
    modes = _modes(support, fitting) if fitting else ()
    factor = fitting.fits[fitting.weights.argmax()].factor if fitting else None
    if fitting and len(fitting.fits) > 1:
        chain.go_to(fitting.fits[fitting.weights.argmax()].centre)
    if chain.surface.use_gradient():
        choice = "hamiltonian"
        paths = tune_paths(chain, None if factor is None else Metric.of_factor(factor))
        kernel: Fixed = paths
        if effects := paths.pooling.effects.size:
            why += f"; the paths straighten a hierarchy of {effects:,} effects"
    else:
        choice, why = "componentwise", f"{why}, and the model has no gradient"
        kernel = tune_sweeps(chain, axis_scales(chain.surface, chain.state))
    if fitting and len(fitting.fits) > 1:
        kernel = JumpingKernel(kernel, fitting.frozen(with_steps=False))
    return Tuned(kernel, choice, why, modes)


def _modes(support: Support, fitting: Adaptation) -> tuple[Mode, ...]:
    modes = []
    for (centre, factor), weight in zip(fitting.fits, fitting.weights.tolist(), strict=True):
        if weight > _WORTH_NAMING and len(fitting.fits) > 1:
            point, *around = support.to_points(np.vstack([centre, centre + factor.T]))
            sd = np.linalg.norm(np.array(around) - point, axis=0)
            modes.append(Mode(tuple(point.tolist()), tuple(sd.tolist()), weight))
    return tuple(sorted(modes, key=lambda mode: -mode.weight)) if len(modes) > 1 else ()
