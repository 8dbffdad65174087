"""What needs a fresh process: the first call, memory and scaling."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from samplers import mhlab_ways
from targets import TARGETS, Target, regression

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
_CALL = "from samplers import *; from targets import *; SAMPLERS[{!r}](TARGETS[{!r}], {}, {})[0](0)"
# A child's peak memory starts from its parent's, so a small process stands in between.
_WATCH = (
    "import resource, subprocess, sys, time; t = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr); "
    "print(time.perf_counter() - t, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)"
)


def measure(*words: Any, cwd: Path = HERE, **variables: Any) -> tuple[float, float]:
    """Seconds, and the peak MB of the largest process."""
    environment = {k: v for k, v in os.environ.items() if k != "XLA_FLAGS"} | {
        k: str(v) for k, v in variables.items()
    }
    command = [sys.executable, "-c", _WATCH, sys.executable, *map(str, words)]
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, megabytes = map(float, done.stdout.split())
    return seconds, megabytes


def first_call() -> pd.DataFrame:
    def seconds(sampler: str, name: str, *empty_caches: str) -> float:
        times = []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as scratch:
                times.append(
                    measure(
                        "-c",
                        _CALL.format(sampler, name, 1, 10_000),
                        **dict.fromkeys(empty_caches, scratch),
                    )[0]
                )
        return float(np.median(times))

    return pd.DataFrame(
        {
            "target": name,
            "BlackJAX": seconds("BlackJAX", name),
            "mhlab, first ever": seconds("mhlab", name, "MHLAB_CACHE", "NUMBA_CACHE_DIR"),
            "mhlab, new model": seconds("mhlab", name, "MHLAB_CACHE"),
            "mhlab, model seen before": seconds("mhlab", name),
        }
        for name in "ABC"
    )


def memory() -> pd.DataFrame:
    return pd.DataFrame(
        {"target": name, "draws": 80.0 * len(TARGETS[name].start)}
        | {
            sampler: measure("-c", _CALL.format(sampler, name, 1_000, 10_000))[1]
            for sampler in ("mhlab", "BlackJAX")
        }
        for name in "ABC"
    )


def scaling() -> pd.DataFrame:
    def library(chains: int = 4, steps: int = 5_000, rows: int = 1_000) -> float:
        target = Target(regression("logistic", rows), [0.5, -1.0, 0.3], 3 / rows**0.5)
        (way,), times = mhlab_ways(target, chains, steps), []
        for seed in range(3):
            began = time.perf_counter()
            way(seed)
            times.append(time.perf_counter() - began)
        return min(times)

    def study(seeds: int) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = shutil.copytree(
                ROOT / "examples/remaining_life",
                Path(scratch, "s"),
                ignore=shutil.ignore_patterns("*_results"),
            )
            text = (folder / "study.yaml").read_text().replace("seeds: 2", f"seeds: {seeds}")
            (folder / "study.yaml").write_text(text)
            return measure("-m", "mhlab", "run", folder / "study.yaml")

    small, large = study(10), study(100)
    rows = [
        ("library: 16 to 160 chains, seconds", library(chains=16), library(chains=160)),
        (
            "library: 50,000 to 500,000 steps, seconds",
            library(steps=50_000),
            library(steps=500_000),
        ),
        ("library: 1,000 to 10,000 rows, seconds", library(), library(rows=10_000)),
        ("library: 10,000 to 100,000 rows, seconds", library(rows=10_000), library(rows=100_000)),
        ("mhlab run: 10 to 100 seeds, seconds", small[0], large[0]),
        ("mhlab run: 10 to 100 seeds, peak MB of a job", small[1], large[1]),
    ]
    table = pd.DataFrame(rows, columns=["ten times the work", "before", "after"])
    return table.assign(ratio=table["after"] / table["before"])
