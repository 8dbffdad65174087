"""mhlab's default settings on real posteriors, beside NUTS in nutpie and in NumPyro.

python benchmarks/real_posteriors.py POSTERIORDB [--peers PYTHON] [--release CHECKOUT] [--resume]

POSTERIORDB is a checkout of posteriordb, which has the data. The models and their reference values
are in posteriors/. A peer runs only the posteriors that its file in contenders/ has a model for.
Each job's results are kept in build/, so that --resume can finish a run that failed or was stopped.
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
from typing import NamedTuple

import numpy as np
import pandas as pd
from posteriors import datasets, on_a_vector
from publishing import PAGE, publish
from scipy import stats

from mhlab.analysis.diagnostics import summarise
from mhlab.files import write_text
from mhlab.reports.figures import style

HERE = Path(__file__).parent
KEPT = HERE.parent / "build/real_posteriors"
PEERS = ("nutpie", "numpyro")
RELEASE = "mhlab 0.2.0"
ERRORS = 4.5
SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000",
}
# CPU seconds on one other machine: of RELEASE under seed 1, and of NUTS with 1,000 draws a chain on
# posteriordb's Stan program, without compiling. That was nutpie 0.16, or CmdStan for the ODE.
RECORDED = pd.DataFrame(
    {"release": [56, 7.2, 44, 69], "nuts": [32, 17, 68, 76]},
    index=["lotka_volterra", "hmm_drive", "prophet", "hier_2pl"],
)
# The loop is compiled once after an install, for each kind of move. That is no model's time.
COMPILE_THE_LOOP = """
import mhlab, numpy as np
normal, funnel = lambda x: -x @ x, lambda x: -x[0] * (x[0] + 2) - x[1:] @ x[1:] * np.exp(-x[0])
for density, proposal in (normal, None), (normal, mhlab.Hamiltonian()), (funnel, None):
    mhlab.sample(density, proposal, np.ones(5), seed=1, progress=False)
"""


class Contender(NamedTuple):
    name: str
    script: str  # In contenders/.
    python: str
    seeds: int
    source: str = ""  # Where it finds mhlab, if not where this process does.

    def run(self, *arguments: object, **variables: str) -> None:
        path = os.pathsep.join(filter(None, [self.source, str(HERE), os.getenv("PYTHONPATH")]))
        environment = os.environ | SETTINGS | variables | {"PYTHONPATH": path}
        command = [self.python, *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr[-5_000:])


def reference_for(posterior: str) -> pd.DataFrame:
    """By quantity: the reference `mean`, its Monte Carlo `error`, any known `sd`, and the `source`.

    The three scales of election88 that have four or five effects are left out. Their tails are so
    heavy that no Monte Carlo error could be trusted.
    """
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
        "errors": float(max(errors.abs().fillna(np.inf), default=0.0)),
        "seconds": float(run["seconds"]),
        "rate": float(table["ess_bulk"].fillna(0).min() / run["seconds"]),
        "fresh": float(run["fresh"]),
    }


def kept_file(posterior: str, contender: Contender) -> Path:
    return KEPT / f"{posterior}, {contender.name}, {contender.seeds} seeds.json"


def measure(posterior: str, contender: Contender, posteriordb: Path, cores: SimpleQueue) -> None:
    """In a fresh process with one core to itself, and no compiled model in mhlab's cache."""
    core = cores.get()
    try:
        os.sched_setaffinity(0, {core})  # Of this thread, and so of the process that it starts.
        with TemporaryDirectory() as out, TemporaryDirectory() as cache:
            script = HERE / "contenders" / contender.script
            contender.run(script, posteriordb, posterior, out, contender.seeds, MHLAB_CACHE=cache)
            rows = [assess(saved, posterior) for saved in Path(out).iterdir()]
    finally:
        cores.put(core)
    if contender.name == RELEASE:
        rows = [row | {"sampler": RELEASE} for row in rows]
    write_text(kept_file(posterior, contender), json.dumps(rows))
    for sampler, runs in pd.DataFrame(rows).groupby("sampler") if rows else ():
        print(
            f"{posterior:17}{sampler:18}{runs['rate'].median():12,.0f} ESS/s  "
            f"{runs['seconds'].median():7.3f} s  fresh {runs['fresh'].median():5.1f} s  "
            f"converged {runs['converged'].sum()}/{len(runs)}  errors {runs['errors'].max():.1f}",
            flush=True,
        )


def comparison(runs: pd.DataFrame) -> pd.DataFrame:
    """A row per posterior. The peers get the best of their settings, on each measure apart."""
    runs = runs.assign(right=runs["converged"] & (runs["errors"] <= ERRORS))
    ours, peers = runs[runs["sampler"] == "mhlab"], runs[~runs["sampler"].isin(["mhlab", RELEASE])]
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


