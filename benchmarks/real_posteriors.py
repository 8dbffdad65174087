"""mhlab's default settings on real posteriors, beside NUTS in nutpie and in NumPyro.

python benchmarks/real_posteriors.py FOLDER [--peers PYTHON] [--only NAME...] [--publish]

FOLDER holds models.py, whose `load(name)` gives a log-density, its data and its bounds; and for
each posterior NAME.json, with its `data` and its reference's `mean`, `sd` and least `ess`.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from publishing import PAGE, publish
from scipy import stats

import mhlab
from mhlab.analysis.diagnostics import summarise
from mhlab.reports.figures import style

CONTENDERS = Path(__file__).with_name("contenders")
PEERS = ("nutpie", "numpyro")
ERRORS = 4.5
SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000",
}


def assess(saved: Path, reference: dict) -> dict:
    with np.load(saved) as stored:
        run = dict(stored)
    table = summarise(run["draws"], list(map(str, range(len(reference["mean"])))), threads=1)
    error = np.hypot(table["mcse_mean"], np.array(reference["sd"]) / np.sqrt(reference["ess"]))
    errors = ((table["mean"] - reference["mean"]).abs() / error).fillna(np.inf)
    return {
        "sampler": str(run["sampler"]),
        "parameters": len(table),
        "converged": bool(run.get("converged", table["converged"].all())),
        "errors": errors.max(),
        "misses": [f"x[{index}]" for index in errors.index[errors > ERRORS]],
        "seconds": float(run["seconds"]),
        "rate": table["ess_bulk"].fillna(0).min() / run["seconds"],
        "fresh": float(run["fresh"]),
    }


def missed(misses: pd.Series) -> str:
    """The parameters whose means miss the reference, and in how many runs."""
    return ", ".join(
        f"{name} in {count}" for name, count in misses.explode().value_counts().items()
    )


def measure(
    file: Path, contender: str, python: str, seeds: int, cores: SimpleQueue, failures: list[str]
) -> list[dict]:
    """In a fresh process with one core to itself, and no compiled model in mhlab's cache."""
    core = cores.get()
    try:
        os.sched_setaffinity(0, {core})  # Of this thread, and so of the process that it starts.
        with TemporaryDirectory() as out, TemporaryDirectory() as cache:
            done = subprocess.run(
                [python, CONTENDERS / f"with_{contender}.py", file, out, str(seeds)],
                env=os.environ | SETTINGS | {"MHLAB_CACHE": cache},
                capture_output=True,
                text=True,
            )
            if done.returncode:
                failure = f"{contender} failed on {file.stem}"
                print(f"{failure}:\n{done.stderr[-5_000:]}", flush=True)
                failures.append(failure)
            reference = json.loads(file.read_text(encoding="utf-8"))
            rows = [assess(saved, reference) for saved in Path(out).iterdir()]
    finally:
        cores.put(core)
    for sampler, runs in pd.DataFrame(rows).groupby("sampler") if rows else ():
        print(
            f"{file.stem:17}{sampler:18}{runs['rate'].median():12,.0f} ESS/s  "
            f"{runs['seconds'].median():7.3f} s  fresh {runs['fresh'].median():5.1f} s  "
            f"converged {runs['converged'].sum()}/{len(runs)}  errors {runs['errors'].max():.1f}"
            f"  {missed(runs['misses'])}",
            flush=True,
        )
    return [{"posterior": file.stem, **row} for row in rows]


def comparison(runs: pd.DataFrame) -> pd.DataFrame:
    """A row per posterior. The peers get the best of their settings, on each measure apart."""
    ours = runs[runs["sampler"] == "mhlab"]
    table = (
        ours.assign(right=ours["converged"] & (ours["errors"] <= ERRORS))
        .groupby("posterior")
        .agg(
            parameters=("parameters", "first"),
            seeds=("right", "size"),
            converged=("converged", "sum"),
            right=("right", "sum"),
            misses=("misses", missed),
            rate=("rate", "median"),
            fresh=("fresh", "first"),
        )
    )
    peers = runs[runs["sampler"] != "mhlab"].sort_values("rate").groupby("posterior")
    best = peers.agg(
        peer=("sampler", "last"), peer_rate=("rate", "last"), peer_fresh=("fresh", "min")
    )
    table = table.join(best).sort_values("parameters", kind="stable").reset_index()
    return table.assign(
        ratio=table["rate"] / table["peer_rate"], time_ratio=table["fresh"] / table["peer_fresh"]
    )


