"""mhlab with its default settings."""

import numpy as np
from posteriors import by_name, on_a_vector
from protocol import CHAINS, Job, cpu_seconds

import mhlab


def starts(bounds, seed):
    """Uniform in (-1, 1) on the unconstrained scale."""
    states = np.random.default_rng(seed).uniform(-1, 1, (CHAINS, len(bounds)))
    for state, (lower, upper) in zip(states.T, bounds, strict=True):
        if lower is not None and upper is not None:
            state[:] = lower + (upper - lower) / (1 + np.exp(-state))
        elif lower is not None or upper is not None:
            state[:] = upper - np.exp(state) if lower is None else lower + np.exp(state)
    return states


def sample(job, seed):
    settings = {"data": job.columns, "seed": seed, "progress": False}
    if (bounds := on_a_vector.BOUNDS.get(job.posterior)) is None:
        return mhlab.sample(getattr(by_name, job.posterior)(job.columns), **settings)
    log_density = getattr(on_a_vector, job.posterior)
    return mhlab.sample(log_density, start=starts(bounds, seed), bounds=bounds, **settings)


def main():
    job, fresh = Job(), None
    for seed in range(1, job.seeds + 1):
        began = cpu_seconds()
        run = sample(job, seed)
        seconds = cpu_seconds() - began
        if fresh is None:
            print(run.summary())
            fresh = cpu_seconds()
        results = {"draws": run.draws, "names": run.names, "converged": run.converged}
        job.save("mhlab", seconds=seconds, fresh=fresh, **results)
        if seconds > 10 and seed >= 3:  # A long run gets three seeds.
            break


if __name__ == "__main__":
    main()
