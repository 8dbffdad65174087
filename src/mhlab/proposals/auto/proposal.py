"""The self-tuning proposal. It decides by counts alone, and never by the clock.

Once for the run, it searches for the modes and approximates the posterior by a mixture. Then each
chain tries the moves that could serve, and keeps the one that travels furthest for its cost.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mhlab.arrays import Floats
from mhlab.model.evaluation import GRADIENT_COST
from mhlab.model.support import Support
from mhlab.model.surface import Surface
from mhlab.proposals.auto.approximation import Approximation
from mhlab.proposals.auto.importance import FEW, approximate
from mhlab.proposals.auto.jumping import JumpingKernel
from mhlab.proposals.auto.laplace import axis_scales
from mhlab.proposals.auto.search import Search
from mhlab.proposals.auto.trial import Contest
from mhlab.proposals.base import Adaptive, Kernel, Method, Start, Tuned, WarmUpChain
from mhlab.proposals.componentwise import SweepWarmUp
from mhlab.proposals.hamiltonian.warm_up import HamiltonianWarmUp

# The most parameters for a search, with a gradient and without. A Hessian costs d of the one, or
# d ** 2 / 2 densities.
_MAX_SEARCHED = {True: 400, False: 200}
_USUAL_BUDGET = 4_000  # For the search, and again for importance sampling: a tenth of a usual run.
# Shares of the burn-in in which a move is tuned before its trial. A mass matrix takes longer to
# learn than a step for each coordinate.
_FOR_HAMILTONIAN, _FOR_SWEEPS = 0.4, 0.1
# What an effective draw costs at best, on a standard normal: three leapfrog steps, or four sweeps.
_LEAST_FOR_HAMILTONIAN, _LEAST_SWEEPS = 3 * GRADIENT_COST + 1, 4


@dataclass(frozen=True)
class Auto(Method):
    """Needs no tuning. Each chain chooses and tunes a move during its burn-in, then freezes it.

    It always works on the unconstrained scale, so a start must be strictly inside the bounds.
    """

    always_unconstrained = True

    def kernel(self, support: Support) -> Kernel:
        return _AutoKernel(support)


def _budget(burn_in: int) -> int:
    """It grows with the burn-in, but is the same for the two that a run may choose for itself."""
    return max(4 * burn_in, min(16 * burn_in, _USUAL_BUDGET))


@dataclass(eq=False)
class _AutoKernel(Adaptive):
    support: Support
    fit: Approximation | None = None
    strays: Sequence[Floats] = ()  # Starts that may lie in a mode that the fit leaves out.
    objection: str = "no search was made"  # To the fitted move. Empty if there is none.
    follows_gradient: bool = True  # If it comes to a local move.

    @property
    def evaluations_per_step(self) -> int:
        if not self.objection:
            return 1
        if self.follows_gradient:
            return super().evaluations_per_step
        return self.support.free_dimension

    def prepare(
        self, surface: Surface, starts: Sequence[Start], rng: np.random.Generator, burn_in: int
    ) -> Adaptive:
        d, budget = self.support.free_dimension, _budget(burn_in)
        # With few parameters, differences cost less than compiling a gradient.
        if d > _MAX_SEARCHED[d > FEW and surface.use_gradient()]:
            objection = f"{d:,} parameters are too many to fit"
            return _AutoKernel(self.support, None, (), objection, surface.has_gradient)
        search = Search(surface, rng)
        modes = search.modes([start.state for start in dict.fromkeys(starts)], budget)
        fit = approximate(surface, modes, search.coverage(), rng, budget) if modes else None
        strays = search.unexplained([normal.centre for normal in fit.normals]) if fit else []
        objection = _objection_to(fit, surface, bool(strays))
        follows_gradient = not objection or surface.use_gradient()
        return _AutoKernel(self.support, fit, strays, objection, follows_gradient)

    def tune(self, chain: WarmUpChain) -> Tuned:
        fit, surface, contest = self.fit, chain.surface, Contest(chain)
        strayed = any(state is chain.start.state for state in self.strays)
        if fit and chain.steps_left and not strayed:
            chain.go_to(fit.modes[0].normal.centre)  # A local move is tuned to the heaviest mode.

        if fit and not self.objection:
            contest.enter("fitted", lambda steps: fit.kernel(with_steps=True), 0.0)
        if contest.could_be_won_at(_LEAST_FOR_HAMILTONIAN) and surface.use_gradient():
            warm_up = HamiltonianWarmUp(chain, fit.covariance_factor if fit else None)
            contest.enter("hamiltonian", warm_up.run, _FOR_HAMILTONIAN)
        if contest.could_be_won_at(_LEAST_SWEEPS * self.support.free_dimension):
            # Where a gradient does not help, the density has steps to leap over. But a leap on an
            # endless log scale would land where formulas are mere rounding.
            may_leap = self.support.two_sided | ~self.support.logarithmic
            leaps = self.support.rounded | (may_leap & surface.has_gradient)
            sweeps = SweepWarmUp(chain, axis_scales(surface, chain.state), leaps)
            contest.enter("componentwise", sweeps.run, _FOR_SWEEPS)
        choice, kernel, outcome = contest.finish()

        modes = fit.modes_to_report() if fit else ()
        reasons = [self.objection, "" if self.follows_gradient else "there is no gradient", outcome]
        if choice == "fitted":
            choice = "mixture" if modes else choice
        elif fit and (len(fit.modes) > 1 or choice == "componentwise"):
            # Beside a sweep one more candidate costs little, and it can cross a correlation.
            kernel = JumpingKernel(kernel, fit.kernel(with_steps=False))
        return Tuned(kernel, choice, "; ".join(filter(None, reasons)), modes)


def _objection_to(fit: Approximation | None, surface: Surface, has_strays: bool) -> str:
    """No trial can show what the fitted move never proposes, so it must first qualify."""
    if fit is None:
        return "the posterior is far from normal"
    if surface.target.support.integers.any():
        return "a fit may leave out values of an integer"
    if has_strays:
        return "the density has a peak that no normal law fits"
    if fit.is_close or (fit.is_usable and not surface.use_gradient()):
        return ""
    return "a normal fit was poor"
