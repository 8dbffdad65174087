"""What each part of `mhlab.Model` and `Run` costs, on small and large inputs.

    python benchmarks/models.py [ROWS ...]

Times are CPU seconds, with compiled code already cached. Memory is the peak that NumPy allocates.
"""

import math
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from scipy import stats

import mhlab

PARAMETERS: dict[str, Any] = {"shape": {"lower": 0}, "scale": {"lower": 0}}
GRID = np.linspace(0, 200, 100)
CALLS = [0]


def log_prior(shape: Any, scale: Any) -> Any:
    return -np.log(shape) - np.log(scale)


def traced(shape: Any, scale: Any, data: Any) -> Any:
    return stats.weibull_min.logpdf(data.hours, shape, scale=scale)


def numba(shape: Any, scale: Any, data: Any) -> Any:
    logs, rest = 0.0, scale
    while rest > 1:  # A loop whose length depends on a parameter cannot be traced.
        logs, rest = logs + math.log(2), rest / 2
    ratio = data.hours / scale
    return math.log(shape / rest) - logs + (shape - 1) * np.log(ratio) - ratio**shape


def python(shape: Any, scale: Any, data: Any) -> Any:
    CALLS[0] += 1
    ratio = data.hours / scale
    return np.log(shape / scale) + (shape - 1) * np.log(ratio) - ratio**shape


def seconds(task: Callable[[], Any]) -> float:
    began = time.process_time()
    task()
    return time.process_time() - began


def lifetimes(rows: int) -> dict[str, Any]:
    return {"hours": 80 * np.random.default_rng(0).weibull(2, rows)}


def by_name_over_on_x(likelihood: Callable[..., Any], steps: int) -> float:
    def on_x(x: Any, data: Any) -> Any:
        return log_prior(x[0], x[1]) + np.sum(likelihood(x[0], x[1], data))

    walk, model = (
        mhlab.RandomWalk(stats.norm(0, 0.1)),
        mhlab.Model(PARAMETERS, log_prior, likelihood),
    )
    options: dict[str, Any] = {"data": lifetimes(40), "space": "unconstrained", "steps": steps}
    options |= {"start": [2, 80], "seed": 1, "threads": 1, "progress": False}
    tasks = (
        lambda: mhlab.sample(model, walk, **options),
        lambda: mhlab.sample(on_x, walk, bounds=[(0, None)] * 2, **options),
    )
    named, plain = np.min([[seconds(task) for task in tasks] for _ in range(7)], axis=0)
    return float(named / plain)


def features(rows: int, folder: Path) -> None:
    model = mhlab.Model(
        PARAMETERS,
        log_prior,
        traced,
        derived=lambda shape, scale: {"b10": scale * (-np.log(0.9)) ** (1 / shape)},
        simulate=lambda shape, scale, rng: {"hours": scale * rng.weibull(shape, rows)},
        curves=lambda shape, scale: {"survival": (GRID, np.exp(-((GRID / scale) ** shape)))},
    )
    data, steps = lifetimes(rows), 10_000 if rows <= 10_000 else 500
    began = time.process_time()
    run = mhlab.sample(model, data=data, steps=steps, seed=1, progress=False)
    print(f"\n{rows:,} rows, 4 chains of {steps:,} steps")
    print(f"  {'sample':12}{time.process_time() - began:8.2f} s")
    tasks: dict[str, Callable[[], Any]] = {
        "starts": lambda: model.bind(data).start({}, np.random.default_rng(0)),
        "extend(100)": lambda: run.extend(100),
        "summary": run.summary,
        "compare": lambda: mhlab.compare({"weibull": run}),
        "sensitivity": run.sensitivity,
        "checks": run.checks,
        "curves": run.curves,
        "plot": run.plot,
        "to_arviz": run.to_arviz,
        "save": lambda: run.save(folder / "run.nc"),
    }
    for name, task in tasks.items():
        traced_memory = rows > 10_000  # Tracing slows small allocations, and would spoil the times.
        if traced_memory:
            tracemalloc.start()
        spent, peak = seconds(task), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"  {name:12}{spent:8.2f} s" + f"{peak / 1e6:8.0f} MB" * traced_memory, flush=True)


def main() -> None:
    mpl.use("agg")
    warnings.simplefilter("ignore")
    if len(sys.argv) == 1:
        print("Time by name, over the time on x")
        for likelihood, steps in ((traced, 100_000), (numba, 30_000), (python, 2_000)):
            print(f"  {likelihood.__name__:12}{by_name_over_on_x(likelihood, steps):8.2f}")
    with tempfile.TemporaryDirectory() as folder:
        for rows in map(int, sys.argv[1:] or (40, 10_000, 1_000_000)):
            features(rows, Path(folder))


if __name__ == "__main__":
    main()
