"""What predictions, the prior, the evidence and saved runs cost, at two sizes.

    python benchmarks/after_the_fit.py

Times are CPU seconds, with the sampler already compiled. The larger size needs 4 GB of memory.
"""

import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from scipy import stats

import mhlab

GROUPS = 12
# Steps a chain, rows of data, and new rows. The last two each make a prediction ten times as large.
SIZES = ((10_000, 240, 1_000), (10_000, 2_400, 10_000), (100_000, 240, 1_000))


def expected(level: Any, slope: Any, data: Any) -> Any:
    return level[data.group_index] + slope * data.t


def simulate(level: Any, slope: Any, noise: Any, data: Any, rng: Any) -> Any:
    return {"y": rng.normal(expected(level, slope, data), noise)}


MODEL = mhlab.Model(
    {"slope": {}, "noise": {"lower": 0}, "spread": {"lower": 0}, "level": {"labels": "group"}},
    log_prior=lambda slope, noise, spread: stats.norm.logpdf(slope, 0, 5) - noise - spread,
    log_population=lambda level, spread: stats.norm.logpdf(level, 0, spread),
    log_likelihood=lambda level, slope, noise, data: stats.norm.logpdf(
        data.y, expected(level, slope, data), noise
    ),
    simulate=simulate,
)


def table(rows: int) -> dict[str, Any]:
    rng, group = np.random.default_rng(rows), np.arange(rows) % GROUPS
    t = rng.normal(size=rows)
    return {"group": group, "t": t, "y": rng.normal(np.sin(group) + t)}


def timed(name: str, task: Callable[[], Any]) -> Any:
    began = time.process_time()
    result = task()
    print(f"  {name:24}{time.process_time() - began:8.2f} s", flush=True)
    return result


def measure(steps: int, rows: int, new_rows: int, path: Path) -> None:
    data, other = table(rows), table(new_rows)
    options: dict[str, Any] = {"data": data, "steps": steps, "seed": 1, "progress": False}
    print(f"4 chains of {steps:,} steps, {rows:,} rows, {new_rows:,} new rows")
    run = timed("sample", lambda: mhlab.sample(MODEL, **options))
    timed("sample_prior", lambda: mhlab.sample_prior(MODEL, **options))
    timed("evidence", run.evidence)
    timed("predict", lambda: run.predict(expected, data=other))
    timed("predict with rng", lambda: run.predict(simulate, data=other))
    tracemalloc.start()
    size = run.predict(expected, data=other)["derived"].nbytes
    print(f"  {'peak memory / result':24}{tracemalloc.get_traced_memory()[1] / size:8.2f}")
    tracemalloc.stop()
    timed("plot_pairs, drawn", lambda: run.plot_pairs().canvas.draw())
    timed("save", lambda: run.save(path))
    print(f"  {'file / draws':24}{path.stat().st_size / run.draws.nbytes:8.2f}")
    timed("load with the model", lambda: mhlab.load(path, MODEL, data=data))


def main() -> None:
    mpl.use("agg")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.nc")
        print("To compile and import, with no meaning:")
        measure(10_000, 240, GROUPS, path)
        for size in SIZES:
            measure(*size, path)


if __name__ == "__main__":
    main()
