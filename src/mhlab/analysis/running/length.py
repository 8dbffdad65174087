"""How long a run is when the user gives no steps. It is decided by counts, never by the clock."""

import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from mhlab.analysis.convergence.screening import find_unmixed
from mhlab.analysis.convergence.thresholds import MIN_ESS
from mhlab.analysis.convergence.verdict import DISAGREEMENT, DIVERGENCES, FEW_DRAWS, IMPROPER
from mhlab.analysis.running.job import Job, Progress
from mhlab.errors import InputError
from mhlab.model.derived import Derived
from mhlab.model.target import Target
from mhlab.proposals.base import Adaptive
from mhlab.proposals.hamiltonian.hierarchy import hierarchy_of
from mhlab.sampler.driving import prepare
from mhlab.sampler.setup import Setup

USUAL_STEPS = 10_000
_LIMIT, _LIMIT_IF_DEAR = 100_000, 30_000  # A run that needs more is better mended than lengthened.
_MAX_NUMBERS = 250_000_000  # Of the draws, in a run that goes on: 2 GB.
_DEAR = 2_000_000  # Operations a step. At 0.06 ns each, four chains of the usual length take 5 s.
_PYTHON_LINE = 8_000  # In operations: half a microsecond.
_MISJUDGED = 30  # A step costs up to so many times what was foreseen, if trajectories are long.
_ENOUGH_ESS = 1_000  # To stop early. A mean's Monte Carlo error is then 3% of the sd.
_SHORT_BURN_IN, _SHORT_LIMIT = 300, 3_000  # A longer run deserves the usual burn-in.
_FIRST_DRAWS = 500  # Per chain, before the first look.
_AIM, _LEAST_GROWTH = 1.2 * _ENOUGH_ESS, 1.5  # Each look is a chance to pass by luck: make few.


def run_as_needed(job: Job, setup: Setup, derived: Derived, burn_in_given: bool) -> Progress:
    """`job` has the usual length. A fixed proposal keeps it, so that such runs compare."""
    if not isinstance(setup.kernel, Adaptive):
        return job.run(setup, derived)
    setup = prepare(setup)
    short = None if burn_in_given else short_run(job, setup, derived)
    if short:
        return short
    if _is_dear(setup.target, _MISJUDGED * setup.kernel.evaluations_per_step):
        progress = _first_look(job, setup, derived)
        dear = _was_dear(progress)
        while progress.job.steps < job.steps:
            needed = _needed(progress) if dear else job.steps
            if needed is None:
                break
            progress = progress.extended(min(needed, job.steps) - progress.job.steps)
    else:
        progress = job.run(setup, derived)
    return _while_short_of_draws(progress)


def short_run(job: Job, setup: Setup, derived: Derived) -> Progress | None:
    """With a short burn-in, if the steps are dear and it soon has the answer."""
    if not _is_dear(setup.target, setup.kernel.evaluations_per_step):
        return None
    progress = _first_look(replace(job, burn_in=_SHORT_BURN_IN), setup, derived)
    if not _was_dear(progress):
        return None
    while True:
        needed = _needed(progress)
        if needed is None:
            return progress if progress.verdict().converged else None
        if needed > _SHORT_LIMIT:
            return None
        progress = progress.extended(needed - progress.job.steps)


def _first_look(job: Job, setup: Setup, derived: Derived) -> Progress:
    steps = min(job.burn_in + _FIRST_DRAWS * job.thin, job.steps)
    return replace(job, steps=steps).run(setup, derived)


def _needed(progress: Progress) -> int | None:
    """The length at which to look next. None if it has the answer, or steps cannot give one."""
    verdict, ess = progress.verdict(), _least_ess(progress)
    if verdict.reason in (IMPROPER, DIVERGENCES) or (verdict.converged and ess == math.inf):
        return None
    return _grown(progress.job, ess)


def _while_short_of_draws(progress: Progress) -> Progress:
    """Go on, unless even the limit could not give enough."""
    while progress.verdict().reason in (FEW_DRAWS, DISAGREEMENT):
        job, ess, limit = progress.job, _least_ess(progress), _limit(progress)
        ess_at_limit = ess * (limit - job.burn_in) / (job.steps - job.burn_in)
        if job.steps >= limit or ess_at_limit < MIN_ESS:
            break
        longer = replace(job, steps=min(_grown(job, ess), limit))
        try:
            longer.check_size(len(progress.derived.names))
        except InputError:  # This machine has too little memory, and the draws so far are sound.
            break
        progress = progress.extended(longer.steps - job.steps)
    return progress


def _limit(progress: Progress) -> int:
    job = progress.job
    room = _MAX_NUMBERS // (job.chains * job.model.support.dimension)
    return min(_LIMIT_IF_DEAR if _was_dear(progress) else _LIMIT, job.burn_in + room * job.thin)


def _grown(job: Job, ess: float) -> int:
    kept = (job.steps - job.burn_in) * max(_AIM / ess, _LEAST_GROWTH)
    return job.burn_in + 100 * math.ceil(kept / 100)


def _least_ess(progress: Progress) -> float:
    """That of a parameter whose ESS or R-hat falls short, and inf if there is none."""
    draws = progress.recording.draws
    with np.errstate(all="ignore"):
        unmixed = find_unmixed(draws, np.flatnonzero(np.ptp(draws, axis=(0, 1))), _ENOUGH_ESS)
    return float(np.fmax(unmixed.ess, 1.0)) if unmixed else math.inf


def _was_dear(progress: Progress) -> bool:
    target, reports = progress.setup.target, progress.reports
    cost = np.mean([report.cost for report in reports]) / progress.job.steps
    if any(report.choice == "hamiltonian" for report in reports):
        hierarchy = hierarchy_of(target)  # Straightening it is work that the cost leaves out.
        cost *= hierarchy.cost if hierarchy else 1
    return _is_dear(target, float(cost))


def _is_dear(target: Target, cost_of_a_step: float) -> bool:
    return cost_of_a_step * (target.code.fast.operations or _python_operations(target)) > _DEAR


def _python_operations(target: Target) -> int:
    """Counts the lines that one evaluation runs, until they alone would make it dear."""
    operations, earlier = 0, sys.gettrace()

    def count(*_: Any) -> Any:
        nonlocal operations
        operations += _PYTHON_LINE
        if operations > _DEAR:
            sys.settrace(None)
        return count

    sys.settrace(count)
    try:
        target.code.fast(target.check_points[:1])
    finally:
        sys.settrace(earlier)
    return operations
