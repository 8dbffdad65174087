"""What `scipy.stats` costs a compiled model, and what its gradient costs.

    python benchmarks/compiling.py FOLDER

FOLDER holds a `models.py` with `BOUNDS`, which is keyed by name, and `load(name)`, which returns a
log-density `f(x, data)`, its data, its bounds, and the posterior's means and sds. Each model is
compiled as written, and again with its `scipy.stats` calls written out in NumPy, with no checks.
Times are CPU nanoseconds for one evaluation, in calls of four, as when four chains run.
"""

import ctypes
import runpy
import sys
import time
from pathlib import Path
from types import FunctionType, SimpleNamespace

import numba
import numpy as np
import pandas as pd
from scipy import special

from mhlab.compiler.compiling import compile_function, compile_gradient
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

    calls = 1 + int(SECONDS_A_ROUND / min(seconds(routines[0], 100) for _ in range(2)))
    rounds = [[seconds(routine, calls) for routine in routines] for _ in range(ROUNDS)]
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
        "form": code.form,
        "compile_s": compiling,
        "as_written_ns": times[0],
        "by_hand_ns": times[1],
        "over_by_hand": times[0] / times[1],
        "gradient_over_density": times[2] / times[0] if gradient else np.nan,
    }


def main(folder):
    models, rows = runpy.run_path(str(Path(folder) / "models.py")), {}
    for name in models["BOUNDS"]:
        function, data, _, mean, sd = models["load"](name)
        rows[name] = measure(function, data, mean, sd)
    print(pd.DataFrame.from_dict(rows, orient="index").round(2).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
