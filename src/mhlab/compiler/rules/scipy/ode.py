"""`odeint` and `solve_ivp`: one adaptive Runge-Kutta solver, which is traced with the model.

For the methods RK45 and RK23 it takes the very steps that SciPy takes, and for the others it runs
RK45. The step control is that of Hairer, Norsett and Wanner (1993), section II.4.
The gradient is that of the steps that were taken, with their sizes held fixed.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate, optimize

from mhlab.compiler.graph import FLOAT, Untraceable
from mhlab.compiler.graph.primitives import held_fixed
from mhlab.compiler.tracing.functional import scan, traced_once, while_loop
from mhlab.compiler.tracing.loops.building import MOST_STEPS
from mhlab.compiler.tracing.path import current_path
from mhlab.compiler.tracing.proxy import unwrap
from mhlab.compiler.tracing.registry import replaces
from mhlab.compiler.tracing.symbol import Kind, Symbol, as_array, cast, defer_if

_SAFETY, _LEAST_FACTOR, _MOST_FACTOR = 0.9, 0.2, 10.0  # SciPy's, for the change of a step's size.
# RK45 is stable while a step times the fastest rate is under 3.3. On a stiff system the control of
# the error would hold it at that edge, where the solution is right but its gradient blows up.
_STABLE_STEP = 3.0
_EPSILON = float(np.finfo(float).eps)
_ODEINT_TOLERANCE = 1.49012e-8
_PATIENCE = 2_000  # Steps. Stiffness often passes, and so many take less time than a call of SciPy.
_IMPLICIT_OPTIONS = {"jac", "jac_sparsity", "lband", "uband", "min_step"}


class _Method(NamedTuple):
    """How one of SciPy's methods is matched."""

    tableau: Any = integrate.RK45
    follows_scipy: bool = False
    tightening: float = 0.5  # Of the tolerances, which makes RK45 at least as accurate.
    most_stiff_steps: float = np.inf  # If stability needs more, SciPy is asked instead.


_METHODS = {
    "RK45": _Method(follows_scipy=True, tightening=1.0),
    "RK23": _Method(integrate.RK23, follows_scipy=True, tightening=1.0),
    "LSODA": _Method(),
    "BDF": _Method(),
    "DOP853": _Method(tightening=0.01),
    "Radau": _Method(tightening=0.01),
}
# `odeint` is compiled code, so it solves a stiff system in about the time of so many steps.
_ODEINT = _Method(most_stiff_steps=20_000)


class _State(NamedTuple):
    """Time runs forwards here. The last two describe the latest step, for interpolation."""

    t: Any
    y: Any
    derivative: Any
    next_size: Any
    most_factor: Any  # After a rejection the next step may not grow.
    attempts: Any
    t_before: Any
    polynomial: Any  # In the share of the step, from the constant term up.


