"""`mhlab.sample`: the library's way in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mhlab import limits
from mhlab.analysis.running.job import Job
from mhlab.analysis.running.length import USUAL_CHAINS, USUAL_STEPS, run_as_needed
from mhlab.arrays import Floats, as_count, as_floats, as_seed
from mhlab.errors import InputError
from mhlab.library.run import Run, finish
from mhlab.model.binding import HOW_TO_PASS_DATA, BoundModel, bind_function
from mhlab.model.definition import Model
from mhlab.model.starts import check_start
from mhlab.model.support import make_support
from mhlab.proposals.auto.proposal import Auto
from mhlab.proposals.base import Method
from mhlab.sampler.blas import one_blas_thread
from mhlab.sampler.chain import generator


def sample(
    log_density: Model | BoundModel | Callable[..., Any],
    proposal: Method | None = None,
    start: Any = None,
    *,
    data: Any = None,
    bounds: Any = None,
    constraints: Any = None,
    space: str = "natural",
    steps: int | None = None,
    burn_in: int | None = None,
    thin: int = 1,
    chains: int | None = None,
    seed: int | None = None,
    names: Sequence[str] | None = None,
    threads: int | None = None,
    progress: bool = True,
    **unknown: Any,
) -> Run:
    """Draw from a posterior by Metropolis-Hastings.

    Args:
        log_density: A `Model`. Or `log_density(x)`, or `log_density(x, data)` if `data` is given,
            up to a constant. `x` is a read-only 1-D float64 array on the natural scale.
        proposal: How candidates are made. `Auto()` by default.
        start: One point, or one per chain. A point is a list, or a dict by name. Whatever is left
            out is drawn at random, if a Model, `bounds` or `names` says what the parameters are.
        data: A mapping or a DataFrame. The model gets its columns as attributes.
        bounds: An inclusive `(lower, upper)` per parameter, with None for no bound.
            A candidate outside is rejected without being evaluated. A Model has its own.
        constraints: `(A, b)`, for `A @ x <= b`. Treated as the bounds are.
        space: "unconstrained" proposes on the log or logit scale, with the Jacobian.
        steps: Steps per chain, burn-in included. By default 10,000; but under a proposal that tunes
            itself, a costly model stops once it has an ESS of 1,000, and one that is short of draws
            goes on, up to 100,000.
        burn_in: Steps to drop. By default a tenth of `steps`; or 1,000, or 300 for a costly model.
        thin: Keep one draw in so many steps.
        chains: By default one per start, or 4 for a single one.
        seed: The same seed gives the same draws. By default a fresh one, kept in `Run.seed`.
        names: A name per parameter. A Model has its own.
        threads: By default every core. It never changes the draws.
        progress: Show a bar once a run has taken two seconds.

    Raises:
        InputError: A ValueError that names what is wrong with the input or the model.

    Warns:
        ConvergenceWarning: If the run has not converged, with what to try.
    """
    for key in unknown:
        if key in ("args", "kwargs"):
            raise InputError(f"mhlab.sample takes no {key}. {HOW_TO_PASS_DATA}")
        raise TypeError(f"sample() got an unexpected keyword argument {key!r}")
    steps_given, burn_in_given = steps is not None, burn_in is not None
    steps = USUAL_STEPS if steps is None else as_count(steps, "steps", 1)
    thin = as_count(thin, "thin", 1)
    burn_in = steps // 10 if burn_in is None else as_count(burn_in, "burn_in", 0)
    limits.check_burn_in(burn_in, steps)
    if thin > steps - burn_in:
        raise InputError(f"thin ({thin:,}) would keep none of {steps - burn_in:,} steps.")
    seed = as_seed(seed)
    threads = limits.usable_cores() if threads is None else as_count(threads, "threads", 1)
    given, chains = _starts(start, chains)

    if isinstance(log_density, Model | BoundModel) and (bounds is not None or names is not None):
        raise InputError("A Model has its own bounds and names: give them in its parameters.")
    if isinstance(log_density, BoundModel):  # As `sample_prior` passes it.
        model = log_density
    elif isinstance(log_density, Model):
        model = log_density.bind(data, constraints, space)
    else:
        dimension = _dimension(given, bounds, names)
        limits.check_run(
            steps, chains, dimension, 8 * chains * (steps - burn_in) // thin * dimension
        )
        support = make_support(dimension, bounds, constraints, space, names)
        model = bind_function(log_density, data, support)
    proposal = Auto() if proposal is None else proposal
    job = Job(model, proposal, np.empty(0), steps, burn_in, thin, chains, seed, threads, progress)
    job.check_size()  # Before the starts are found, which may take long.
    with one_blas_thread():
        job = replace(job, starts=_points(model, given, chains, seed))
        setup = job.set_up()
        derived = model.check(setup.starts[0].point)
        if steps_given:
            return finish(job.run(setup, derived))
        return finish(run_as_needed(job, setup, derived, burn_in_given))


def _starts(start: Any, chains: Any) -> tuple[Floats | list[Mapping[str, Any]], int]:
    """Rows of numbers, or else dicts by name; and how many chains there are."""
    given: Floats | list[Mapping[str, Any]]
    if start is None or isinstance(start, Mapping):
        given, per_chain = [start or {}], False
    elif isinstance(start, list | tuple) and start and all(isinstance(s, Mapping) for s in start):
        given, per_chain = list(start), True
    else:
        points = as_floats(start, "start")
        if points.ndim > 2 or points.size == 0:
            raise InputError(
                f"start must be one point or a row per chain, but has shape {points.shape}."
            )
        given, per_chain = np.atleast_2d(points), points.ndim == 2
    if chains is None:
        chains = len(given) if per_chain else USUAL_CHAINS
    if len(given) not in (1, count := as_count(chains, "chains", 1)):
        raise InputError(f"start has {len(given)} rows, but there are {count} chains.")
    return given, count


def _dimension(given: Any, bounds: Any, names: Any) -> int:
    if isinstance(given, np.ndarray):
        return int(given.shape[1])
    for listed in (names, bounds):
        if listed is not None and hasattr(listed, "__len__") and len(listed):
            return 1 if isinstance(listed, str) else len(listed)
    raise InputError(
        "start is required, unless bounds or names say how many parameters there are: give one "
        "point such as [0.0], or a row per chain."
    )


def _points(model: BoundModel, given: Any, chains: int, seed: int) -> Floats:
    if not isinstance(given, np.ndarray):
        rngs = (generator(seed, start="found", index=index) for index in range(chains))
        return np.array([model.start(given[i % len(given)], rng) for i, rng in enumerate(rngs)])
    if given.shape[1] != model.support.dimension:
        raise InputError(
            f"start has {given.shape[1]} values, but the model has {model.support.dimension}. "
            "You may give it by name, as a dict, or leave it out."
        )
    check_start(model.density_call, given[0])
    return given
