"""A group of Markov chains: their random numbers, their burn-in and their blocks of draws."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhlab.arrays import Floats, Integers
from mhlab.compiler.native import callee
from mhlab.errors import InputError
from mhlab.model.evaluation import Spent, cost_of, positions_at
from mhlab.model.surface import Surface
from mhlab.proposals.base import Adaptive, Draw, Fixed, Offer, Start, Tuned, WarmUpTrace
from mhlab.proposals.distributions.in_bulk import fill_with_exponentials
from mhlab.sampler import loop
from mhlab.sampler.audit import Witness
from mhlab.sampler.loop import Recording
from mhlab.sampler.report import ChainReport
from mhlab.sampler.setup import Setup

_BLOCK_LENGTHS = (2_000, 400, 80, 16, 1)  # Each divides the usual lengths of a run.
_SCALAR_BLOCK = 10_000  # With one parameter a step is so cheap that a block must be long.
_NUMBERS_PER_BLOCK = 25_000  # Per chain, so that they stay in the processor's cache.
_PLAIN_STRIDE = 200  # Steps between two updates of the progress bar, for a model in Python.
_NO_TRACE = WarmUpTrace(*np.empty((2, 0, 0)), *np.empty((2, 0)))

Watcher = Callable[[Floats], None]


class StoppedError(Exception):
    """The run was interrupted, or another chain failed."""


def generator(seed: int, variant: str = "", start: str = "", index: int = 0) -> np.random.Generator:
    """A chain's random numbers depend on the seed and on its identity, and on nothing else."""
    identity = hashlib.blake2b(repr((seed, variant, start, index)).encode(), digest_size=16)
    words = np.frombuffer(identity.digest()[::-1], "<u4")  # NumPy is slow to split a long integer.
    return np.random.Generator(np.random.SFC64(words.astype(np.uint32)))


def empty_recording(
    setup: Setup, chains: int, draws: int, allocate: Callable[[tuple[int, ...]], Floats] = np.empty
) -> Recording:
    """Only a proposal that tunes itself can arrive at the Hamiltonian move."""
    trajectories = draws * isinstance(setup.kernel, Adaptive)
    return Recording(
        allocate((chains, draws, setup.target.support.dimension)),
        allocate((chains, draws)),
        *allocate((2, chains, trajectories)),
    )


@dataclass
class Control:
    """One number each, shared by a run's chains. The loop polls `stop`; a progress bar, `steps`."""

    stop: Floats
    steps: Floats


@dataclass
class Bookmark:
    """All that a group of chains needs to go on. It can cross from one process to another."""

    current: Draw
    spent: Spent
    left_start: NDArray[np.bool_]
    first_log_densities: Floats
    # Totals since burn-in.
    accepted: Integers
    divergences: Floats
    boundary_hits: Floats
    log_densities: Floats
    steps: int = 0
    tuned: Tuned | None = None
    streams: Sequence[Any] = ()  # Each generator's state before it drew the present block of noise,
    used: int = 0  # and how much of that block is used up.


