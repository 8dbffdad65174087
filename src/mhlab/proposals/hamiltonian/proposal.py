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
    """Follows the gradient. Each chain tunes its step size, trajectory length and mass matrix.

    It always works on the unconstrained scale. `leapfrogs` fixes the number of steps in a
    trajectory: 1 is the Langevin proposal. A higher `acceptance` gives a shorter step.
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


class _WarmingUp(Adaptive):
    def __init__(self, support: Support, leapfrogs: int, acceptance: float) -> None:
        super().__init__(support)
        self._leapfrogs, self._acceptance = leapfrogs, acceptance

    def tune(self, chain: WarmUpChain) -> Tuned:
        exact = chain.surface.use_gradient()
        reason = "" if exact else "the model has no gradient, so it took differences"
        warm_up = HamiltonianWarmUp(chain, None, self._leapfrogs, self._acceptance)
        kernel = warm_up.run(chain.steps_left)
        if warm_up.straightened:
            reason = f"it straightens a hierarchy of {warm_up.straightened:,} effects"
        return Tuned(kernel, "hamiltonian", reason)
