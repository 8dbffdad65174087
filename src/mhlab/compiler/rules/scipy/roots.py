"""`brentq`, and `root_scalar` where it would call that (Brent 1973, chapter 4).

It takes SciPy's own steps, so in a bracket with several roots it finds the same one. The gradient
is that of the exact root, by the implicit function theorem.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from mhlab.compiler.graph import FLOAT, Untraceable
from mhlab.compiler.graph.primitives import held_fixed
from mhlab.compiler.passes.differentiate import gradient
from mhlab.compiler.tracing.functional import traced_once, while_loop
from mhlab.compiler.tracing.proxy import unwrap
from mhlab.compiler.tracing.registry import replaces
from mhlab.compiler.tracing.symbol import Kind, Symbol, cast, defer_if, is_traced

_XTOL, _RTOL, _MAXITER = 2e-12, 4 * np.finfo(float).eps, 100  # SciPy's defaults.


class _Search(NamedTuple):
    """Three points, each as the pair of x and f(x). The root lies between the first two."""

    best: Any
    opposite: Any
    previous: Any
    step: Any
    step_before: Any


@replaces(optimize.brentq)
def _brentq(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: Any = _XTOL,
    rtol: Any = _RTOL,
    maxiter: int = _MAXITER,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    args, (a, b) = args if isinstance(args, tuple) else (args,), unwrap((a, b))
    if not (is_traced(a, b) or is_traced(unwrap(f(float(a), *args)))):  # It is on the data alone.
        return optimize.brentq(f, a, b, args, xtol, rtol, maxiter, full_output, disp)
    if full_output:
        raise Untraceable("it calls brentq with full_output")
    a, b = (cast(end, FLOAT, Kind.PYTHON_SCALAR) for end in (a, b))
    traced = traced_once(lambda x: f(x, *args), [a], levels=1)

    def residual(x: Any) -> Any:
        defer_if(np.isnan(value := traced(x).reshape(())))
        return value

    root = held_fixed(_root(residual, a, b, xtol, rtol, maxiter))
    rest = residual(root)
    derivative = held_fixed(Symbol(gradient(rest.node, root.node)))
    # This subtracts zero, but a zero whose gradient is minus that of the root.
    return Symbol((root - (rest - held_fixed(rest)) / derivative).node, Kind.PYTHON_SCALAR)


@replaces(optimize.root_scalar)
def _root_scalar(
    f: Any, args: Any = (), method: Any = None, bracket: Any = None, **options: Any
) -> Any:
    if bracket is None or method not in (None, "brentq") or options.keys() - {"xtol", "rtol"}:
        return optimize.root_scalar(f, args, method, unwrap(bracket), **options)
    root = _brentq(f, *bracket[:2], args, **options)  # Where it fails, Python is asked.
    return optimize.OptimizeResult(root=root, converged=True, flag="converged")


def _root(f: Callable[[Any], Any], a: Any, b: Any, xtol: Any, rtol: Any, maxiter: int) -> Any:
    def tolerance(search: _Search) -> Any:
        return (xtol + rtol * np.abs(search.best[0])) / 2

    def goes_on(state: Any) -> Any:
        search = _Search(*state)
        (x, value), (other, _) = search.best, search.opposite
        return (value != 0) & (np.abs(other - x) / 2 >= tolerance(search))

    def advance(state: Any) -> _Search:
        search = _Search(*state)
        least, (x, _) = tolerance(search), search.best
        half, trial = (search.opposite[0] - x) / 2, _interpolated_step(search)
        is_closing_in = np.abs(search.best[1]) < np.abs(search.previous[1])
        longest = np.minimum(np.abs(search.step_before), 3 * np.abs(half) - least) / 2
        is_taken = is_closing_in & (np.abs(search.step_before) > least) & (np.abs(trial) < longest)
        step, before = np.where(is_taken, trial, half), np.where(is_taken, search.step, half)
        x = x + np.where(np.abs(step) > least, step, np.copysign(least, half))
        return _bracketed(_Search(np.stack([x, f(x)]), search.opposite, search.best, step, before))

    first, second = (np.stack([end, f(end)]) for end in (a, b))
    defer_if((np.sign(first[1]) * np.sign(second[1]) > 0) | (xtol <= 0) | (rtol < _RTOL))
    start = _bracketed(_Search(second, first, first, b - a, b - a))
    root, _ = _Search(*while_loop(goes_on, advance, start, maxiter - 1)).best
    return np.where(first[1] == 0, a, root)


def _bracketed(search: _Search) -> _Search:
    """After a step: the sign changes between `best` and `opposite`, and `best` is nearer to 0."""
    best, opposite, previous, step, step_before = search
    has_crossed = np.sign(best[1]) * np.sign(previous[1]) < 0
    opposite = np.where(has_crossed, previous, opposite)
    steps = (np.where(has_crossed, best[0] - previous[0], own) for own in (step, step_before))
    swaps = np.abs(opposite[1]) < np.abs(best[1])
    points = ((opposite, best), (best, opposite), (best, previous))
    return _Search(*(np.where(swaps, new, old) for new, old in points), *steps)


def _interpolated_step(search: _Search) -> Any:
    """Along the secant, or the inverse parabola if the three points differ."""
    (x, value), (x_opposite, opposite), (x_previous, previous) = search[:3]
    near, far = (previous - value) / (x_previous - x), (opposite - value) / (x_opposite - x)
    parabolic = -value * (opposite * far - previous * near) / (far * near * (opposite - previous))
    return np.where(x_previous == x_opposite, -value / near, parabolic)