def carried_over(runs: pd.DataFrame) -> pd.DataFrame:
    """The recorded times of NUTS, scaled by how much faster the release runs on this machine."""
    seconds = runs.groupby(["posterior", "sampler"])["seconds"].median().unstack()
    seconds = seconds.dropna(subset=RELEASE)
    nuts = (seconds[RELEASE] * RECORDED["nuts"] / RECORDED["release"]).dropna()
    sooner = nuts / seconds["mhlab"]
    table = pd.DataFrame(
        {
            "mhlab, s to an answer": seconds["mhlab"],
            f"{RELEASE}, s": seconds[RELEASE],
            "NUTS on the Stan program, s": nuts,
            "times sooner": sooner,
        }
    )
    table.loc["geometric mean"] = stats.gmean(table)
    return table.rename_axis("posterior").reset_index()


@style.styled()
def chart(table: pd.DataFrame, runs: pd.DataFrame, path: Path) -> None:
    figure, (panel,) = style.new_figure(1, 1, 4.2)
    labels = table["posterior"] + " (" + table["parameters"].astype(str) + ")"
    rates = runs[runs["sampler"] != RELEASE].groupby(["sampler", "posterior"])["rate"].median()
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


def run_jobs(jobs: list[tuple[str, Contender]], options: argparse.Namespace) -> pd.DataFrame:
    """Each is a posterior and who samples it. One that fails does not stop the others."""
    KEPT.mkdir(parents=True, exist_ok=True)
    for job in () if options.resume else jobs:
        kept_file(*job).unlink(missing_ok=True)
    waiting = [job for job in jobs if not kept_file(*job).exists()]
    for contender in {contender for _, contender in waiting if contender.name not in PEERS}:
        contender.run("-c", COMPILE_THE_LOOP)
    cores = SimpleQueue()
    for core in sorted(os.sched_getaffinity(0))[-options.cores :]:
        cores.put(core)
    with ThreadPoolExecutor(cores.qsize()) as pool:
        futures = [pool.submit(measure, *job, options.posteriordb, cores) for job in waiting]
    failures = [
        f"{contender.name} failed on {posterior}:\n{future.exception()}"
        for (posterior, contender), future in zip(waiting, futures, strict=True)
        if future.exception()
    ]
    if failures:
        sys.exit("\n".join([*failures, "The other jobs' results are kept. Go on with --resume."]))
    return pd.DataFrame(row for job in jobs for row in json.loads(kept_file(*job).read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("posteriordb", type=Path)
    parser.add_argument("--peers", metavar="PYTHON", help="a Python with the `peers` extra")
    parser.add_argument("--release", metavar="CHECKOUT", type=Path, help=f"of {RELEASE}")
    parser.add_argument("--only", nargs="+", choices=datasets.FILES, metavar="NAME")
    parser.add_argument("--seeds", type=int, default=10, help="mhlab's; 0 runs the others alone")
    parser.add_argument("--cores", type=int, default=2, help="how many samplers run at once")
    parser.add_argument("--resume", action="store_true", help="keep the jobs that have finished")
    parser.add_argument("--publish", action="store_true", help=f"write into docs/{PAGE.name}")
    options = parser.parse_args()
    if options.publish and not (options.peers and options.release and options.seeds):
        parser.error("--publish needs every sampler: give --peers and --release")
    if options.release and not (options.release / "src/mhlab").is_dir():
        parser.error(f"{options.release} is no checkout of mhlab")
    ours = Contender("mhlab", "with_mhlab.py", sys.executable, options.seeds)
    contenders = [ours] if options.seeds else []
    if options.peers:
        contenders += [Contender(name, f"with_{name}.py", options.peers, 1) for name in PEERS]
    # The largest go first, so that no core is left waiting for one at the end.
    posteriors = options.only or list(reversed(datasets.FILES))
    jobs = [(posterior, contender) for posterior in posteriors for contender in contenders]
    if options.release:
        release = ours._replace(name=RELEASE, seeds=1, source=str(options.release / "src"))
        jobs[:0] = [(name, release) for name in posteriors if name in RECORDED.index]
    runs = run_jobs(jobs, options)

    contents = sections(comparison(runs)) if options.peers and options.seeds else {}
    if options.seeds and RELEASE in runs["sampler"].to_numpy():
        contents["time to an answer"] = carried_over(runs)
    for name, content in contents.items():
        publish(name, content) if options.publish else print(f"\n{name}\n{content.to_string()}")
    if options.publish:
        chart(comparison(runs).dropna(subset="peer"), runs, PAGE.with_name("posteriors.png"))


if __name__ == "__main__":
    main()
