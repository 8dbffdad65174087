"""What running a variant leaves behind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mhlab.analysis.exact.posterior import Posterior
from mhlab.arrays import Floats
from mhlab.sampler.report import ChainReport
from mhlab.study.spec import KEPT_SEEDS, Variant


@dataclass
class Outcome:
    """Arrays are (start, seed, ...). The quantities are the parameters, then the derived ones."""

    quantities: tuple[str, ...]
    mean: Floats
    sd: Floats
    last: Floats
    acceptance: Floats
    evaluations: Floats
    cost: Floats
    divergences: Floats
    stuck: Floats  # 1 if it was still at its start when burn-in ended, or never moved after.
    kept: Floats  # (start, seed, draw, quantity), for the first seeds alone.
    first_burn_in: Floats  # (start, step, parameter), of seed 0.
    notes: list[str] = field(default_factory=list)
    reports: list[ChainReport] = field(default_factory=list)  # In the order of `kept_chains`.
    integers: tuple[str, ...] = ()  # The names of such parameters.
    improper: str = ""  # Why the posterior is, if it is.
    posterior: Posterior | None = None  # By quadrature, if there is one parameter.

    @classmethod
    def empty(
        cls,
        variant: Variant,
        parameters: Sequence[str],
        derived: Sequence[str],
        seeds: range,
        allocate: Callable[[tuple[int, ...]], Floats],
    ) -> "Outcome":
        quantities = (*parameters, *derived)
        chains = len(variant.starts), len(seeds)
        kept = len(range(seeds.start, min(seeds.stop, KEPT_SEEDS)))
        burn_in = variant.burn_in if seeds.start == 0 else 0
        mean, sd, last = allocate((3, *chains, len(quantities)))
        acceptance, evaluations, cost, divergences, stuck = np.empty((5, *chains))
        per_chain = (acceptance, evaluations, cost, divergences, stuck)
        draws = allocate((chains[0], kept, variant.draws, len(quantities)))
        first_burn_in = allocate((chains[0], burn_in, len(parameters)))
        return cls(quantities, mean, sd, last, *per_chain, draws, first_burn_in)

    def take(self, reports: Sequence[ChainReport], seeds: range) -> None:
        """Fill in what the sampler reports of each chain, start by start."""
        for (start, row), report in zip(np.ndindex(self.stuck.shape), reports, strict=True):
            self.acceptance[start, row], self.cost[start, row] = report.acceptance_rate, report.cost
            self.evaluations[start, row] = report.evaluations
            self.divergences[start, row] = report.divergences
            self.stuck[start, row] = not (report.left_start and self.sd[start, row].any())
            if seeds[row] < KEPT_SEEDS:
                self.reports.append(report)

    @classmethod
    def join(cls, parts: Sequence["Outcome"]) -> "Outcome":
        """From consecutive ranges of seeds."""
        # Only the first part has a burn-in, so that array too is joined along its second axis.
        arrays = [key for key, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
        joined = {key: np.hstack([getattr(part, key) for part in parts]) for key in arrays}
        starts = len(parts[0].mean)
        by_start = (np.array(part.reports, object).reshape(starts, -1) for part in parts)
        reports = list(np.hstack(list(by_start)).ravel())
        notes = list(dict.fromkeys(note for part in parts for note in part.notes))
        return replace(parts[0], reports=reports, notes=notes, **joined)  # type: ignore[arg-type]

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.quantities[: self.first_burn_in.shape[2]]

    @property
    def kept_chains(self) -> Floats:
        """(chain, draw, quantity), with the starts pooled."""
        return self.kept.reshape(-1, *self.kept.shape[2:])

    def first_trace(self, start: int) -> Floats:
        """(step, parameter) of seed 0, with its burn-in."""
        parameters = self.first_burn_in.shape[2]
        return np.vstack([self.first_burn_in[start], self.kept[start, 0, :, :parameters]])
