"""How long a run is when the user gives no steps. It is decided by counts, never by the clock."""

import math
import sys
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from mhlab.analysis.convergence.screening import find_unmixed
from mhlab.analysis.convergence.thresholds import MIN_ESS
from mhlab.analysis.convergence.verdict import (
    DISAGREEMENT,
    DIVERGENCES,
    FEW_DRAWS,
    IMPROPER,
    SHORT_BURN_IN,
)
from mhlab.analysis.running.job import Job, Progress
from mhlab.errors import InputError
from mhlab.model.derived import Derived
from mhlab.model.target import Target
from mhlab.proposals.base import Adaptive
from mhlab.sampler.driving import prepare
from mhlab.sampler.setup import Setup

USUAL_STEPS, USUAL_CHAINS = 10_000, 4
_LIMIT, _LIMIT_IF_COSTLY = (
    100_000,
    30_000,
)  # A run that needs more is better mended than lengthened.
_MAX_NUMBERS = 250_000_000  # Of the draws, in a run that goes on: 2 GB.
_COSTLY = 2_000_000  # Operations a step. At 0.06 ns each, four chains of the usual length take 5 s.
# A compiled step counts for at least so many. A move that needs only one soon has the answer, and
# stopping then saves most of even a one-second run.
_LEAST_EVALUATIONS = 10
_MISJUDGED = 100  # The longest trajectory costs so many times what is foreseen for one.
_PYTHON_LINE = 8_000  # In operations: half a microsecond.
_ENOUGH_ESS = 1_000  # To stop early. A mean's Monte Carlo error is then 3% of the sd.
_SHORT_BURN_IN, _SHORT_LIMIT = 300, 3_000  # A longer run deserves the usual burn-in.
_FIRST_DRAWS = 500  # Per chain, before the first look.
_AIM = 1.2 * _ENOUGH_ESS
# Of the draws, from look to look. Each look is a chance to pass by luck, so there are few. But a
# low ESS is a rough guide, and a hopeless run should soon be found out.
_GROWTH = (1.5, 3.0)


def run_as_needed(job: Job, setup: Setup, derived: Derived, burn_in_given: bool) -> Progress:
    """`job` has the usual length. A fixed proposal keeps it, so that such runs compare."""
    if not isinstance(setup.kernel, Adaptive):
        return job.run(setup, derived)
    setup = prepare(setup)
    if not burn_in_given and (short := short_run(job, setup, derived)):
        return _lengthened(short, job.steps, _limit(short)) if short.why_it_stopped else short
    may_be_costly = _is_costly(setup.target, _MISJUDGED * setup.kernel.evaluations_per_step)
    progress = (_first_look(job) if may_be_costly else job).run(setup, derived)
    if progress.job.steps < job.steps and not _was_costly(progress):
        progress = progress.extended(job.steps - progress.job.steps)
    return _lengthened(progress, job.steps, _limit(progress))


def short_run(job: Job, setup: Setup, derived: Derived) -> Progress | None:
    """With a short burn-in, if steps are costly and it soon converges. It may yet lack draws."""
    first = _first_look(replace(job, burn_in=_SHORT_BURN_IN))
    if first.steps > _SHORT_LIMIT or not _is_costly(
        setup.target, setup.kernel.evaluations_per_step
    ):
        return None
    progress = _lengthened(first.run(setup, derived), job.steps, _SHORT_LIMIT, _AIM)
    return progress if progress.verdict().converged else None


def _lengthened(
    progress: Progress, usual: int, limit: int, least_at_limit: float = MIN_ESS
) -> Progress:
    """Until it has the answer, or its ESS shows that it would not have this much at the limit.

    From the usual length on, to have converged is answer enough.
    """
    while True:
        job, verdict = progress.job, progress.verdict()
        if verdict.reason in (IMPROPER, DIVERGENCES, SHORT_BURN_IN):  # No steps could mend those.
            return progress
        if job.steps >= usual and verdict.reason not in (FEW_DRAWS, DISAGREEMENT):
            return progress
        ess, kept = _least_ess(progress), job.steps - job.burn_in
        if verdict.converged and ess == math.inf:
            return progress
        # Chains that do not mix at all still count for one effective draw each.
        ess_at_limit = job.chains + (ess - job.chains) * (limit - job.burn_in) / kept
        if job.steps >= limit or ess_at_limit < least_at_limit:
            why = f"It stopped at {job.steps:,} steps, because its limit of {limit:,} is too few."
            return replace(progress, why_it_stopped=why)
        more = 100 * math.ceil(kept * (np.clip(_AIM / ess, *_GROWTH) - 1) / 100)
        longer = replace(job, steps=min(job.steps + more, limit))
        try:
            longer.check_size(len(progress.derived.names))
        except InputError:  # This machine has too little memory, and the draws so far are sound.
            return progress
        progress = progress.extended(longer.steps - job.steps)


def _first_look(job: Job) -> Job:
    return replace(job, steps=min(job.burn_in + _FIRST_DRAWS * job.thin, job.steps))


def _limit(progress: Progress) -> int:
    job = progress.job
    room = _MAX_NUMBERS // (job.chains * job.model.support.dimension)
    return min(_LIMIT_IF_COSTLY if _was_costly(progress) else _LIMIT, job.burn_in + room * job.thin)


def _least_ess(progress: Progress) -> float:
    """That of a parameter whose ESS or R-hat falls short, and inf if there is none."""
    draws = progress.recording.draws
    with np.errstate(all="ignore"):
        unmixed = find_unmixed(draws, np.flatnonzero(np.ptp(draws, axis=(0, 1))), _ENOUGH_ESS)
    return float(np.fmax(unmixed.ess, 1.0)) if unmixed else math.inf


def _was_costly(progress: Progress) -> bool:
    """By the moves that the chains froze."""
    moves = [mark.tuned.kernel for mark in progress.bookmarks.values() if mark.tuned]
    return _is_costly(progress.setup.target, fmean(move.evaluations_per_step for move in moves))


def _is_costly(target: Target, evaluations_per_step: float) -> bool:
    if target.code.compiled:
        return max(evaluations_per_step, _LEAST_EVALUATIONS) * target.code.fast.operations > _COSTLY
    return evaluations_per_step * _python_operations(target) > _COSTLY


def _python_operations(target: Target) -> int:
    """Counts the lines that one evaluation runs, until they alone would make it costly."""
    operations, earlier = 0, sys.gettrace()

    def count(*_: Any) -> Any:
        nonlocal operations
        operations += _PYTHON_LINE
        if operations > _COSTLY:
            sys.settrace(None)
        return count

    sys.settrace(count)
    try:
        target.code.fast(target.check_points[:1])
    finally:
        sys.settrace(earlier)
    return operations
