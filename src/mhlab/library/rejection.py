"""Rejection sampling: independent draws, where an envelope of the density is known."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from mhlab import limits
from mhlab.analysis.convergence.verdict import judge
from mhlab.arrays import as_count, as_seed
from mhlab.errors import InputError
from mhlab.library.run import Run
from mhlab.model.binding import bind_function
from mhlab.model.starts import check_start
from mhlab.model.support import make_support
from mhlab.model.target import Target
from mhlab.proposals.distributions.from_scipy import as_distribution
from mhlab.proposals.independence import check_coverage
from mhlab.sampler.chain import generator
from mhlab.sampler.report import ChainReport

_BLOCK = 2_000
_LEAST_ACCEPTANCE = 1e-6
_ROUNDING = 1e-9


def rejection_sample(
    log_density: Callable[..., Any],
    envelope: Any,
    log_bound: float,
    *,
    size: int = 10_000,
    data: Any = None,
    bounds: Any = None,
    constraints: Any = None,
    seed: int | None = None,
    names: Sequence[str] | None = None,
) -> Run:
    """Draw `size` independent points, as a Run with one chain.

    It needs `log_density(x) <= log_bound + envelope.logpdf(x)` everywhere, and raises InputError
    at the first candidate where that fails. The other arguments are those of `sample`. The number
    of parameters is that of `bounds`, `names` or a multivariate envelope, and otherwise one.
    """
    if not (isinstance(log_bound, Real) and math.isfinite(log_bound)):
        raise InputError(f"log_bound must be a finite number, not {log_bound!r}.")
    size = as_count(size, "size", 1)
    seed = as_seed(seed)
    lists = [v for v in (bounds, names, envelope) if isinstance(v, list | tuple | np.ndarray)]
    dimension = len(lists[0]) if lists else getattr(envelope, "dim", 1)
    limits.check_run(size, 1, dimension, 8 * size * dimension)
    support = make_support(dimension, bounds, constraints, names=names)
    model = bind_function(log_density, data, support)
    candidate = as_distribution(envelope, dimension)
    check_coverage(candidate, support)

    rng = generator(seed)
    target: Target | None = None
    draws, values = np.empty((size, dimension)), np.empty(size)
    kept = tried = evaluations = 0
    while kept < size:
        if tried * _LEAST_ACCEPTANCE > kept + 3:
            raise InputError(
                f"Only {kept} of {tried:,} candidates were accepted. The envelope is far from the "
                "target, or log_bound is far too high."
            )
        points, thresholds = candidate.draw(rng, _BLOCK), rng.standard_exponential(_BLOCK)
        if target is None:
            if not (feasible := [point for point in points if not support.objection(point)]):
                tried += _BLOCK
                continue
            check_start(model.density_call, feasible[0])
            target = Target(log_density, model.data, support, feasible[:4], zero_allowed=True)
        log_targets, _, count = target.probe(points)
        broken = points[~(log_targets < np.inf)]
        if len(broken):
            raise target.fault(broken[0]) or InputError("The log-density is not repeatable.")
        with np.errstate(all="ignore"):
            log_ratios = log_targets - candidate.logpdf(points) - log_bound
        if (log_ratios > _ROUNDING * max(1.0, abs(log_bound))).any():
            worst = np.nanargmax(log_ratios)
            raise InputError(
                f"The envelope is violated at {support.describe(points[worst])}: log_bound must be "
                f"at least {log_bound + log_ratios[worst]:.6g}, not {log_bound:.6g}."
            )
        accepted = np.flatnonzero(log_ratios >= -thresholds)[: size - kept]
        draws[kept:][: accepted.size] = points[accepted]
        values[kept:][: accepted.size] = log_targets[accepted]
        kept += accepted.size
        tried += _BLOCK if kept < size else int(accepted[-1]) + 1
        evaluations += count
    assert target is not None
    report = ChainReport(size / tried, evaluations, tried, 0, 0, True, "", "", ())
    verdict = judge(draws[None], support.names)
    return Run(
        draws[None],
        values[None],
        support.names,
        seed,
        target.code.compiled,
        verdict,
        [report],
        range(1, size + 1),
        model.variables,
        draws[None],
        model,
    )
