"""One Markov chain: its random numbers, its burn-in and its blocks of draws."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.proposals.base import Kernel, Start
from mhlab.sampler import loop
from mhlab.sampler.target import Target

_NO_TRAIL = np.empty((0, 0))
_BLOCK_LENGTHS = (10_000, 2_000, 400, 80, 16, 1)
_NUMBERS_PER_BLOCK = 50_000  # Small enough to stay in the processor's cache.


class StoppedError(Exception):
    """The run was interrupted, or another chain failed."""


def generator(seed: int, variant: str = "", start: str = "", index: int = 0) -> np.random.Generator:
    """A chain's random numbers depend on the seed and on its identity, and on nothing else."""
    identity = hashlib.blake2b(repr((seed, variant, start, index)).encode(), digest_size=16)
    return np.random.Generator(np.random.SFC64(int.from_bytes(identity.digest())))


@dataclass
class Control:
    """Shared by the chains of a run. The loop polls `stop`, and a progress bar polls `steps`."""

    stop: Any
    steps: int = 0


class Chain:
    def __init__(
        self, target: Target, kernel: Kernel, start: Start, rng: np.random.Generator, control: Control
    ) -> None:
        self._target, self._kernel, self._start = target, kernel, start
        self._rng, self._control = rng, control
        self._workspace = target.workspace()
        self._settings = kernel.move.fast.constants
        self._state, self._point = start.state.copy(), start.point.copy()
        self._candidate = np.empty(max(kernel.move.fast.out_size, self._state.size))
        self._candidate_point = np.empty_like(self._point)
        self._tally = np.array([target.start_value(start), 0.0, 1.0])
        numbers = max(kernel.noise_width, self._point.size) * kernel.updates_per_step
        # The length depends on the proposal alone, so a longer run extends a shorter one.
        fitting = (n for n in _BLOCK_LENGTHS if n * numbers <= _NUMBERS_PER_BLOCK or n == 1)
        self.block_steps = next(fitting)
        self._used = self.block_steps
        self._steps_counted = 0

    @property
    def evaluations(self) -> int:
        return int(self._tally[loop.EVALUATIONS])

    @property
    def acceptance_rate(self) -> float:
        """Over the updates since burn-in."""
        updates = self._steps_counted * self._kernel.updates_per_step
        return float(self._tally[loop.ACCEPTED] / updates)

    def burn_in(self, steps: int, draws: Floats | None = None) -> None:
        """Take the first steps, tuning the proposal if it adapts. It is frozen after them."""
        tuner = self._kernel.tuner(self._target, self._start, self._control.stop)
        if tuner is None:
            for _ in self.blocks(steps) if draws is None else [self.fill(draws)]:
                pass
        else:
            self._tally[loop.EVALUATIONS] += tuner.evaluations
            self._settings = tuner.settings(self._state)
            done = 0
            for length in tuner.windows(steps):
                window = np.empty((length, self._point.size)) if draws is None else draws[done:][:length]
                before, trail = self._state.copy(), np.empty((length, self._state.size + 2))
                noise = self.fill(window, trail)
                tuner.learn(before, noise, trail)
                self._settings = tuner.settings(self._state)
                done += length
        self._tally[loop.ACCEPTED] = self._steps_counted = 0

    def blocks(self, steps: int) -> Iterator[Floats]:
        """The next draws, a block at a time, so that memory does not grow with `steps`."""
        for done in range(0, steps, self.block_steps):
            block = np.empty((min(self.block_steps, steps - done), self._point.size))
            self.fill(block)
            yield block

    def fill(self, draws: Floats, trail: Floats = _NO_TRAIL) -> list[Floats]:
        """Take a step for each row of `draws`. With a trail, returns the noise that was used."""
        kernel, per_step = self._kernel, self._kernel.updates_per_step
        proposal = (kernel.move.fast.address, kernel.move.plain.address, self._settings, per_step)
        chain = (self._state, self._point, self._candidate, self._candidate_point, self._tally)
        used_noise = []
        while len(draws):
            if self._used == self.block_steps:
                self._noise = kernel.draw_noise(self._rng, self.block_steps * per_step)
                self._thresholds = self._rng.standard_exponential(self.block_steps * per_step)
                self._used = 0
            steps = min(len(draws), self.block_steps - self._used)
            rows = slice(self._used * per_step, (self._used + steps) * per_step)
            noise, thresholds = self._noise[rows], self._thresholds[rows]
            done = loop.advance(
                self._workspace, proposal, chain, noise, thresholds, draws[:steps], trail, self._control.stop
            )
            if done < steps:
                raise self._fault()
            if len(trail):
                used_noise.append(noise)
            draws, trail = draws[steps:], trail[steps:]
            self._used += steps
            self._steps_counted += steps
            self._control.steps += steps
        return used_noise

    def _fault(self) -> BaseException:
        if self._control.stop[0]:
            return StoppedError()
        kept = self._target.code.plain.errors[-1:]
        if not np.isnan(self._candidate[: self._point.size]).any():
            if error := self._target.fault(self._candidate_point):
                return error
        here = self._target.support.describe(self._point)
        cause = next(iter(self._kernel.move.plain.errors or kept), None)
        if cause is not None and not isinstance(cause, Exception):
            return cause
        error = InputError(
            f"The step from {here} failed: "
            + (f"{type(cause).__name__}: {cause}" if cause else "the proposal or the density gave NaN.")
        )
        error.__cause__ = cause
        return error
