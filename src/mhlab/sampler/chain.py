"""A group of Markov chains: their random numbers, their burn-in and their blocks of draws."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.proposals.base import Start, Tuner
from mhlab.sampler import loop
from mhlab.sampler.setup import Setup

_NO_TRAIL = np.empty((0, 0, 0))
_BLOCK_LENGTHS = (10_000, 2_000, 400, 80, 16, 1)
_NUMBERS_PER_BLOCK = 25_000  # Small enough to stay in the processor's cache.


class StoppedError(Exception):
    """The run was interrupted, or another chain failed."""


def generator(seed: int, variant: str = "", start: str = "", index: int = 0) -> np.random.Generator:
    """A chain's random numbers depend on the seed and on its identity, and on nothing else."""
    identity = hashlib.blake2b(repr((seed, variant, start, index)).encode(), digest_size=16)
    return np.random.Generator(np.random.SFC64(int.from_bytes(identity.digest())))


@dataclass
class Control:
    """One number each, shared by a run's chains. The loop polls `stop`; a progress bar, `steps`."""

    stop: Floats
    steps: Floats


class Chains:
    """The chains move in step for speed alone. They share nothing."""

    def __init__(
        self,
        setup: Setup,
        starts: Sequence[Start],
        generators: Sequence[np.random.Generator],
        control: Control,
    ) -> None:
        self._target, self._kernel = target, kernel = setup.target, setup.kernel
        self._starts, self._generators, self._control = starts, generators, control
        self._workspace, self._move = target.workspace(len(starts)), kernel.move.for_loop()
        self._states = np.array([start.state for start in starts])
        self._points = np.array([start.point for start in starts])
        self._candidates = np.empty((len(starts), self._states.shape[1] + 1))
        self._accepted = np.zeros(len(starts), dtype=np.int64)
        self._tallies = np.array([(target.start_value(start), 0.0, 1.0) for start in starts])

        # The length depends on the proposal alone, so a longer run extends a shorter one.
        numbers = kernel.noise_width * kernel.updates_per_step
        length = next(n for n in _BLOCK_LENGTHS if n * numbers <= _NUMBERS_PER_BLOCK or n == 1)
        self._noise = np.empty((length, kernel.updates_per_step, len(starts), kernel.noise_width))
        self._thresholds = np.empty((len(starts), length, kernel.updates_per_step))
        self._used = length
        self._steps_counted = 0
        self._stride = length if target.code.compiled else 200  # So that progress shows.

    @property
    def evaluations(self) -> Floats:
        return self._tallies[:, loop.EVALUATIONS]

    @property
    def acceptance_rate(self) -> Floats:
        """Over the updates since burn-in."""
        return self._tallies[:, loop.ACCEPTED] / (
            self._steps_counted * self._kernel.updates_per_step
        )

    def burn_in(self, steps: int) -> Iterator[Floats]:
        """The first draws, in blocks. A proposal that adapts is tuned on them, and then frozen."""
        tuners = self._kernel.tuners(self._target, self._starts, self._control.stop)
        yield from self._tune(tuners, steps) if tuners else self.blocks(steps)
        self.left_start = (self._tallies[:, loop.ACCEPTED] > 0) | (steps == 0)
        self._tallies[:, loop.ACCEPTED] = self._steps_counted = 0

    def blocks(self, steps: int) -> Iterator[Floats]:
        """The next draws, as (chain, step, parameter), in memory that `steps` does not grow."""
        for done in range(0, steps, len(self._noise)):
            block = self._room_for(min(len(self._noise), steps - done))
            self.fill(block)
            yield block

    def fill(self, draws: Floats, trail: Floats = _NO_TRAIL) -> list[Floats]:
        """Take a step for each column of `draws`. With a trail, returns the noise that was used."""
        chains = (self._states, self._points, self._candidates, self._tallies, self._accepted)
        several = self._points.shape[1] > 1 or None
        used_noise, done = [], 0
        while done < draws.shape[1]:
            if self._used == len(self._noise):
                self._draw_block()
            steps = min(draws.shape[1] - done, len(self._noise) - self._used, self._stride)
            noise = self._noise[self._used :][:steps]
            thresholds = np.ascontiguousarray(self._thresholds[:, self._used :][:, :steps])
            outcome = loop.advance(
                self._workspace,
                self._move,
                chains,
                noise,
                thresholds,
                draws,
                done,
                trail,
                self._control.stop,
                several,
            )
            if outcome != loop.FINISHED:
                raise StoppedError if outcome == loop.STOPPED else self._fault(outcome)
            if trail.size:
                used_noise.append(noise[:, 0].copy())
            done += steps
            self._used += steps
            self._steps_counted += steps
            self._control.steps[0] += steps * len(draws)
        return used_noise

    def _room_for(self, steps: int) -> Floats:
        return np.empty((len(self._points), steps, self._points.shape[1]))

    def _draw_block(self) -> None:
        length, updates, _, width = self._noise.shape
        row = np.dtype((np.void, 8 * width))  # Whole rows copy much faster than their numbers.
        rows = self._noise.view(row).reshape(length * updates, -1)
        for chain, rng in enumerate(self._generators):
            noise = self._kernel.draw_noise(rng, length * updates)
            rows[:, chain] = np.ascontiguousarray(noise).view(row).ravel()
            rng.standard_exponential(out=self._thresholds[chain])
        self._used = 0

    def _tune(self, tuners: Sequence[Tuner], steps: int) -> Iterator[Floats]:
        def adopt_settings() -> None:
            settings = [
                tuner.settings(state) for tuner, state in zip(tuners, self._states, strict=True)
            ]
            self._move = self._kernel.move.for_loop(np.concatenate(settings))

        self._tallies[:, loop.EVALUATIONS] += [tuner.evaluations for tuner in tuners]
        adopt_settings()
        for length, last in tuners[0].windows(steps):
            before, block = self._states.copy(), self._room_for(length)
            trail = np.empty((len(tuners), length, before.shape[1] + 2))
            noise = np.concatenate(self.fill(block, trail))
            for chain, tuner in enumerate(tuners):
                tuner.learn(before[chain], noise[:, chain], trail[chain], last)
            adopt_settings()
            yield block

    def _fault(self, chain: int) -> BaseException:
        kept = self._kernel.move.plain.errors + self._target.code.plain.errors
        candidate = self._candidates[chain : chain + 1, : self._points.shape[1]]
        if not np.isnan(candidate).any() and (fault := self._target.fault(candidate[0])):
            return fault
        if kept and not isinstance(kept[0], Exception):
            return kept[0]
        cause = f"{type(kept[0]).__name__}: {kept[0]}" if kept else "the proposal gave NaN or +inf."
        error = InputError(
            f"The step from {self._target.support.describe(self._points[chain])} failed: {cause}"
        )
        error.__cause__ = kept[0] if kept else None
        return error
