"""`mhlab.sample`: the library's way in."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mhlab import limits
from mhlab.arrays import Floats, as_count, as_floats, as_seed
from mhlab.errors import InputError, StuckChainWarning
from mhlab.library.run import Run
from mhlab.model.data import as_data
from mhlab.model.support import make_support
from mhlab.proposals.auto import Auto
from mhlab.proposals.base import Method
from mhlab.sampler.chain import Chains
from mhlab.sampler.driving import Allocate, Identity, drive
from mhlab.sampler.setup import set_up
from mhlab.sampler.workers import usable_cores


def sample(
    log_density: Callable[..., Any],
    proposal: Method | None = None,
    start: Any = None,
    *,
    data: Any = None,
    bounds: Any = None,
    constraints: Any = None,
    space: str = "natural",
    steps: int = 10_000,
    burn_in: int | None = None,
    chains: int | None = None,
    seed: int | None = None,
    names: Sequence[str] | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Run:
    """Draw from a density by Metropolis-Hastings.

    Args:
        log_density: `log_density(x)`, or `log_density(x, data)` if `data` is given, up to a
            constant. `x` is a read-only 1-D float64 array on the natural scale.
        proposal: How candidates are made. `Auto()` by default.
        start: One point, or a row per chain.
        data: A mapping or a DataFrame. The model gets its columns as attributes.
        bounds: An inclusive `(lower, upper)` per parameter, with None for no bound.
            A candidate outside is rejected without being evaluated.
        constraints: `(A, b)`, for `A @ x <= b`. Treated as the bounds are.
        space: "unconstrained" proposes on the log or logit scale, with the Jacobian.
        steps: Steps per chain, burn-in included.
        burn_in: Steps to drop; a tenth of `steps` by default.
        chains: By default one per row of `start`, or 4 for a single point.
        seed: The same seed gives the same draws. By default a fresh one, kept in `Run.seed`.
        names: A name per parameter.
        threads: By default every core. It never changes the draws.
        progress: Show a bar once a run has taken two seconds.

    Raises:
        InputError: A ValueError that names what is wrong with the input or the model.
    """
    steps = as_count(steps, "steps", 1)
    burn_in = steps // 10 if burn_in is None else as_count(burn_in, "burn_in", 0)
    limits.check_burn_in(burn_in, steps)
    seed = as_seed(seed)
    threads = usable_cores() if threads is None else as_count(threads, "threads", 1)
    points, chains = _starts(start, chains)
    dimension = points.shape[1]
    limits.check_run(steps, chains, dimension, 8 * chains * (steps - burn_in) * dimension)

    support = make_support(dimension, bounds, constraints, space, names)
    columns = None if data is None else as_data(data)
    setup = set_up(log_density, columns, Auto() if proposal is None else proposal, support, points)
    identities = [Identity(index % len(points), seed, index) for index in range(chains)]
    finished = drive(
        setup,
        identities,
        steps,
        lambda allocate: _Recorder(chains, burn_in, steps - burn_in, dimension, allocate),
        threads,
        "sampling" if progress else None,
    )
    acceptance = np.array([report.acceptance_rate for report in finished.reports])
    counts = np.array([report.evaluations for report in finished.reports])
    compiled = finished.setup.target.code.compiled
    run = Run(finished.recorder.draws, acceptance, counts, support.names, seed, compiled)
    if stuck := int(run.stuck.sum()):
        warnings.warn(
            f"{stuck} of {chains} chains never moved after burn-in, so their draws say nothing "
            "about the target. Try mhlab.Auto(), a smaller step or another start.",
            StuckChainWarning,
            stacklevel=2,
        )
    return run


def _starts(start: Any, chains: Any) -> tuple[Floats, int]:
    if start is None:
        raise InputError("start is required: one point such as [0.0], or a row per chain.")
    points = as_floats(start, "start")
    if points.ndim > 2 or points.size == 0:
        raise InputError(
            f"start must be one point or a row per chain, but has shape {points.shape}."
        )
    if chains is None:
        chains = len(points) if points.ndim == 2 else 4
    points, count = np.atleast_2d(points), as_count(chains, "chains", 1)
    if len(points) not in (1, count):
        raise InputError(f"start has {len(points)} rows, but there are {count} chains.")
    return points, count


class _Recorder:
    def __init__(
        self, chains: int, burn_in: int, steps: int, dimension: int, allocate: Allocate
    ) -> None:
        self._burn_in, self._steps = burn_in, steps
        self.draws, self.log_density = (
            allocate((chains, steps, dimension)),
            allocate((chains, steps)),
        )

    def record(self, indices: range, chains: Chains) -> None:
        rows = slice(indices.start, indices.stop)
        chains.burn_in(self._burn_in)
        chains.fill(self.draws[rows], self.log_density[rows], self._steps)