@style.styled()
def chart(table: pd.DataFrame, runs: pd.DataFrame, path: Path) -> None:
    figure, (panel,) = style.new_figure(1, 1, 4.2)
    labels = table["posterior"] + " (" + table["parameters"].astype(str) + ")"
    rates = runs.groupby(["sampler", "posterior"])["rate"].median()
    for index, name in enumerate(("mhlab", "nutpie", "NumPyro")):
        own = rates[rates.index.get_level_values("sampler").str.startswith(name)]
        best = own.groupby("posterior").max().reindex(table["posterior"])
        marker, colour = style.MARKERS[index], style.colour(index)
        panel.plot(best.to_numpy(), labels, marker, color=colour, markersize=6, label=name)
    for label, row in zip(labels, table.itertuples(), strict=True):
        place = (max(row.rate, row.peer_rate), label)
        text = f"{row.ratio:.{int(row.ratio < 10)}f}x"
        panel.annotate(text, place, (7, 0), textcoords="offset points", va="center")
    style.log_scale(panel, "x")
    panel.set(
        xlabel="effective draws of the worst parameter, per CPU second",
        ylabel="posterior (parameters)",
        xlim=(None, 3 * rates.max()),
    )
    panel.invert_yaxis()
    panel.grid(axis="x", linewidth=0.3)
    style.legend_below(figure)
    figure.savefig(path, metadata={"Software": None})


def sections(table: pd.DataFrame, failures: list[str]) -> dict[str, pd.DataFrame | str]:
    headings = {
        "posterior": "posterior",
        "parameters": "parameters",
        "converged": f"converged, of {table['seeds'].max()}",
        "right": "and right",
        "misses": "misses",
        "rate": "mhlab, ESS/s",
        "peer_rate": "best NUTS, ESS/s",
        "peer": "which",
        "ratio": "ratio",
        "fresh": "mhlab, fresh s",
        "peer_fresh": "best NUTS, fresh s",
    }
    return {
        "posteriors": table[list(headings)].rename(columns=headings),
        "posterior ratios": (
            f"Against the best NUTS, the least ratio of ESS per second is "
            f"{table['ratio'].min():.1f}, and the geometric mean is "
            f"{stats.gmean(table['ratio']):.1f}. From a fresh process, mhlab takes "
            f"{stats.gmean(table['time_ratio']):.2f} of the best time, as the geometric mean."
            + "".join(f" {failure}." for failure in failures)
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", metavar="PYTHON", help="a Python with the `peers` extra")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="just these posteriors")
    parser.add_argument("--seeds", type=int, default=10, help="mhlab's; 0 runs the peers alone")
    parser.add_argument("--cores", type=int, default=2, help="how many samplers run at once")
    parser.add_argument("--publish", action="store_true", help=f"write into docs/{PAGE.name}")
    options = parser.parse_args()
    if options.publish and not (options.peers and options.seeds):
        parser.error("--publish needs every sampler, in one run")
    files = [options.folder / f"{name}.json" for name in options.only or ()]
    files = files or sorted(options.folder.glob("*.json"))
    # The largest go first, so that no core is left waiting for one at the end.
    files.sort(key=lambda file: -len(json.loads(file.read_text(encoding="utf-8"))["mean"]))
    pythons = dict.fromkeys(PEERS if options.peers else (), options.peers)
    pythons |= {"mhlab": sys.executable} if options.seeds else {}
    # The loop is compiled once after an install, which is no part of a model's time.
    for proposal in (mhlab.Auto(), mhlab.Hamiltonian()):
        mhlab.sample(lambda x: -x @ x, proposal, [0.0, 0.0], seed=1, progress=False)
    cores, failures = SimpleQueue(), []
    for core in sorted(os.sched_getaffinity(0))[-options.cores :]:
        cores.put(core)
    with ThreadPoolExecutor(cores.qsize()) as pool:
        jobs = [
            pool.submit(measure, file, contender, python, options.seeds, cores, failures)
            for file in files
            for contender, python in pythons.items()
        ]
    runs = pd.DataFrame(row for job in jobs for row in job.result())
    if not (options.peers and options.seeds):
        return
    table = comparison(runs)
    for name, content in sections(table, failures).items():
        publish(name, content) if options.publish else print(f"\n{name}\n{content}")
    if options.publish:
        chart(table, runs, PAGE.with_name("posteriors.png"))


if __name__ == "__main__":
    main()
