"""After a run, asks the user's own functions whether the compiled ones were right.

Agreement near the start proves little. So this looks where the chains went, just beyond that, at
candidates that they turned down, and above all where compiled code found no density. The density
and a custom move are compared with Python, and the gradient with differences.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mhlab.arrays import Floats
from mhlab.compiler import native
from mhlab.compiler.compiling import agree_at
from mhlab.model.support import Support
from mhlab.proposals.base import Fixed
from mhlab.sampler.setup import Setup

_SHARE_OF_RUN = 0.03  # Of its time, which buys further calls of the user's density.
# However short the run, there are so many calls if they fit in so many seconds, and never under 3.
_USUAL_CALLS, _USUAL_SECONDS, _LEAST_CALLS = 20, 0.5, 3
_PER_KIND = 4  # Of the last draws, and of the last candidates.
_BEYOND = 1.3  # A density that is wrongly low turns chains back, so look past their extremes.
_HOPELESS = 1_000.0  # So far below the draws, a difference could not change one step.
_EDGE = (
    1e290  # Past this, or its inverse, the order of operations decides what over- or underflows.
)
_LONG_STEP, _SHORT_STEP = 1e-4, 1e-6  # Of differences, as shares of the states' spread.
_MARGIN = 10  # Over a difference's own error. A gradient only steers, so doubt is no alarm.
_GRADIENT_TOLERANCE = 1e-3  # Of the gradient's length. So small an error costs no acceptance.
_MAX_NUMBERS = 200_000  # Bounds the extremes' memory, by watching fewer parameters.


class _Extremes(NamedTuple):
    """Of every `stride`th parameter. The others have no limits here."""

    stride: int
    least: Floats
    greatest: Floats
    lows: Floats  # The draw at which each was least.
    highs: Floats


class Witness:
    """What a group of chains has seen. `zeros` and `candidates` are states, not parameters."""

    def __init__(self, point: Floats, zeros: Floats) -> None:
        stride = -(-(point.size**2) // _MAX_NUMBERS)
        least, greatest = np.full(point.size, -np.inf), np.full(point.size, np.inf)
        least[::stride] = greatest[::stride] = point[::stride]
        lows = np.repeat(point[None], len(point[::stride]), axis=0)
        self.extremes = _Extremes(stride, least, greatest, lows, lows.copy())
        self.draws, self.candidates, self.zeros = point[None], zeros[:0], zeros

    def see(self, points: Floats, candidates: Floats) -> None:
        """`points` is (chain, step, parameter)."""
        _track(points, self.extremes)
        self.draws, self.candidates = points[:_PER_KIND, -1].copy(), candidates[:_PER_KIND]


@native.machine_code
def _track(points: Floats, extremes: _Extremes) -> None:
    least, greatest = extremes.least, extremes.greatest
    for chain in range(points.shape[0]):
        for step in range(points.shape[1]):
            point, outside = points[chain, step], False
            for i in range(point.size):
                outside |= (point[i] < least[i]) | (point[i] > greatest[i])
            for i in range(point.size * outside):
                if point[i] < least[i]:
                    least[i] = point[i]
                    native.copy(point, extremes.lows[i // extremes.stride])
                elif point[i] > greatest[i]:
                    greatest[i] = point[i]
                    native.copy(point, extremes.highs[i // extremes.stride])


class Correction(NamedTuple):
    finding: str  # As a clause.
    setup: Setup  # Without the code that was wrong.


def audit(setup: Setup, witnesses: Sequence[Witness], seconds: float) -> Correction | None:
    """What must change for the run to be redone, if anything. It took so many `seconds`."""
    with np.errstate(all="ignore"):
        states = _states_to_check(setup.target.support, witnesses)
        if not len(states):
            return None
        return (
            _check_density(setup, states, seconds)
            or _check_gradient(setup, states)
            or _check_move(setup, states)
        )


def _check_density(setup: Setup, states: Floats, seconds: float) -> Correction | None:
    target = setup.target
    code, each = target.code, target.seconds_per_evaluation
    if not code.compiled:
        return None
    usual = np.clip(_USUAL_SECONDS / each, _LEAST_CALLS, _USUAL_CALLS)
    points = target.support.to_points(states[: int(max(usual, _SHARE_OF_RUN * seconds / each))])
    fast, plain = code.fast(points), code.plain(points)
    agreed = agree_at(code, points, fast, plain)
    code.plain.errors.clear()
    for row in np.flatnonzero(~agreed & _matters(np.fmax(fast, plain)[:, -1])):
        finding = (
            f"at {target.support.describe(points[row])} the compiled log-density is "
            f"{fast[row, 0]:.12g}, but in Python it is {plain[row, 0]:.12g}"
        )
        return Correction(finding, replace(setup, target=target.demoted()))
    return None


class _Along(NamedTuple):
    height: Floats  # The log target at each state.
    terms: Floats  # They sum to its derivative along that state's direction.


def _check_gradient(setup: Setup, states: Floats) -> Correction | None:
    """Along one direction at each state, which costs the same for any number of parameters."""
    target, routine = setup.target, setup.target.gradient_in_use
    if routine is None or routine.approximate:  # An ODE's gradient holds its steps fixed.
        return None
    low, high = np.percentile(states, [25, 75], axis=0)  # Rejected states may lie very far out.
    ranges, states = high - low, states[:_USUAL_CALLS]
    directions = ranges * np.random.default_rng(0).choice([-1, 1], states.shape)

    def probe(step: float) -> _Along:
        out = routine(states + step * directions, vector_size=states.shape[1])
        return _Along(out[:, -1], out[:, :-1] * directions)

    here, ahead, behind = probe(0.0), probe(_LONG_STEP), probe(-_LONG_STEP)
    found, expected = here.terms.sum(axis=1), (ahead.height - behind.height) / (2 * _LONG_STEP)
    closer = (probe(_SHORT_STEP).height - probe(-_SHORT_STEP).height) / (2 * _SHORT_STEP)
    allowed = (
        _GRADIENT_TOLERANCE * np.linalg.norm(here.terms, axis=1)
        + _MARGIN * np.abs(expected - closer)  # A jump.
        + np.abs((ahead.terms - behind.terms).sum(axis=1))  # A kink.
        + _MARGIN**2 * np.spacing(np.abs(here.height) + 1) / _SHORT_STEP  # Rounding.
    )
    # Very near a bound, a step of the state is lost in the parameter.
    nearby = states + _SHORT_STEP * directions
    lost = np.abs(target.support.to_state(target.support.to_points(nearby)) - nearby)
    is_trusted = (lost <= _GRADIENT_TOLERANCE * _SHORT_STEP * ranges).all(axis=1)
    is_wrong = (np.abs(found - expected) > allowed) & is_trusted & _matters(here.height)
    for row in np.flatnonzero(is_wrong):
        finding = (
            f"at {_describe(target.support, states[row])} the compiled gradient gives a derivative "
            f"of {found[row]:.6g}, but differences give {expected[row]:.6g}"
        )
        return Correction(finding, replace(setup, target=target.without_gradient()))
    return None


def _check_move(setup: Setup, states: Floats) -> Correction | None:
    kernel, code, states = copy.copy(setup.kernel), setup.kernel.code, states[:_USUAL_CALLS]
    if not (isinstance(kernel, Fixed) and code and code.compiled):
        return None
    noise = kernel.draw_noise(np.random.default_rng(1), len(states))
    fast, plain = (routine(states, noise, states.shape[1]) for routine in (code.fast, code.plain))
    agreed = agree_at(code, states, fast, plain, noise)
    code.plain.errors.clear()
    for row in np.flatnonzero(~agreed):
        finding = (
            f"from {_describe(kernel.support, states[row])} the compiled proposal gives another "
            "candidate, or another density, than it does in Python"
        )
        kernel.code = code.demoted()
        return Correction(finding, replace(setup, kernel=kernel))
    return None


def _matters(log_densities: Floats) -> NDArray[np.bool_]:
    """The first state is a draw."""
    return np.asarray(~(log_densities < log_densities[0] - _HOPELESS))


def _describe(support: Support, state: Floats) -> str:
    return support.describe(support.to_points(state[None])[0])


def _states_to_check(support: Support, witnesses: Sequence[Witness]) -> Floats:
    """Feasible ones. The kinds take turns, so that the first few cover them all."""
    seen = [witness.extremes for witness in witnesses]
    low, high, stride = seen[0].lows, seen[0].highs, seen[0].stride
    if len(seen) > 1:
        lowest = np.argmin([extremes.least[::stride] for extremes in seen], axis=0)
        highest = np.argmax([extremes.greatest[::stride] for extremes in seen], axis=0)
        low = np.array([seen[group].lows[k] for k, group in enumerate(lowest)])
        high = np.array([seen[group].highs[k] for k, group in enumerate(highest)])
    extremes = support.to_state(np.concatenate([low, high], axis=1).reshape(-1, support.dimension))
    middle = extremes.sum(axis=0) / len(extremes)

    few = witnesses[:: -(-len(witnesses) // _PER_KIND)]
    zeros = np.concatenate([witness.zeros for witness in witnesses])
    kinds = [
        support.to_state(np.concatenate([witness.draws for witness in few])),
        zeros[~np.isnan(zeros[:, 0])],
        middle + _BEYOND * (extremes - middle),
        extremes,
        np.concatenate([witness.candidates for witness in few]),
    ]
    turns = np.concatenate([np.arange(len(kind)) for kind in kinds]).argsort(kind="stable")
    states = np.concatenate(kinds)[turns]
    placed = support.placing.fast(states, vector_size=support.dimension)
    sizes = np.abs(placed[:, :-1])
    on_the_edge = ((sizes > _EDGE) | ((sizes < 1 / _EDGE) & (sizes > 0))).any(axis=1)
    return np.asarray(states[(placed[:, -1] > -np.inf) & ~on_the_edge])
