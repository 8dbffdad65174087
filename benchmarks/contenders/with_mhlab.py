"""mhlab with its default settings, on a posterior exactly as the folder's models.py has it."""

import runpy
from pathlib import Path

import numpy as np
from protocol import CHAINS, STARTS, Job, cpu_seconds

import mhlab


def starts(posterior, bounds, seed):
    """Uniform in (-1, 1) on the unconstrained scale."""
    if posterior in STARTS:
        rows = [np.hstack(list(start.values())) for start in STARTS[posterior]]
        return np.resize(rows, (CHAINS, len(bounds)))
    states = np.random.default_rng(seed).uniform(-1, 1, (CHAINS, len(bounds)))
    for state, (lower, upper) in zip(states.T, bounds, strict=True):
        if lower is not None and upper is not None:
            state[:] = lower + (upper - lower) / (1 + np.exp(-state))
        elif lower is not None or upper is not None:
            state[:] = upper - np.exp(state) if lower is None else lower + np.exp(state)
    return states


def sampler(file: Path):
    log_density, data, bounds, *_ = runpy.run_path(file.with_name("models.py"))["load"](file.stem)
    return lambda seed: mhlab.sample(
        log_density,
        start=starts(file.stem, bounds, seed),
        data=data,
        bounds=bounds,
        seed=seed,
        progress=False,
    )


def main():
    job = Job()
    sample = sampler(job.file)
    print(sample(0).summary())
    fresh = cpu_seconds()
    for seed in range(1, job.seeds + 1):
        began = cpu_seconds()
        run = sample(seed)
        seconds = cpu_seconds() - began
        job.save("mhlab", seconds=seconds, fresh=fresh, draws=run.draws, converged=run.converged)


if __name__ == "__main__":
    main()