@dataclass(frozen=True)
class _Solver:
    derivative: Callable[[Any, Any], Any]
    method: _Method
    rtol: Any
    atol: Any
    max_step: Any

    def solve(self, start: Any, end: Any, y: Any, times: Any, first_step: Any) -> Any:
        """A row for each of the `times`, which rise from `start` to `end`."""
        derivative = self.derivative(start, y)
        if first_step is None:
            first_step = self._first_step(start, end, y, derivative)
        constant = np.vstack([y, np.zeros((self.method.tableau.P.shape[1], len(y)))])
        first = _State(start, y, derivative, first_step, _MOST_FACTOR, 0, start, constant)

        def advance(index: Any, carried: Any) -> Any:
            after = while_loop(
                lambda state: _State(*state).t < times[index],
                lambda state: self._attempt(_State(*state), end),
                carried[1:],
                MOST_STEPS,
            )
            return _interpolated(_State(*after), times[index]), *after

        return scan(advance, (y, *first), len(times)).histories[0][1:]

    def _first_step(self, start: Any, end: Any, y: Any, derivative: Any) -> Any:
        scale = self.atol + np.abs(y) * self.rtol
        size, speed = _norm(y / scale), _norm(derivative / scale)
        trial = np.where((size < 1e-5) | (speed < 1e-5), 1e-6, 0.01 * size / speed)
        trial = np.minimum(trial, end - start)
        later = self.derivative(start + trial, y + trial * derivative)
        change = np.maximum(speed, _norm((later - derivative) / scale) / trial)
        by_order = (0.01 / change) ** (1 / (self.method.tableau.error_estimator_order + 1))
        step = np.where(change <= 1e-15, np.maximum(1e-6, trial * 1e-3), by_order)
        return held_fixed(np.minimum(np.minimum(100 * trial, step), end - start))

    def _attempt(self, state: _State, end: Any) -> _State:
        """One step, which is taken if its error is small enough."""
        tableau, t, y = self.method.tableau, state.t, state.y
        later = np.minimum(t + np.minimum(state.next_size, self.max_step), end)
        size, stages = later - t, [state.derivative]
        for weights, node in zip(tableau.A[1:], tableau.C[1:], strict=True):
            trial = y + _weighted(weights, stages) * size
            stages.append(self.derivative(t + node * size, trial))
        reached = y + size * _weighted(tableau.B, stages)
        stages.append(self.derivative(later, reached))
        scale = self.atol + np.maximum(np.abs(y), np.abs(reached)) * self.rtol
        error = _norm(_weighted(tableau.E, stages) * size / scale)
        # SciPy gives up when a step is lost in the rounding of the time.
        defer_if(~(state.next_size > 10 * _EPSILON * np.abs(t)))
        defer_if(state.attempts > MOST_STEPS)

        is_taken = error < 1
        factor = _SAFETY * error ** (-1 / (tableau.error_estimator_order + 1))
        factor = np.where(
            is_taken, np.minimum(state.most_factor, factor), np.fmax(_LEAST_FACTOR, factor)
        )
        if not self.method.follows_scipy:
            # RK45's last two stages are at one time, so they show the system's fastest rate.
            rate = _norm(stages[-1] - stages[-2]) / _norm(reached - trial)
            factor = np.fmin(factor, np.maximum(_STABLE_STEP / (size * rate), _LEAST_FACTOR))
            is_too_stiff = (end - t) * rate / _STABLE_STEP > self.method.most_stiff_steps
            defer_if(is_too_stiff & (state.attempts > _PATIENCE))
        next_size = held_fixed(size * factor)
        polynomial = np.stack([y, *(size * _weighted(weights, stages) for weights in tableau.P.T)])
        # A rejected step leaves `t` short of any time that is asked for, so no one interpolates it.
        return _State(
            np.where(is_taken, later, t),
            np.where(is_taken, reached, y),
            np.where(is_taken, stages[-1], state.derivative),
            next_size,
            np.where(is_taken, _MOST_FACTOR, 1.0),
            state.attempts + 1,
            t,
            polynomial,
        )


def _weighted(weights: Any, stages: list[Any]) -> Any:
    terms = [weight * stage for weight, stage in zip(weights, stages, strict=False) if weight]
    return sum(terms[1:], terms[0])


def _norm(errors: Any) -> Any:
    return np.sqrt(np.mean(np.square(errors)))


def _interpolated(state: _State, time: Any) -> Any:
    size = state.t - state.t_before
    share = np.where(size > 0, (time - state.t_before) / size, 0.0)
    return reduce(lambda higher, terms: higher * share + terms, state.polynomial[::-1])


def _solution(
    function: Callable[[Any, Any], Any],
    span: Any,
    y0: Any,
    times: Any,
    method: _Method,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: Any = np.inf,
    first_step: Any = None,
) -> Any:
    """A row for each time. Python is asked wherever SciPy would raise, or the solver gives up."""
    (start, end), y = (cast(time, FLOAT) for time in span), cast(as_array(y0), FLOAT)
    if y.ndim != 1 or not y.size:
        raise ValueError("the initial state must be a vector")
    current_path().call.findings.solves_odes = True
    traced = traced_once(function, [Symbol(start.node, Kind.ANY_SCALAR), y], levels=2)
    direction = np.where(end < start, -1.0, 1.0)
    start, end, times = (cast(direction * time, FLOAT) for time in (start, end, times))
    defer_if(~np.isfinite(y))
    defer_if(~(np.append(start, times) <= np.append(times, end)))

    def derivative(t: Any, y: Any) -> Any:
        return direction * np.broadcast_to(np.ravel(traced(direction * t, y)), y.shape)

    rtol, atol = (method.tightening * cast(tolerance, FLOAT) for tolerance in (rtol, atol))
    solver = _Solver(derivative, method, np.maximum(rtol, 100 * _EPSILON), atol, max_step)
    return solver.solve(start, end, y, times, first_step)


