"""What a sampler's process is given, and how it is timed. It needs NumPy alone."""

import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from posteriors import datasets

CHAINS, DRAWS = 4, 1_000  # The draws are the peers'. mhlab keeps its default.


def cpu_seconds():
    """Since the process began, with those of any compiler that it ran."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


class Attempt:
    """One run. Set `variables` to its draws: (chain, draw, ...) arrays by name, in model order."""

    @contextmanager
    def sampling(self):
        began = cpu_seconds()
        yield
        self.seconds = cpu_seconds() - began


class Job:
    """From the command line: POSTERIORDB POSTERIOR OUT_FOLDER SEEDS."""

    def __init__(self):
        checkout, self.posterior, out, seeds = sys.argv[1:]
        self._out, self.seeds = Path(out), int(seeds)
        self.columns = datasets.load(Path(checkout), self.posterior)
        self.data = SimpleNamespace(**self.columns)

    def shared_work_is_done(self):
        """Settings share a process to save time. Each is charged for all the work up to here."""
        self.shared_seconds = cpu_seconds()

    @contextmanager
    def attempt(self, sampler):
        """A setting's own work, up to its printed summary."""
        attempt, began = Attempt(), cpu_seconds()
        yield attempt
        fresh = self.shared_seconds + cpu_seconds() - began
        flat = {name: np.reshape(v, (CHAINS, DRAWS, -1)) for name, v in attempt.variables.items()}
        names = [
            f"{name}[{index}]" if values.shape[2] > 1 else name
            for name, values in flat.items()
            for index in range(values.shape[2])
        ]
        draws = np.dstack(list(flat.values()))
        self.save(sampler, seconds=attempt.seconds, fresh=fresh, draws=draws, names=names)

    def save(self, sampler, **results):
        np.savez(self._out / f"{len(list(self._out.iterdir()))}.npz", sampler=sampler, **results)
