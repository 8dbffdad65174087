"""Kills runs of the example study at random moments, starts them again, and compares the tables.

python benchmarks/interruptions.py [RUNS [STUDY.yaml]]
"""

import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import psutil

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/remaining_life/study.yaml"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def run_with_kills(study: Path, out: Path, delays: Iterable[float], with_jobs: bool = True) -> int:
    """Kill the command after each delay, then let it finish. Returns how many kills landed."""
    words, kills = [sys.executable, "-m", "mhlab", "run", str(study), "--out", str(out)], 0
    for delay in delays:
        with subprocess.Popen(words, start_new_session=True, **QUIET) as run:
            try:
                run.wait(delay)
            except subprocess.TimeoutExpired:
                jobs = psutil.Process(run.pid).children(recursive=True) if with_jobs else []
                (os.killpg if with_jobs else os.kill)(run.pid, signal.SIGKILL)
                for job in jobs:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        job.kill()
                kills += 1
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return kills


def tables(out: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in out.glob("tables/*")}


def main(runs: int | str = 20, study: Path | str = EXAMPLE) -> int:
    moments, failures = random.Random(0), 0
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        run_with_kills(Path(study), clean := Path(scratch, "clean"), [])
        length, killed = time.perf_counter() - began, 0
        while killed < int(runs):
            # Every other time only the command is killed, and must take its jobs with it.
            delay, out = moments.uniform(0, length), Path(tempfile.mkdtemp(dir=scratch))
            if not run_with_kills(Path(study), out, [delay], with_jobs=killed % 2 == 0):
                length = delay  # It had finished: a run is shorter than the first one was.
                continue
            killed += 1
            failures += (differs := tables(out) != tables(clean))
            found = "DIFFERENT" if differs else "identical"
            print(f"run {killed}: killed at {delay:.1f} s, {found} tables", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
