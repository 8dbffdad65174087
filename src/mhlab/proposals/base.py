"""What the loop needs from a proposal."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.routine import Code, built_in
from mhlab.errors import InputError
from mhlab.model.support import Support

if TYPE_CHECKING:
    from mhlab.model.target import Target


@dataclass(frozen=True, eq=False)
class Start:
    point: Floats  # The parameters.
    state: Floats  # The same on the chain's scale, then whatever the proposal remembers.


class Tuner(Protocol):
    """Adapts one chain's proposal during burn-in."""

    evaluations: int

    def windows(self, burn_in: int) -> Iterator[tuple[int, bool]]: ...

    def settings(self, state: Floats) -> Floats: ...

    def learn(self, state: Floats, noise: Floats, trail: Floats, last: bool) -> None: ...


class Kernel(ABC):
    """A proposal fitted to a support, shared by all chains.

    Randomness is drawn in bulk by `draw_noise`. The move is a routine that turns each state and
    row of noise into a candidate, followed by log q(state | candidate) - log q(candidate | state).
    """

    updates_per_step = 1

    def __init__(
        self, support: Support, noise_width: int, move: Callable[..., None], settings: Any = ()
    ) -> None:
        self.support, self.noise_width = support, noise_width
        self._move, self._settings = move, [support.dimension, *settings]

    @cached_property
    def move(self) -> Code:
        return built_in(self._move, self._settings)

    @abstractmethod
    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        """Shape (updates, noise_width)."""

    def start(self, point: Floats) -> Start:
        return Start(point, self.support.to_state(point))

    def tuners(self, target: "Target", starts: Sequence[Start], stop: Any) -> Sequence[Tuner]:
        """One per chain, if the proposal adapts."""
        return []

    def cell_probabilities(self, states: Floats, edges: Floats) -> Floats:
        """For one parameter: the chance, from each state, of a candidate between each two edges."""
        raise InputError("Exact analysis needs a fixed proposal with a known density.")


class Method(ABC):
    """What the user passes as `proposal`."""

    always_unconstrained = False

    @abstractmethod
    def kernel(self, support: Support) -> Kernel:
        """Raises InputError if the proposal cannot sample this support."""
