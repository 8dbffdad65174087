"""A model without its likelihood, and draws from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mhlab.analysis.propriety import find_improper
from mhlab.analysis.verdict import IMPROPER, Sampling, Verdict, judge
from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.model.binding import BoundModel
from mhlab.model.replicates import Replicates
from mhlab.proposals.auto.proposal import Auto
from mhlab.sampler.chain import Chains, generator
from mhlab.sampler.driving import Allocate, Identity, drive
from mhlab.sampler.setup import set_up

_CHAINS, _BURN_IN, _DRAWS = 4, 1_000, 4_000  # Half of a default run.


def _flat() -> float:
    return 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Prior(BoundModel):
    whole: BoundModel

    @classmethod
    def of(cls, model: BoundModel, without: Sequence[str] = ("log_likelihood",)) -> "Prior":
        if "log_density" in model.functions:
            raise InputError(
                "A log_density does not say which part of it is the prior. Write a mhlab.Model "
                "with log_prior and log_likelihood."
            )
        kept = {role: f for role, f in model.functions.items() if role not in without}
        functions = {"log_prior": _flat} | kept
        return cls(functions, model.support, model.data, model.declared, whole=model)

    def replicates(self, point: Floats) -> Replicates | None:
        return self.whole.replicates(point)  # It is the likelihood that tells the outcomes.


def refuse_improper(verdict: Verdict) -> None:
    """For a verdict on a prior's chains."""
    if verdict.reason == IMPROPER:
        finding = verdict.finding.replace("posterior", "prior", 1)
        raise InputError(f"{finding[0].upper()}{finding[1:]}. Give each parameter a proper prior.")


class _Recorder:
    def __init__(self, size: int, allocate: Allocate) -> None:
        self.draws = allocate((_CHAINS, _DRAWS, size))

    def record(self, indices: range, chains: Chains) -> None:
        chains.burn_in(_BURN_IN)
        self.draws[indices] = np.concatenate(list(chains.blocks(_DRAWS)), axis=1)


class PriorDraws:
    """They are made on first use, since several checks may need them and often none does."""

    def __init__(self, model: BoundModel, seed: int) -> None:
        self._model, self._seed = model, seed

    def __call__(self) -> Floats:
        """(chain, draw, parameter). Raises InputError if they cannot be trusted."""
        draws, verdict = self._judged
        refuse_improper(verdict)
        if not verdict.converged:
            raise InputError(f"The prior's chains have not converged, because {verdict.finding}.")
        return draws

    @cached_property
    def _judged(self) -> tuple[Floats, Verdict]:
        prior, steps = Prior.of(self._model), _BURN_IN + _DRAWS
        chains = [Identity(i, self._seed, i, "prior") for i in range(_CHAINS)]
        rngs = [generator(self._seed, "prior", "found", i) for i in range(_CHAINS)]
        starts = np.array([prior.start({}, rng) for rng in rngs])
        setup = set_up(prior.log_density, prior.data, Auto(), prior.support, starts)
        size = prior.support.dimension
        ended = drive(setup, chains, steps, lambda allocate: _Recorder(size, allocate), threads=1)
        draws = ended.recorder.draws
        improper = find_improper(ended.setup.target, draws)
        sampling = Sampling.of(ended.reports, "auto", steps, _BURN_IN, improper)
        integers = {prior.names[i] for i in np.flatnonzero(prior.support.integers)}
        return draws, judge(draws, prior.names, sampling, integers)
