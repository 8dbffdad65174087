"""The Hamiltonian proposal. `trajectory` has the move, and `warm_up` tunes it."""

from dataclasses import dataclass
from numbers import Real

from mhlab.arrays import as_count
from mhlab.errors import InputError
from mhlab.model.support import Support
from mhlab.proposals.base import Adaptive, Kernel, Method, Tuned, WarmUpChain
from mhlab.proposals.hamiltonian.warm_up import ACCEPTANCE, HamiltonianWarmUp


@dataclass(frozen=True)
class Hamiltonian(Method):
    """Hamiltonian Monte Carlo, which follows the gradient on the unconstrained scale.

    Each chain tunes its step size, its trajectories' length and its mass matrix during burn-in.

    Attributes:
        leapfrogs: The number of leapfrog steps in every trajectory. 1 gives the Langevin proposal.
            By default the number varies, and is learnt from where trajectories make a U-turn.
        acceptance: The chance of acceptance that the step size is tuned to. A higher one gives a
            smaller step size, and so fewer divergences.
    """

    leapfrogs: int | None = None
    acceptance: float = ACCEPTANCE

    always_unconstrained = True

    def kernel(self, support: Support) -> Kernel:
        if support.integers.any():
            name = support.names[support.integers.argmax()]
            raise InputError(f"{name} is an integer, which has no gradient to follow. Use auto.")
        if not (isinstance(self.acceptance, Real) and 0 < self.acceptance < 1):
            raise InputError(f"acceptance must lie between 0 and 1, not {self.acceptance!r}.")
        leapfrogs = 0 if self.leapfrogs is None else as_count(self.leapfrogs, "leapfrogs", 1)
        return _WarmingUp(support, leapfrogs, float(self.acceptance))


@dataclass(eq=False)
class _WarmingUp(Adaptive):
    support: Support
    leapfrogs: int
    acceptance: float

    def tune(self, chain: WarmUpChain) -> Tuned:
        exact = chain.surface.use_gradient()
        reason = "" if exact else "the model has no gradient, so it took differences"
        warm_up = HamiltonianWarmUp(chain, None, self.leapfrogs, self.acceptance)
        kernel = warm_up.run(chain.steps_left)
        if kernel.recipe.effects:
            reason = f"it straightens a hierarchy of {kernel.recipe.effects:,} effects"
        return Tuned(kernel, "hamiltonian", reason)
