"""What the loop needs from a proposal."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.routine import built_in
from mhlab.compiler.selection import Compiled
from mhlab.errors import InputError
from mhlab.sampler.support import Support

if TYPE_CHECKING:
    from mhlab.sampler.target import Target


@dataclass(frozen=True, eq=False)
class Start:
    point: Floats  # The parameters.
    state: Floats  # The same on the chain's scale, then whatever the proposal remembers.


class Tuner(Protocol):
    """Adapts one chain's proposal during burn-in."""

    evaluations: int

    def windows(self, burn_in: int) -> Iterator[int]: ...

    def settings(self, state: Floats) -> Floats: ...

    def learn(self, state: Floats, noise: list[Floats], trail: Floats) -> None: ...


class Kernel(ABC):
    """A proposal fitted to a support, shared by all chains.

    Randomness is drawn in bulk by `draw_noise`. The move turns the state and one row of noise
    into a candidate, and returns log q(state | candidate) - log q(candidate | state).
    """

    updates_per_step = 1

    def __init__(
        self, support: Support, noise_width: int, move: Callable[..., float], settings: Any = ()
    ) -> None:
        self.support, self.noise_width = support, noise_width
        self._move, self._settings = move, [support.dimension, *settings]

    @cached_property
    def move(self) -> Compiled:
        routine = built_in(self._move, self._settings, self.support.dimension)
        return Compiled(routine, routine)

    @abstractmethod
    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        """A C-contiguous array of shape (updates, noise_width)."""

    def start(self, point: Floats) -> Start:
        return Start(point, self.support.to_state(point))

    def tuner(self, target: "Target", start: Start, stop: Any) -> Tuner | None:
        return None

    def cell_probabilities(self, states: Floats, edges: Floats) -> Floats:
        """For one parameter: the chance, from each state, of a candidate between each two edges."""
        raise InputError("Exact analysis needs a fixed proposal with a known density.")


class Method(ABC):
    """What the user passes as `proposal`."""

    always_unconstrained = False

    @abstractmethod
    def kernel(self, support: Support) -> Kernel:
        """Raises InputError if the proposal cannot sample this support."""
