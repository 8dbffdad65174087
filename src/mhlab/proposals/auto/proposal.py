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
from mhlab.proposals.auto.adaptation import Adaptation
from mhlab.proposals.auto.fitted import Fit
from mhlab.proposals.auto.jumping import JumpingKernel
from mhlab.proposals.auto.laplace import Hill, axis_fit, axis_scales, first_hill, settled
from mhlab.proposals.auto.mode import Mode
from mhlab.proposals.auto.search import find_hills
from mhlab.proposals.auto.smoothness import has_steps
from mhlab.proposals.base import Adaptive, Kernel, Method, Pilot, Start, Tuned
from mhlab.proposals.componentwise import tune_sweeps
from mhlab.proposals.hamiltonian.metric import Metric
from mhlab.proposals.hamiltonian.proposal import WalledInError, tune_paths

_FEW = 12  # Parameters, up to which differences are cheaper than compiling a gradient.
# The most parameters for a fit, whose curvature costs d gradients, or d ** 2 / 2 densities.
_MAX_FITTED = {True: 400, False: 200}
# The acceptance under which the fitted move gives way: to paths, and to sweeps.
_FOR_PATHS, _FOR_SWEEPS = 0.5, 0.1
# A misfit at which the fit may miss a tail that paths would follow. With very few parameters,
# more components mend much, at a tenth of the paths' cost.
_POOR_FIT, _VERY_FEW = {False: 0.6, True: 2.0}, 4
_LEAST_TUNING = 50  # Steps, for a local move.
_TRIAL_SHARE = 0.35  # Of the burn-in, for trying the fitted move.
_FAR_OUT = 10.0  # Two draws of a normal posterior differ by about sqrt(d) in log density.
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
        # Among many parameters, a top that is not smooth is the spike of a centred hierarchy.
        hills = [hill for hill in hills if hill.smooth or d <= _FEW]
        fits = [home.fit if hill is home.hill else settled(chain.surface, hill) for hill in hills]
        if not fits or (d > _FEW and len(fits) == 1 and not _misfit(chain, fits[0]) < _HOPELESS):
            return _local_move(chain, None, "the posterior is far from normal")

        if hills[0].smooth and chain.steps_left:
            _skip_the_way_in(chain, fits[0])
        fitting = Adaptation(self.support, fits, np.array([hill.log_mass for hill in hills]))
        fitting.learn(chain, int(_TRIAL_SHARE * chain.steps_left))
        if _gives_way(chain, fitting):
            why = f"a normal fit was poor, and {fitting.acceptance:.0%} of its draws were accepted"
            return _local_move(chain, fitting, why)

        fitting.finish(chain, chain.steps_left)
        why, modes = f"{fitting.acceptance:.0%} of its draws were accepted", _modes(chain, fitting)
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


def _skip_the_way_in(chain: Pilot, fit: Fit) -> None:
    """From far out in a heavy tail no fitted candidate is accepted, and the way in is long."""
    d = fit.centre.size
    draw = fit.centre + fit.factor @ chain.rng.standard_normal(d)
    there, here = chain.surface(np.array([draw, chain.state]))
    if there - here > _FAR_OUT * np.sqrt(d):
        chain.go_to(draw)


def _gives_way(chain: Pilot, fitting: Adaptation) -> bool:
    d = chain.start.state.size
    poor = fitting.misfit > _POOR_FIT[d <= _VERY_FEW] or fitting.acceptance < _FOR_PATHS
    if not poor or chain.steps_left < _LEAST_TUNING:
        return False
    if chain.surface.target.support.rounded.any() or (d > 1 and chain.surface.use_gradient()):
        return True
    return fitting.acceptance < _FOR_SWEEPS and d > _FEW / 2


def _local_move(chain: Pilot, fitting: Adaptation | None, why: str) -> Tuned:
    hills = fitting.hills() if fitting else []
    if len(hills) > 1:
        chain.go_to(hills[0].fit.centre)
    if not chain.surface.use_gradient():
        return _sweeps(chain, fitting, f"{why}; the model has no gradient")
    if chain.state.size <= _MAX_FITTED[True] and has_steps(
        chain.surface,
        chain.state,
        hills[0].fit if hills else axis_fit(chain.surface, chain.state),
        chain.rng,
    ):
        return _sweeps(chain, fitting, f"{why}; the density has steps in it", ragged=True)
    metric = Metric.of_factor(hills[0].fit.factor) if hills else None
    try:
        paths = tune_paths(chain, metric, may_give_up=True)
    except WalledInError:
        return _sweeps(chain, fitting, f"{why}; paths kept meeting zero density")
    if effects := paths.pooling.effects.size:
        why += f"; the paths straighten a hierarchy of {effects:,} effects"
    if fitting and len(hills) > 1:
        kernel = JumpingKernel(paths, fitting.frozen(with_steps=False))
        return Tuned(kernel, "hamiltonian", why, _modes(chain, fitting))
    return Tuned(paths, "hamiltonian", why)


def _sweeps(chain: Pilot, fitting: Adaptation | None, why: str, ragged: bool = False) -> Tuned:
    if fitting and fitting.acceptance >= _FOR_SWEEPS:
        fitting.finish(chain, int(0.75 * chain.steps_left))  # Sweeps are soon tuned.
    leaps = chain.surface.target.support.rounded | ragged
    sweeps = tune_sweeps(chain, axis_scales(chain.surface, chain.state), leaps)
    if not fitting:
        return Tuned(sweeps, "componentwise", why)
    # Beside a sweep, one more candidate costs little, and it can cross a correlation.
    kernel = JumpingKernel(sweeps, fitting.frozen(with_steps=False))
    return Tuned(kernel, "componentwise", why, _modes(chain, fitting))


def _modes(chain: Pilot, fitting: Adaptation) -> tuple[Mode, ...]:
    """None if there is but one."""
    hills, modes = [hill for hill in fitting.hills() if hill.weight > _WORTH_NAMING], []
    for (centre, factor), weight in hills if len(hills) > 1 else ():
        points = chain.surface.target.support.to_points(np.vstack([centre, centre + factor.T]))
        sd = np.linalg.norm(points[1:] - points[0], axis=0)
        modes.append(Mode(tuple(points[0].tolist()), tuple(sd.tolist()), weight))
    return tuple(modes)