class Chains:
    """The chains move in step for speed alone. They share nothing."""

    def __init__(
        self,
        setup: Setup,
        starts: Sequence[Start],
        generators: Sequence[np.random.Generator],
        control: Control,
        bookmark: Bookmark | None = None,
        first_place: int = 0,
    ) -> None:
        self._target, self._starts, self._generators = setup.target, starts, generators
        self._setup, self._control, self._first_place = setup, control, first_place
        self._evaluator = setup.target.evaluator(len(starts))
        self._mark = mark = self._begin() if bookmark is None else deepcopy(bookmark)
        self._evaluator = self._evaluator._replace(spent=mark.spent)
        self.witness = Witness(mark.current.at.point, self._evaluator.zeros)
        kernel = setup.kernel if mark.tuned is None else mark.tuned.kernel
        if isinstance(kernel, Fixed):
            self._use(kernel)
            if mark.streams:
                for rng, state in zip(generators, mark.streams, strict=True):
                    rng.bit_generator.state = state
                self._draw_noise(self._block_length, used=mark.used)

    def _begin(self) -> Bookmark:
        starts, evaluator, prepared = self._starts, self._evaluator, self._setup.prepared
        at, count = positions_at(evaluator, np.array([s.state for s in starts])), len(starts)
        at.point[:] = [start.point for start in starts]  # To the last digit.
        if prepared:  # Its cost is shared, and the audit must see where it found no density.
            for total, amount in zip(evaluator.spent, prepared.spent, strict=True):
                total += self._setup.preparation.share * amount
            evaluator.zeros[:] = prepared.zeros
        return Bookmark(
            Draw(at, np.array([start.log_proposal for start in starts]), np.empty((count, 0))),
            evaluator.spent,
            left_start=np.ones(count, dtype=bool),
            first_log_densities=at.log_density.copy(),
            accepted=np.zeros(count, dtype=np.int64),
            divergences=np.zeros(count),
            boundary_hits=np.zeros(count),
            log_densities=np.zeros(count),
        )

    def _use(self, kernel: Fixed) -> None:
        """Lay out the memory that the loop needs for this kernel's move."""
        mark, before = self._mark, self._mark.current
        count, free = before.at.state.shape
        if kernel.needs_gradient and not self._evaluator.gradient.address:
            self._evaluator = self._evaluator._replace(gradient=callee(self._target.gradient))
        gradients = np.full((2 * count, (free + 1) * kernel.needs_gradient), np.nan)
        both = Draw(self._evaluator.positions(copies=2), np.full(2 * count, np.nan), gradients)
        mark.current, candidate = both.rows(slice(count)), both.rows(slice(count, None))
        for new, old in zip(mark.current.at, before.at, strict=True):
            new[:] = old
        mark.current.log_proposal[:] = before.log_proposal
        if before.gradient.size and kernel.needs_gradient:
            mark.current.gradient[:] = before.gradient
        offer = Offer(
            candidate, np.zeros(count), mark.divergences, mark.boundary_hits, np.full(count, np.nan)
        )
        self._kernel, self._move = kernel, kernel.move(count, self._target)
        self._group = loop.Group(mark.current, offer, both, mark.accepted, self._control.stop)
        # The length depends on the proposal alone, so a longer run extends a shorter one.
        numbers = kernel.noise_width * kernel.updates_per_step
        lengths = (_SCALAR_BLOCK, *_BLOCK_LENGTHS)[free > 1 :]
        self._block_length = next(n for n in lengths if n * numbers <= _NUMBERS_PER_BLOCK or n == 1)
        self._random = loop.Randomness(np.empty((count, 0, 0, 0)), np.empty((count, 0, 0)), 0, 0)

    def _draw_noise(self, steps: int, used: int = 0) -> None:
        kernel, (noise, thresholds, _, _) = self._kernel, self._random
        count, updates, width = len(noise), kernel.updates_per_step, kernel.noise_width
        if noise.shape[1] != steps:
            noise = np.empty((count, steps, updates, width))
            thresholds = np.empty(noise.shape[:-1])
        kernel.fill_noise(self._generators, noise.reshape(count, steps * updates, width))
        fill_with_exponentials(self._generators, thresholds)
        self._random = loop.Randomness(noise, thresholds, used, used)

    def burn_in(self, steps: int, watch: Watcher = lambda block: None) -> None:
        """`watch` sees the draws in blocks. A proposal that adapts is tuned, and then frozen."""
        mark, kernel = self._mark, self._setup.kernel
        if isinstance(kernel, Adaptive):
            mark.tuned = kernel.tune(_WarmUpChain(self, steps, watch))
            mark.current.log_proposal[:], mark.streams = np.nan, []
            self._use(mark.tuned.kernel)
        for block in self.blocks(steps - mark.steps):
            watch(block)
        mark.left_start = (mark.accepted > 0) | (steps == 0)
        mark.first_log_densities = mark.current.at.log_density.copy()
        mark.accepted[:] = mark.divergences[:] = mark.boundary_hits[:] = mark.log_densities[:] = 0
        mark.steps = 0

    def blocks(self, steps: int, thin: int = 1) -> Iterator[Floats]:
        """The next draws, as (chain, step, parameter), in memory that `steps` does not grow."""
        return (block.draws for block in self._thinned(steps, thin))

    def fill(self, room: Recording, steps: int, thin: int = 1) -> None:
        """Take so many steps, keeping each whose number since burn-in is a multiple of `thin`."""
        if thin == 1 and steps and all(array.flags.c_contiguous for array in room):
            self._advance(room)  # With no copying.
            return
        done = 0
        for block in self._thinned(steps, thin):
            columns = slice(done, done + block.draws.shape[1])
            done = columns.stop
            for array, values in zip(room, block, strict=True):
                array[:, columns] = values

    def _thinned(self, steps: int, thin: int) -> Iterator[Recording]:
        for done in range(0, steps, self._block_length):
            kept = slice(-(self._mark.steps + 1) % thin, None, thin)
            block = self._advance(self._room_for(min(self._block_length, steps - done)))
            if block.draws[:, kept].size:
                yield Recording(*(array[:, kept] for array in block))

    def _room_for(self, steps: int) -> Recording:
        return empty_recording(self._setup, len(self._starts), steps)

    def _advance(self, room: Recording, trace: WarmUpTrace = _NO_TRACE) -> Recording:
        points = room.draws
        # A chain that runs alone would gain too little from a second compiling of the loop.
        general = points.shape[2] > 1 or isinstance(self._setup.kernel, Adaptive) or None
        stride = points.shape[1] if self._target.code.compiled else _PLAIN_STRIDE
        done = 0
        while done < points.shape[1]:
            if self._random.last == self._random.noise.shape[1]:
                if points.shape[1] - done <= self._block_length:  # A bookmark may lie in this one.
                    self._mark.streams = [rng.bit_generator.state for rng in self._generators]
                self._draw_noise(self._block_length)
            noise, thresholds, _, first = self._random
            steps = min(points.shape[1] - done, noise.shape[1] - first, stride)
            self._random = loop.Randomness(noise, thresholds, first, first + steps)
            record = loop.Record(room, done, trace)
            outcome = loop.advance(
                self._evaluator, self._move, self._group, self._random, record, general
            )
            if outcome != loop.FINISHED:
                raise StoppedError if outcome == loop.STOPPED else self._fault(outcome)
            done += steps
            self._mark.steps += steps
            self._control.steps[0] += steps * len(points)
        self._mark.log_densities += room.log_density.sum(axis=1)
        self.witness.see(points, room.log_density, self._group.offer.candidate.at.state)
        return room

    def bookmark(self) -> Bookmark:
        return replace(self._mark, used=self._random.last)

    def reports(self) -> list[ChainReport]:
        mark, evaluations = self._mark, self._mark.spent.evaluations().tolist()
        steps = max(mark.steps, 1)
        updates = steps * self._kernel.updates_per_step
        tuned = mark.tuned or Tuned(self._kernel, "")
        return [
            ChainReport(
                acceptance_rate=int(mark.accepted[chain]) / updates,
                evaluations=round(evaluations[chain]),
                cost=round(cost_of(mark.spent, chain)),
                divergences=int(mark.divergences[chain]),
                boundary_hits=int(mark.boundary_hits[chain]),
                left_start=bool(mark.left_start[chain]),
                choice=tuned.choice,
                reason=tuned.reason,
                modes=tuned.modes,
                log_density=round(float(mark.log_densities[chain]) / steps, 2),
                first_log_density=round(float(mark.first_log_densities[chain]), 2),
            )
            for chain in range(len(self._starts))
        ]

    def _fault(self, chain: int) -> BaseException:
        candidate = self._group.offer.candidate.at.state[chain]
        if not np.isnan(candidate).any() and (fault := self._target.fault(candidate)):
            return fault
        raised = next(iter(self._kernel.code.plain.errors), None) if self._kernel.code else None
        if raised is not None and not isinstance(raised, Exception):
            return raised
        cause = f"{type(raised).__name__}: {raised}" if raised else "the proposal gave NaN or +inf."
        where = self._target.support.describe(self._mark.current.at.point[chain])
        error = InputError(f"The step from {where} failed: {cause}")
        error.__cause__ = raised
        return error


