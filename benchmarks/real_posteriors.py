"""mhlab's default settings on real posteriors, beside NUTS in nutpie and in NumPyro.

python benchmarks/real_posteriors.py POSTERIORDB [--peers PYTHON] [--only NAME...] [--publish]

POSTERIORDB is a checkout of posteriordb, which has the data. The models and their reference values
are in posteriors/. A peer runs only the posteriors that its file in contenders/ has a model for.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from posteriors import datasets, on_a_vector
from publishing import PAGE, publish
from scipy import stats

import mhlab
from mhlab.analysis.diagnostics import summarise
from mhlab.reports.figures import style

HERE = Path(__file__).parent
PEERS = ("nutpie", "numpyro")
ERRORS = 4.5
SETTINGS = {
    "PYTHONPATH": os.pathsep.join([str(HERE), os.environ.get("PYTHONPATH", "")]),
    "OPENBLAS_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000",
}


def reference_for(posterior: str) -> pd.DataFrame:
    """By quantity: the reference `mean`, its Monte Carlo `error`, and the `sd` if it is known."""
    table = pd.read_csv(HERE / "posteriors/references.csv", index_col="quantity")
    return table[table["posterior"] == posterior]


def assess(saved: Path, posterior: str) -> dict:
    with np.load(saved) as stored:
        run = dict(stored)
    names = list(run["names"])
    if posterior in on_a_vector.BOUNDS:
        names = [f"x[{index}]" for index in range(len(names))]
    table = summarise(run["draws"], names, threads=1)
    reference = reference_for(posterior)
    found = table.loc[reference.index]
    errors = (found["mean"] - reference["mean"]) / np.hypot(found["mcse_mean"], reference["error"])
    return {
        "posterior": posterior,
        "sampler": str(run["sampler"]),
        "parameters": len(table),
        "converged": bool(run.get("converged", table["converged"].all())),
        "errors": max(errors.abs().fillna(np.inf), default=0.0),
        "seconds": float(run["seconds"]),
        "rate": table["ess_bulk"].fillna(0).min() / run["seconds"],
        "fresh": float(run["fresh"]),
    }


def measure(
    posterior: str, contender: str, python: str, options: argparse.Namespace, cores: SimpleQueue
) -> list[dict]:
    """In a fresh process with one core to itself, and no compiled model in mhlab's cache."""
    core = cores.get()
    try:
        os.sched_setaffinity(0, {core})  # Of this thread, and so of the process that it starts.
        with TemporaryDirectory() as out, TemporaryDirectory() as cache:
            script = HERE / f"contenders/with_{contender}.py"
            done = subprocess.run(
                [python, script, options.posteriordb, posterior, out, str(options.seeds)],
                env=os.environ | SETTINGS | {"MHLAB_CACHE": cache},
                capture_output=True,
                text=True,
            )
            if done.returncode:
                raise RuntimeError(f"{contender} failed on {posterior}:\n{done.stderr[-5_000:]}")
            rows = [assess(saved, posterior) for saved in Path(out).iterdir()]
    finally:
        cores.put(core)
    for sampler, runs in pd.DataFrame(rows).groupby("sampler") if rows else ():
        print(
            f"{posterior:17}{sampler:18}{runs['rate'].median():12,.0f} ESS/s  "
            f"{runs['seconds'].median():7.3f} s  fresh {runs['fresh'].median():5.1f} s  "
            f"converged {runs['converged'].sum()}/{len(runs)}  errors {runs['errors'].max():.1f}",
            flush=True,
        )
    return rows


