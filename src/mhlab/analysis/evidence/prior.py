"""A model without its likelihood, and draws from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mhlab.analysis.convergence.propriety import find_improper
from mhlab.analysis.convergence.verdict import FEW_DRAWS, IMPROPER, Verdict
from mhlab.analysis.running.job import Job, Progress
from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.model.binding import BoundModel
from mhlab.model.derived import Derived
from mhlab.model.replicates import Replicates
from mhlab.proposals.auto.proposal import Auto

# A third of a default run is enough for most priors. The others get a whole one more.
_LENGTHS = {"chains": 4, "steps": 3_000, "burn_in": 600, "thin": 1}
_MORE_STEPS = 10_000
_FAR = 1e100  # No proper prior is as high there as at a typical point.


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

    @cached_property
    def aliases(self) -> dict[str, str]:
        return self.whole.aliases  # The likelihood's arguments help to tell what `x` means.

    def replicates(self, point: Floats) -> Replicates | None:
        return self.whole.replicates(point)  # It is the likelihood that tells the outcomes.


def refuse_if_flat(prior: Prior, point: Floats) -> None:
    """A parameter that was left out of the prior. Chains would take long to find that out."""

    def is_level(column: int, far: float) -> bool:
        moved = point.copy()
        moved[column] = far
        try:
            return not prior.support.objection(moved) and prior.density_call(moved) == here
        except InputError:
            return False

    here = prior.density_call(point)
    for variable in prior.variables:
        columns = variable.columns
        if columns and (is_level(columns[0], -_FAR) or is_level(columns[-1], _FAR)):
            raise _improper(f"it is flat in {variable.name} out to infinity")


def refuse_if_improper(verdict: Verdict) -> None:
    """For a verdict on a prior's chains."""
    if verdict.reason == IMPROPER:
        raise _improper(verdict.finding.partition(": ")[2])


def _improper(why: str) -> InputError:
    return InputError(
        f"The prior is improper, or too nearly so for floats: {why}. Give each parameter a proper "
        "prior."
    )


class PriorDraws:
    """They are made on first use, since several checks may need them and often none does."""

    def __init__(self, model: BoundModel, posterior: Floats, seed: int) -> None:
        self._model, self._posterior, self._seed = model, posterior, seed

    def __call__(self) -> Floats:
        """(chain, draw, parameter). Raises InputError if they cannot be trusted."""
        verdict = self._chains.verdict()
        refuse_if_improper(verdict)
        if not verdict.converged:
            raise InputError(f"The prior's chains have not converged, because {verdict.finding}.")
        return self._chains.recording.draws

    @cached_property
    def _chains(self) -> Progress:
        prior = Prior.of(self._model)
        starts = self._posterior[np.arange(_LENGTHS["chains"]) % len(self._posterior), -1]
        refuse_if_flat(prior, starts[0])
        seed = self._seed + 1  # So that they share no random numbers with the posterior's.
        job = Job(prior, Auto(), starts, seed=seed, threads=1, progress=False, **_LENGTHS)
        setup = job.set_up()
        why = find_improper(setup.target, self._posterior)
        if why:
            raise _improper(why)
        chains = job.run(setup, Derived(None, (), starts[0]))
        return chains.extended(_MORE_STEPS) if chains.verdict().reason == FEW_DRAWS else chains
