"""The chains behind a Run: how they are started, and all that they need to go on."""

import re
from dataclasses import dataclass, replace

import numpy as np

from mhlab import limits
from mhlab.analysis.propriety import find_improper
from mhlab.analysis.verdict import Sampling, Verdict, judge
from mhlab.arrays import Floats
from mhlab.model.binding import BoundModel
from mhlab.model.derived import Derived
from mhlab.proposals.base import Method
from mhlab.sampler.chain import Chains
from mhlab.sampler.driving import Allocate, Finished, Identity, drive
from mhlab.sampler.setup import Setup


@dataclass(frozen=True)
class Job:
    model: BoundModel
    steps: int
    burn_in: int
    thin: int
    chains: int
    seed: int
    threads: int
    progress: bool

    @property
    def draws(self) -> int:
        return (self.steps - self.burn_in) // self.thin

    def check_size(self, derived: int = 0) -> None:
        size = self.model.support.dimension
        columns = size + 1 + (derived and size + 3 * derived)  # Deriving makes copies.
        limits.check_run(self.steps, self.chains, size, 8 * self.chains * self.draws * columns)

    def begin(self, setup: Setup, proposal: Method) -> "Progress":
        derived = self.model.check(setup.starts[0].point)
        self.check_size(len(derived.names))
        kind = re.sub(r"(?<=.)(?=[A-Z])", "_", type(proposal).__name__).lower()
        return Progress(self, kind, derived, self.run(setup))

    def run(self, setup: Setup, earlier: "Progress | None" = None) -> Finished["Recorder"]:
        return drive(
            setup,
            [Identity(i % len(setup.starts), self.seed, i) for i in range(self.chains)],
            self.steps - (earlier.job.steps if earlier else 0),
            lambda allocate: Recorder(self, earlier, allocate),
            self.threads,
            "sampling" if self.progress else None,
            earlier.finished.bookmarks if earlier else None,
        )


@dataclass(frozen=True)
class Progress:
    job: Job
    proposal: str  # As a study file names it.
    derived: Derived
    finished: Finished["Recorder"]

    def extended(self, steps: int) -> "Progress":
        job = replace(self.job, steps=self.job.steps + steps)
        job.check_size(len(self.derived.names))
        finished = job.run(self.finished.setup, self)
        if finished.corrections:  # The earlier draws came from the form that has now failed.
            finished = job.run(finished.setup)
        return replace(self, job=job, finished=finished)

    def verdict(self) -> Verdict:
        job, reports, draws = self.job, self.finished.reports, self.finished.recorder.draws
        improper = find_improper(self.finished.setup.target, draws)
        sampling = Sampling.of(reports, self.proposal, job.steps, job.burn_in, improper)
        names = job.model.names
        integers = {names[i] for i in np.flatnonzero(job.model.support.integers)}
        return judge(draws, names, sampling, integers)


class Recorder:
    def __init__(self, job: Job, earlier: Progress | None, allocate: Allocate) -> None:
        self.draws: Floats = allocate((job.chains, job.draws, job.model.support.dimension))
        self.log_density: Floats = allocate((job.chains, job.draws))
        self._job, self._before = job, earlier.job if earlier else None
        if earlier:
            done, old = slice(earlier.job.draws), earlier.finished.recorder
            self.draws[:, done], self.log_density[:, done] = old.draws, old.log_density

    def record(self, indices: range, chains: Chains) -> None:
        job, rows = self._job, slice(indices.start, indices.stop)
        if self._before is None:
            chains.burn_in(job.burn_in)
            chains.fill(self.draws[rows], self.log_density[rows], job.steps - job.burn_in, job.thin)
        else:
            new = (rows, slice(self._before.draws, None))
            points, values = np.empty_like(self.draws[new]), np.empty_like(self.log_density[new])
            chains.fill(points, values, job.steps - self._before.steps, job.thin)
            self.draws[new], self.log_density[new] = points, values
