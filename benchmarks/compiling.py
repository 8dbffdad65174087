"""What `scipy.stats` costs a compiled model, what its gradient costs, and how loops scale.

    python benchmarks/compiling.py [POSTERIORDB]

The first table is of models with loops and ODEs, on made-up data of several sizes. The second needs
a checkout of posteriordb. Each of its models is compiled as written, and again with its
`scipy.stats` calls written out in NumPy, with no checks.
Times are CPU time for one evaluation, in calls of four, as when four chains run.
"""

import ctypes
import os
import sys
import tempfile
import time
from pathlib import Path
from types import FunctionType, SimpleNamespace

import numba
import numpy as np
import pandas as pd
from posteriors import datasets, on_a_vector
from real_posteriors import reference_for
from scipy import integrate, special, stats

from mhlab.compiler.compiling import compile_function, compile_gradient
from mhlab.compiler.lowering import compile_traced
from mhlab.compiler.routine import Sizes
from mhlab.model.data import as_data

CHAINS, ROUNDS, SECONDS_A_ROUND = 4, 15, 0.005
_ROUTINE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)


def normal(x, loc=0.0, scale=1.0):
    return -0.5 * ((x - loc) / scale) ** 2 - np.log(scale) - 0.5 * np.log(2 * np.pi)


def cauchy(x, loc=0.0, scale=1.0):
    return -np.log1p(((x - loc) / scale) ** 2) - np.log(np.pi * scale)


def gamma(x, a, scale=1.0):
    return (a - 1) * np.log(x) - x / scale - (special.gammaln(a) + a * np.log(scale))


def binomial(k, n, p):
    return np.log(special.binom(n, k)) + k * np.log(p) + (n - k) * np.log1p(-p)


BY_HAND = SimpleNamespace(
    norm=SimpleNamespace(logpdf=normal),
    cauchy=SimpleNamespace(logpdf=cauchy),
    gamma=SimpleNamespace(logpdf=gamma),
    binom=SimpleNamespace(logpmf=binomial),
)


def body(function, data, x, _noise):
    return function(x, data), None


@numba.njit
def repeat(routine, calls, x, constants, out, scratch):
    for _ in range(calls):
        routine(CHAINS, x, x, constants, out, scratch)


def nanoseconds(routines, points):
    """The least of several rounds, taken in turn, so that a busy spell hits all alike."""
    out = np.empty((CHAINS, points.shape[1] + 1))

    def seconds(routine, calls):
        arrays = (points, routine.constants, out, np.empty(routine.scratch_size))
        began = time.process_time()
        repeat(_ROUTINE(routine.address), calls, *(array.ctypes.data for array in arrays))
        return (time.process_time() - began) / calls

    calls = 1
    for _ in range(3):  # The first estimates include compiling, and the cost of the call itself.
        calls = 1 + int(SECONDS_A_ROUND / seconds(routines[0], calls))
    count = ROUNDS if calls > 1 else 2  # A long call evens out the noise by itself.
    rounds = [[seconds(routine, calls) for routine in routines] for _ in range(count)]
    return 1e9 * np.min(rounds, axis=0) / CHAINS


def measure(function, data, mean, sd, by_hand=None):
    by_hand = by_hand or FunctionType(function.__code__, function.__globals__ | {"stats": BY_HAND})
    data, sizes = as_data(data), Sizes(len(mean))
    points = mean + 0.1 * sd * np.random.default_rng(0).normal(size=(CHAINS, len(mean)))
    began = time.process_time()
    code = compile_function(body, (function, data), sizes, points)
    compiling = time.process_time() - began
    hand = compile_function(body, (by_hand, data), sizes, points)
    np.testing.assert_allclose(code.fast(points), hand.fast(points), 1e-9)
    gradient = compile_gradient(body, (function, data), sizes)
    times = nanoseconds([code.fast, hand.fast, gradient or code.fast], points)
    return {
        "compiled": code.compiled,
        "compile_s": compiling,
        "as_written_ns": times[0],
        "by_hand_ns": times[1],
        "over_by_hand": times[0] / times[1],
        "gradient_over_density": times[2] / times[0] if gradient else np.nan,
    }


def garch(x, data):
    variance = np.ones(len(data.y))
    for t in range(1, len(data.y)):
        variance[t] = x[0] + x[1] * data.y[t - 1] ** 2 + x[2] * variance[t - 1]
    return stats.norm.logpdf(data.y, 0, np.sqrt(variance)).sum()


def kalman_filter(x, data):
    move, state, spread, total = np.array([[1, 1], [0, x[0]]]), np.zeros(2), np.eye(2), 0
    for y in data.y:
        state, spread = move @ state, move @ spread @ move.T + x[1] * np.eye(2)
        error, variance = y - state[0], spread[0, 0] + x[2]
        total += stats.norm.logpdf(error, 0, np.sqrt(variance))
        state = state + spread[0] * error / variance
        spread = spread - np.outer(spread[0], spread[0]) / variance
    return total


def keplers_equation(x, data):
    total = 0
    for y in data.y:
        angle, step = y, 1.0
        while abs(step) > 1e-10:
            step = (angle - x[0] * np.sin(angle) - y) / (1 - x[0] * np.cos(angle))
            angle -= step
        total += np.cos(angle)
    return total


def epidemic(x, data):
    def change(state, _t):
        infections = 3 * x[0] * state[0] * state[1]
        return [-infections, infections - x[1] * state[1]]

    states = integrate.odeint(change, [0.99, 0.01], np.linspace(0, 30, len(data.y)))
    return stats.norm.logpdf(data.y, states[:, 1], x[2]).sum()


def measure_loop(function, rows):
    """Python is timed on the short data alone, since it would take minutes on the long."""
    data, sizes = as_data({"y": np.random.default_rng(0).normal(size=rows)}), Sizes(3)
    points = np.full((CHAINS, 3), 0.3)
    began = time.process_time()
    density = compile_traced(body, (function, data), sizes)
    compiling = time.process_time() - began
    gradient = compile_traced(body, (function, data), sizes, with_gradient=True)
    times = nanoseconds([density, gradient], points)
    began = time.process_time()
    function(points[0], as_data({"y": data.y[:1_000]}))
    in_python = time.process_time() - began
    return {
        "compile_s": compiling,
        "density_us": times[0] / 1e3,
        "python_us": 1e6 * in_python if rows <= 1_000 else np.nan,
        "gradient_over_density": times[1] / times[0],
        "gradient_mb": 8 * gradient.scratch_size / 1e6,
    }


def show(rows):
    print(pd.DataFrame.from_dict(rows, orient="index").round(2).to_string(), end="\n\n")


def main(posteriordb=None):
    measure_loop(garch, 10)  # The first call loads the rules.
    loops = garch, kalman_filter, keplers_equation, epidemic
    show({(f.__name__, n): measure_loop(f, n) for f in loops for n in (100, 1_000, 1_000_000)})
    if posteriordb:
        rows = {}
        for name in on_a_vector.BOUNDS:
            data, reference = datasets.load(Path(posteriordb), name), reference_for(name)
            mean, sd = reference["mean"].to_numpy(), reference["sd"].to_numpy()
            rows[name] = measure(getattr(on_a_vector, name), data, mean, sd)
        show(rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        os.environ["MHLAB_CACHE"] = empty
        main(*sys.argv[1:])
