"""Runs a range of a variant's seeds from every start, keeping summaries and a few draws."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mhlab.analysis.convergence.integers import may_keep_a_value
from mhlab.analysis.convergence.propriety import find_improper
from mhlab.analysis.exact.quadrature import posterior
from mhlab.analysis.moments import Moments
from mhlab.analysis.running.job import Job
from mhlab.analysis.running.length import USUAL_CHAINS, short_run
from mhlab.arrays import Floats
from mhlab.errors import SlowModelWarning
from mhlab.model.binding import BoundModel
from mhlab.model.derived import Derived
from mhlab.proposals.base import Adaptive
from mhlab.sampler.chain import Chains, generator
from mhlab.sampler.driving import Allocate, Identity, drive, prepare
from mhlab.sampler.setup import Preparation, Setup
from mhlab.study.building import bind, make_proposal, set_up_variant
from mhlab.study.outcome import Outcome
from mhlab.study.spec import KEPT_SEEDS, Variant

_AUDITED_DRAWS = 500  # Per kept chain. The extremes among them are compared with Python.


class _Recorder:
    def __init__(
        self,
        variant: Variant,
        names: Sequence[str],
        derived: Derived,
        seeds: range,
        allocate: Allocate,
    ) -> None:
        self._variant, self._derived, self._seeds = variant, derived, seeds
        self.outcome = Outcome.empty(variant, names, derived.names, seeds, allocate)

    def record(self, indices: range, chains: Chains) -> None:
        outcome, seeds = self.outcome, self._seeds
        starts, rows = np.divmod(indices, len(seeds))
        kept = np.flatnonzero(seeds.start + rows < KEPT_SEEDS)
        first = np.flatnonzero(seeds.start + rows == 0)
        done = 0

        def keep_burn_in(block: Floats) -> None:
            nonlocal done
            outcome.first_burn_in[starts[first], done : done + block.shape[1]] = block[first]
            done += block.shape[1]

        chains.burn_in(self._variant.burn_in, keep_burn_in if first.size else lambda block: None)
        moments, done = Moments(), 0
        blocks = chains.blocks(self._variant.steps - self._variant.burn_in, self._variant.thin)
        rngs = self._generators(starts, rows) if self._derived.is_random else []
        for points in blocks:
            block = self._derived.append_to(points, rngs)
            moments.add(block)
            outcome.kept[starts[kept], rows[kept], done : done + block.shape[1]] = block[kept]
            done += block.shape[1]
        outcome.mean[starts, rows], outcome.sd[starts, rows] = moments.mean, moments.sd
        outcome.last[starts, rows] = block[:, -1]

    def _generators(self, starts: Any, rows: Any) -> list[np.random.Generator]:
        """For derived quantities, apart from the chains' own."""
        variant, names = self._variant, list(self._variant.starts)
        return [
            generator(variant.base_seed, f"{variant.name}/derived", names[start], self._seeds[row])
            for start, row in zip(starts, rows, strict=True)
        ]


def _visited(outcome: Outcome) -> Floats:
    """Some of the points that the chains reached."""
    kept = outcome.kept[:, :, :: 1 + outcome.kept.shape[2] // _AUDITED_DRAWS]
    rows = [draws.reshape(-1, len(outcome.quantities)) for draws in (kept, outcome.last)]
    return np.vstack(rows)[:, : len(outcome.parameters)]


def _shortened(
    variant: Variant, model: BoundModel, setup: Setup, derived: Derived, threads: int
) -> Variant:
    """If its steps are costly, with the length at which a pilot run has the answer.

    The study's own chains cannot tell, since a job sees only its range of the seeds.
    """
    pilot = Job(
        model,
        make_proposal(variant.proposal),
        np.array([start.point for start in setup.starts]),
        variant.steps,
        variant.burn_in,
        variant.thin,
        max(USUAL_CHAINS, len(setup.starts)),
        variant.base_seed,
        threads,
        progress=False,
    )
    short = short_run(pilot, setup, derived)
    if short is None or short.why_it_stopped:
        return variant
    return replace(variant, steps=short.job.steps, burn_in=short.job.burn_in)


def simulate(
    variant: Variant, columns: Mapping[str, Any] | None, seeds: range, threads: int
) -> Outcome:
    """Every range of seeds repeats the same search for modes, and so finds the same length.

    Each seed is booked the whole cost of the search, so that it does not depend on their number.
    """
    identities = [
        Identity(start, variant.base_seed, seed, variant.name, start_name)
        for start, start_name in enumerate(variant.starts)
        for seed in seeds
    ]
    with warnings.catch_warnings(record=True, action="always", category=SlowModelWarning) as caught:
        model = bind(variant, columns)
        share = 1 / len(variant.starts)
        preparation = Preparation(variant.base_seed, variant.name, variant.burn_in, share)
        setup = replace(set_up_variant(variant, model), preparation=preparation)
        derived = model.derived(setup.starts[0].point)
        derived.audit(setup.target.check_points)  # Compiled once, before any worker starts.
        if variant.may_stop_early and isinstance(setup.kernel, Adaptive):
            setup = prepare(setup)
            variant = _shortened(variant, model, setup, derived, threads)
        recorder = partial(_Recorder, variant, model.names, derived, seeds)
        finished = drive(setup, identities, variant.steps, recorder, threads)
        while not derived.audit(_visited(finished.recorder.outcome)):
            finished = drive(finished.setup, identities, variant.steps, recorder, threads)
    outcome, target = finished.recorder.outcome, finished.setup.target
    outcome.notes = [str(n.message) for n in caught or () if n.category is SlowModelWarning]
    outcome.take(finished.reports, seeds)
    if seeds.start == 0:
        # From seed 0 alone, so that the split into jobs cannot change the answer.
        draws = outcome.kept[:, 0, :, : len(model.names)]
        outcome.integers = may_keep_a_value(target, draws)
        outcome.improper = find_improper(target, draws)
        if len(model.names) == 1 and not target.support.integers.any():
            outcome.posterior = posterior(target, np.array([s.point for s in setup.starts]))
    return outcome
