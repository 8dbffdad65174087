"""What a sampler's process is given, and how it is timed. It needs NumPy alone."""

import json
import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

CHAINS, DRAWS = 4, 1_000  # The draws are the peers'. mhlab keeps its default.


def _cracks(means, spreads, noise):
    start = {"means": means, "spreads": spreads, "correlation": 0.0, "noise": noise}
    start |= {"rates": [means[0]] * 21, "exponents": [means[1]] * 21}
    return {name: np.array(value, float) for name, value in start.items()}


# Where random starts have no density. The peers take the first.
STARTS = {"cracks": [_cracks([3.0, 1], [0.5, 0.2], 0.02), _cracks([4.5, 1.8], [1, 0.5], 0.05)]}


def cpu_seconds():
    """Since the process began, with those of any compiler that it ran."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


class Attempt:
    """One run. Set `variables` to its draws, as a list of (chain, draw, ...) arrays."""

    @contextmanager
    def sampling(self):
        began = cpu_seconds()
        yield
        self.seconds = cpu_seconds() - began


class Job:
    """From the command line: POSTERIOR.json OUT_FOLDER SEEDS."""

    def __init__(self):
        self.file, self._out, self.seeds = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
        self.posterior = self.file.stem
        stored = json.loads(self.file.read_text(encoding="utf-8"))
        self.dimension, columns = len(stored["mean"]), stored["data"]
        self.data = SimpleNamespace(**{name: np.array(rows) for name, rows in columns.items()})

    def shared_work_is_done(self):
        """Settings share a process to save time. Each is charged for all the work up to here."""
        self.shared_seconds = cpu_seconds()

    @contextmanager
    def attempt(self, sampler):
        """A setting's own work, up to its printed summary."""
        attempt, began = Attempt(), cpu_seconds()
        yield attempt
        fresh = self.shared_seconds + cpu_seconds() - began
        draws = np.dstack([np.reshape(v, (CHAINS, DRAWS, -1)) for v in attempt.variables])
        self.save(sampler, seconds=attempt.seconds, fresh=fresh, draws=draws)

    def save(self, sampler, **results):
        np.savez(self._out / f"{len(list(self._out.iterdir()))}.npz", sampler=sampler, **results)
