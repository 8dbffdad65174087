"""What several test files share."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = ROOT / "tests/plain_study"
# In Monte Carlo errors. The suite makes about 1,000 such comparisons, each from 64 chains or more.
ERRORS = 4.5


def errors_off(per_chain, expected):
    """How many standard errors the chains' average is from `expected`. Chains are independent."""
    per_chain = np.asarray(per_chain, dtype=float)
    error = per_chain.std(axis=0, ddof=1) / np.sqrt(len(per_chain))
    return np.abs(per_chain.mean(axis=0) - expected) / error


def worst_error(draws, marginal):
    """The common harness: each coordinate's mean, variance and three quantiles."""
    mean = marginal.mean()
    checks = [(draws, mean), ((draws - mean) ** 2, marginal.var())]
    checks += [(draws < marginal.ppf(share), share) for share in (0.1, 0.5, 0.9)]
    return max(errors_off(values.mean(axis=1), expected).max() for values, expected in checks)


def words_for(module, *words):
    return [sys.executable, "-m", module, *map(str, words)]


def command(module, *words, **options):
    done = subprocess.run(words_for(module, *words), capture_output=True, text=True, **options)
    done.output = done.stderr + done.stdout
    return done


def succeed(module, *words, **options):
    done = command(module, *words, **options)
    assert done.returncode == 0, done.output
    return done.output


def read_table(folder, name):
    return pd.read_csv(folder / f"tables/{name}.csv", dtype={"start": str})


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def written_times(folder, pattern="**/*"):
    return {path: path.stat().st_mtime_ns for path in folder.glob(pattern) if path.is_file()}