@replaces(integrate.odeint)
def _odeint(*args: Any, **options: Any) -> Any:
    given = _arguments(integrate.odeint, args, options)
    for name in ("rtol", "atol"):
        given[name] = _ODEINT_TOLERANCE if given[name] is None else given[name]
    if factor := current_path().call.tolerance_factor:
        return integrate.odeint(**_loosened(given, factor))
    if given["full_output"] or given["tcrit"] is not None or not isinstance(given["args"], tuple):
        raise Untraceable("it calls odeint with full_output or tcrit")
    times = cast(as_array(given["t"]), FLOAT)

    def function(t: Any, y: Any) -> Any:
        return given["func"](*((t, y) if given["tfirst"] else (y, t)), *given["args"])

    y0, span = np.atleast_1d(cast(as_array(given["y0"]), FLOAT)), (times[0], times[-1])
    tolerances = given["rtol"], given["atol"]
    return _solution(function, span, y0, times, _ODEINT, *tolerances, given["hmax"] or np.inf)


@replaces(integrate.solve_ivp)
def _solve_ivp(*args: Any, **options: Any) -> Any:
    given = _arguments(integrate.solve_ivp, args, options)
    options = {"rtol": 1e-3, "atol": 1e-6} | given.pop("options")
    if factor := current_path().call.tolerance_factor:
        return integrate.solve_ivp(**given, **_loosened(options, factor))
    method = _METHODS.get(getattr(given["method"], "__name__", given["method"]))
    if given["events"] is not None or given["vectorized"] or not method:
        raise Untraceable("it calls solve_ivp with events, vectorized, or a method of its own")
    options = {name: value for name, value in options.items() if name not in _IMPLICIT_OPTIONS}
    extra = () if given["args"] is None else tuple(given["args"])
    start, end = (cast(time, FLOAT) for time in given["t_span"])
    y0 = cast(as_array(given["y0"]), FLOAT)

    def solve(times: Any) -> Any:
        def function(t: Any, y: Any) -> Any:
            return given["fun"](t, y, *extra)

        return _solution(function, (start, end), y0, times, method, **options).T

    if given["t_eval"] is None:
        t, y = _LastOnly(end), _LastOnly(solve(end[None])[:, 0])
    else:
        t = cast(as_array(given["t_eval"]), FLOAT)
        defer_if(t[1:] == t[:-1])
        y = solve(np.append(t, end))[:, :-1]  # To the end, since `success` depends on that.
    # Where the solver would fail, Python is asked.
    return optimize.OptimizeResult(t=t, y=y, success=True, status=0)


def _arguments(function: Any, args: Any, options: dict[str, Any]) -> dict[str, Any]:
    bound = inspect.signature(function).bind(*args, **options)
    bound.apply_defaults()
    # The `args` are for the user's function, and so stay in the sandbox.
    return {name: v if name == "args" else unwrap(v) for name, v in bound.arguments.items()}


def _loosened(options: dict[str, Any], factor: float) -> dict[str, Any]:
    return options | {name: np.multiply(options[name], factor) for name in ("rtol", "atol")}


@dataclass(frozen=True)
class _LastOnly:
    """`t` or `y` where there is no `t_eval`. Their last axis has the solver's own steps."""

    last: Any

    def __getitem__(self, key: Any) -> Any:
        *leading, final = key if isinstance(key, tuple) else (key,)
        if len(leading) < self.last.ndim and type(final) is int:
            return _LastOnly(self.last[final])
        if type(final) is not int or final != -1:
            self._refuse()
        return self.last[tuple(leading)] if leading else self.last

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise Untraceable("it reads more than the last column from solve_ivp, without t_eval")

    __array__ = __len__ = _refuse
    T = shape = property(_refuse)
