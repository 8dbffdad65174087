"""Times the pipeline beside an earlier release, and beside BlackJAX + ArviZ.

python benchmarks/pipeline.py [--before COMMIT_OR_FOLDER] [--peer PYTHON] [COMPARISON...]
"""

import argparse
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
RELEASE = "67a047b"  # mhlab 0.2.0
CORES = len(os.sched_getaffinity(0))
_NOT_SOURCE = shutil.ignore_patterns(".*", "results", "*_results", "*.nb[ic]", "docs", "tests")
_REPEATS = 3  # Of the short runs. The best one counts.
_ERRORS = 4.5  # Monte Carlo errors, between our summary table and the peer's.


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


class Comparison(NamedTuple):
    work: str
    rival: str
    theirs: Cost
    ours: Cost


def timed(*words: Any, cwd: Path, **variables: Any) -> Cost:
    environment = os.environ | {key: str(value) for key, value in variables.items()}
    before, began = sum(os.times()[2:4]), time.perf_counter()
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=environment, capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    return Cost(time.perf_counter() - began, sum(os.times()[2:4]) - before)


class Checkout:
    """A copy of a commit or a folder, with no results and no compiled models or loops."""

    def __init__(self, source: str | Path, scratch: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=scratch), "checkout")
        if Path(source).is_dir():
            shutil.copytree(source, self.folder, ignore=_NOT_SOURCE)
        else:
            archive = subprocess.check_output(["git", "archive", source], cwd=ROOT)
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(self.folder, filter="data")
            shutil.rmtree(self.folder / "results")
        self.run("compileall", "-q", "src")

    def run(self, module: str, *words: Any) -> Cost:
        places = {"PYTHONPATH": self.folder / "src", "MHLAB_CACHE": self.folder / "cache"}
        return timed(sys.executable, "-m", module, *words, cwd=self.folder, **places)

    def run_study(self, study: Path, afresh: bool = True) -> Cost:
        if afresh:
            shutil.rmtree(study.with_name("study_results"), ignore_errors=True)
        return self.run("mhlab", "run", study)


def best_in_turns(*runs: Callable[[], Cost]) -> list[Cost]:
    """After a first turn, which fills the caches."""
    turns = [[run() for run in runs] for _ in range(1 + _REPEATS)][1:]
    return [Cost(*np.min(costs, axis=0)) for costs in zip(*turns, strict=True)]


def rival_name(options: argparse.Namespace) -> str:
    return "mhlab 0.2.0" if options.before == RELEASE else options.before


def example(options: argparse.Namespace, scratch: Path) -> Comparison:
    old, new = Checkout(options.before, scratch), Checkout(ROOT, scratch)
    study = old.folder / "examples/remaining_life/study.yaml"
    costs = best_in_turns(lambda: old.run_study(study), lambda: new.run_study(study))
    return Comparison("the example study", rival_name(options), *costs)


def rerun(_options: argparse.Namespace, scratch: Path) -> Comparison:
    new = Checkout(ROOT, scratch)

    def study_with(rows: int) -> Callable[[], Cost]:
        (folder := scratch / f"rows {rows}").mkdir()
        values = np.random.default_rng(0).normal(size=(rows, 3))
        pd.DataFrame(values, columns=["y", "a", "b"]).to_csv(folder / "data.csv", index=False)
        model = "def log_density(x, data):\n    return -0.5 * ((data.y - x[0]) ** 2).sum()\n"
        (folder / "model.py").write_text(model)
        (folder / "study.yaml").write_text(
            "{model: model.py, data: data.csv, parameters: {mu: }, starts: {a: {mu: 0}}, "
            "steps: 300, seeds: 2}"
        )
        return lambda: new.run_study(folder / "study.yaml", afresh=False)

    costs = best_in_turns(study_with(40), study_with(10**6))
    return Comparison("a rerun with nothing to do, on a million rows", "on 40 rows", *costs)


def chains(options: argparse.Namespace, scratch: Path) -> Comparison:
    new, summary = Checkout(ROOT, scratch), "results/tables/summary.csv"
    for path in new.folder.glob("papers/*/study.yaml"):
        path.write_text(re.sub(r"  auto:.*\n(    .*\n)+", "", path.read_text()))
    theirs = timed(options.peer, "papers_in_blackjax.py", scratch / "peer.csv", cwd=HERE)
    ours = new.run("snakemake", summary, "--cores", CORES)
    peer, own = pd.read_csv(scratch / "peer.csv"), pd.read_csv(new.folder / summary)
    errors = np.hypot(peer["mean_spread"], own["mean_spread"]) / np.sqrt(own["seeds"])
    if not ((peer["mean"] - own["mean"]).abs() < _ERRORS * errors).all():
        raise AssertionError("the two summary tables disagree")
    return Comparison(
        "the papers' 12 variants and summary.csv, cold", "BlackJAX + ArviZ", theirs, ours
    )


def everything(options: argparse.Namespace, scratch: Path) -> Comparison:
    costs = [
        Checkout(source, scratch).run("snakemake", "--cores", CORES)
        for source in (options.before, ROOT)
    ]
    return Comparison("the whole pipeline, cold", rival_name(options), *costs)


COMPARISONS = {function.__name__: function for function in (example, rerun, chains, everything)}


def side_by_side(words: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(usage=__doc__.splitlines()[-1])
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(COMPARISONS)}")
    parser.add_argument("--before", default=RELEASE)
    parser.add_argument("--peer", default=sys.executable, help="a Python that has BlackJAX")
    options = parser.parse_args(words or [])
    with tempfile.TemporaryDirectory() as scratch:
        found = [COMPARISONS[name](options, Path(scratch)) for name in options.names or COMPARISONS]
    return pd.DataFrame(
        {
            "work": work,
            "against": rival,
            "its seconds": theirs.seconds,
            "our seconds": ours.seconds,
            "times as fast": theirs.seconds / ours.seconds,
            "by CPU time": theirs.cpu_seconds / ours.cpu_seconds,
        }
        for work, rival, theirs, ours in found
    )


if __name__ == "__main__":
    print(side_by_side(sys.argv[1:]).round(2).to_string(index=False))