def comparison(runs: pd.DataFrame) -> pd.DataFrame:
    """A row per posterior. The peers get the best of their settings, on each measure apart."""
    runs = runs.assign(right=runs["converged"] & (runs["errors"] <= ERRORS))
    ours, peers = runs[runs["sampler"] == "mhlab"], runs[runs["sampler"] != "mhlab"]
    table = ours.groupby("posterior").agg(
        parameters=("parameters", "first"),
        seeds=("right", "size"),
        converged=("converged", "sum"),
        right=("right", "sum"),
        rate=("rate", "median"),
        seconds=("seconds", "median"),
        fresh=("fresh", "first"),
    )
    best = peers.sort_values("rate").groupby("posterior")
    best = best.agg(
        peer=("sampler", "last"),
        peer_rate=("rate", "last"),
        peer_seconds=("seconds", "min"),
        peer_fresh=("fresh", "min"),
    )
    table = table.join(best).sort_values("parameters", kind="stable").reset_index()
    return table.assign(
        ratio=table["rate"] / table["peer_rate"],
        sooner=table["peer_seconds"] / table["seconds"],
        fresh_sooner=table["peer_fresh"] / table["fresh"],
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


def sections(table: pd.DataFrame) -> dict[str, pd.DataFrame | str]:
    headings = {
        "posterior": "posterior",
        "parameters": "parameters",
        "seeds": "seeds",
        "converged": "converged",
        "right": "and right",
        "rate": "mhlab, ESS/s",
        "peer_rate": "NUTS, ESS/s",
        "peer": "which NUTS",
        "ratio": "ratio",
        "seconds": "mhlab, s to an answer",
        "peer_seconds": "NUTS, s",
        "sooner": "times sooner",
    }
    raced = table.dropna(subset="peer")
    on_vector = raced["posterior"].isin(list(on_a_vector.BOUNDS))
    ratios = pd.DataFrame(
        {"posteriors": f"the {len(rows)} {kind}", "mhlab's lead in": measure}
        | {"geometric mean": stats.gmean(rows[column]), "least": rows[column].min()}
        for kind, rows in (("on a vector", raced[on_vector]), ("by name", raced[~on_vector]))
        for column, measure in (
            ("ratio", "ESS per second"),
            ("sooner", "time to an answer"),
            ("fresh_sooner", "time from a fresh process"),
        )
    )
    return {
        "posteriors": table[list(headings)].rename(columns=headings),
        "posterior ratios": ratios,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("posteriordb", type=Path)
    parser.add_argument("--peers", metavar="PYTHON", help="a Python with the `peers` extra")
    parser.add_argument("--only", nargs="+", choices=datasets.FILES, metavar="NAME")
    parser.add_argument("--seeds", type=int, default=10, help="mhlab's; 0 runs the peers alone")
    parser.add_argument("--cores", type=int, default=2, help="how many samplers run at once")
    parser.add_argument("--publish", action="store_true", help=f"write into docs/{PAGE.name}")
    options = parser.parse_args()
    if options.publish and not (options.peers and options.seeds):
        parser.error("--publish needs every sampler, in one run")
    pythons = dict.fromkeys(PEERS if options.peers else (), options.peers)
    pythons |= {"mhlab": sys.executable} if options.seeds else {}
    # The loop is compiled once after an install, which is no part of a model's time.
    for proposal in (mhlab.Auto(), mhlab.Hamiltonian()):
        mhlab.sample(lambda x: -x @ x, proposal, [0.0, 0.0], seed=1, progress=False)
    cores = SimpleQueue()
    for core in sorted(os.sched_getaffinity(0))[-options.cores :]:
        cores.put(core)
    with ThreadPoolExecutor(cores.qsize()) as pool:
        jobs = [
            pool.submit(measure, posterior, contender, python, options, cores)
            # The largest go first, so that no core is left waiting for one at the end.
            for posterior in options.only or reversed(datasets.FILES)
            for contender, python in pythons.items()
        ]
    runs = pd.DataFrame(row for job in jobs for row in job.result())
    if not (options.peers and options.seeds):
        return
    table = comparison(runs)
    for name, content in sections(table).items():
        publish(name, content) if options.publish else print(f"\n{name}\n{content.to_string()}")
    if options.publish:
        chart(table.dropna(subset="peer"), runs, PAGE.with_name("posteriors.png"))


if __name__ == "__main__":
    main()