class _WarmUpChain:
    """See `proposals.base.WarmUpChain`."""

    def __init__(self, chains: Chains, steps: int, watch: Watcher) -> None:
        (self.start,), (self.rng,) = chains._starts, chains._generators
        self.place = chains._first_place
        self.surface = Surface(chains._target, chains._evaluator, chains._control.stop)
        self._chains, self._watch, self.steps_left = chains, watch, steps

    @property
    def state(self) -> Floats:
        return self._chains._mark.current.at.state[0].copy()

    def go_to(self, state: Floats) -> None:
        mark = self._chains._mark
        at = positions_at(self._chains._evaluator, state[None])
        if np.isfinite(at.log_target[0]):
            mark.current = Draw(at, np.full(1, np.nan), np.empty((1, 0)))

    def run(self, kernel: Fixed, steps: int) -> WarmUpTrace:
        chains, free = self._chains, self.start.state.size
        chains._mark.current.log_proposal[:] = np.nan
        chains._use(kernel)
        chains._draw_noise(steps)
        states = np.empty((steps, free))
        gradients = np.empty((steps, free * kernel.needs_gradient))
        trace = WarmUpTrace(states, gradients, *np.empty((2, steps)))
        self._watch(chains._advance(chains._room_for(steps), trace).draws)
        self.steps_left -= steps
        return trace
