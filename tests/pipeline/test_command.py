"""A user's study, through `mhlab` and through `snakemake --config study=FILE`."""

import json
import resource
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from filelock import FileLock
from helpers import ERRORS, ROOT, command, edit, read_table, succeed, written_times
from interruptions import run_with_kills
from scipy import stats
from table_check import differences

SMALL = """
    name: a <b> $x^{$ | study
    model: model.py
    parameters: {'$mu_{$': {}}
    starts: {'-1': {'$mu_{$': -1}, far: {'$mu_{$': 3}}
    steps: 2000
    seeds: 12
    variants:
      rw_0.01: {proposal: random_walk, step: {distribution: norm, scale: 2.4}}
      '=own/{x}': {proposal: custom, class: "model.py:Jitter"}
    published:
      - {variant: rw_0.01, start: far, statistic: mean, value: 1}
"""
MODEL = """
    import mhlab

    def log_density(x):
        return -0.5 * x[0] ** 2

    class Jitter(mhlab.Proposal):
        symmetric = True

        def propose(self, x, noise):
            return x + 2 * noise
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The study that `mhlab new` writes, after a run."""
    folder = tmp_path_factory.mktemp("user") / "my study #1"
    succeed("mhlab", "new", folder)
    output = succeed("mhlab", "run", "study.yaml", "--out", "out {1}", cwd=folder)
    return folder, output


@pytest.fixture
def small(write):
    write("model.py", MODEL)
    return write("small.yaml", SMALL)


def test_the_command_ends_with_the_verdict_and_the_reports_path(finished):
    folder, output = finished
    assert output.count("Use tuned: its chains converged") == 1
    assert output.splitlines()[-1] == f"Report: {folder / 'out {1}/README.md'}"


def test_only_converged_variants_are_ranked_and_given_a_posterior(finished):
    out = finished[0] / "out {1}"
    ranking = read_table(out, "ranking").set_index("variant")
    assert ranking["rank"].dropna().to_dict() == {"tuned": 1, "logged": 2}
    assert set(read_table(out, "posterior")["variant"]) == {"tuned", "logged"}
    assert set(read_table(out, "summary")["study"]) == {"study"}
    assert "the steps are too small" in (out / "README.md").read_text(encoding="utf-8")


def test_the_posterior_and_a_derived_quantity_match_a_grid(finished):
    table = pd.read_csv(finished[0] / "lifetimes.csv")
    shape, scale = np.meshgrid(np.linspace(0.2, 5, 200), np.linspace(30, 900, 900))
    life = stats.weibull_min(shape, scale=scale)
    log_weights = stats.lognorm.logpdf(shape, 1, scale=2) + stats.lognorm.logpdf(
        scale, 1, scale=100
    )
    for row in table.itertuples():
        log_weights += life.logpdf(row.months) if row.status == "Failed" else life.logsf(row.months)
    found = read_table(finished[0] / "out {1}", "posterior").query("variant == 'tuned'")
    values = [shape, scale, life.isf(life.sf(60) / 2) - 60, 1 - life.sf(72) / life.sf(60)]
    exact = [np.average(value, weights=np.exp(log_weights)) for value in values]
    assert (np.abs(found["mean"] - exact) < ERRORS * found["mcse_mean"]).all()


def test_the_draws_are_saved_for_arviz(finished):
    with xr.open_datatree(finished[0] / "out {1}/draws/tuned.nc") as tree:
        assert dict(tree["posterior"]["median_remaining_life"].sizes) == {
            "chain": 16,
            "draw": 18_000,
        }


def test_editing_one_variant_reruns_it_alone_and_leaves_nothing_stale(finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "moved")
    out = folder / "out {1}"
    (out / "figures/mine.png").write_text("mine")
    before = written_times(out, "work/chains/*")
    edit(folder / "study.yaml", "narrow: {", "renamed: {")
    succeed("mhlab", "run", "--cores", 2, folder / "study.yaml", "--out", out)
    after = written_times(out, "work/chains/*")
    assert [path.name[:7] for path in after if after[path] != before.get(path)] == ["renamed"]
    assert not list(out.glob("[dfw]*/**/narrow*"))
    assert (out / "figures/mine.png").read_text() == "mine"


def test_any_cores_and_any_split_into_jobs_give_the_same_tables_and_spare_the_papers(small):
    papers = written_times(ROOT / "results")
    succeed("snakemake", "--cores", 1, "--config", f"study={small}", cwd=ROOT)
    succeed(
        "mhlab",
        "run",
        small,
        "--out",
        small.parent / "b",
        "--cores",
        4,
        "--config",
        "seeds_per_job=5",
    )
    first = small.parent / "small_results"
    assert differences(first / "tables", small.parent / "b/tables", tolerance=0) == []
    assert written_times(ROOT / "results") == papers
    assert read_table(first, "exact")["acceptance"].item() == pytest.approx(0.44228, abs=1e-4)
    assert read_table(first, "published")["verdict"].item() == "outside"
    assert r"# a \<b\> \$x^{\$ \| study" in (first / "README.md").read_text(encoding="utf-8")


def test_kills_and_a_full_disk_leave_the_same_tables(small):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    clean, hurt = small.parent / "clean", small.parent / "hurt"
    succeed("mhlab", "run", small, "--out", clean)
    failed = command("mhlab", "run", small, "--out", hurt, preexec_fn=small_disk)
    assert failed.returncode != 0
    assert "File too large" in failed.output
    run_with_kills(small, hurt, delays=[1.5, 3.0, 4.5])
    assert differences(clean / "tables", hurt / "tables", tolerance=0) == []
    assert not list(hurt.glob("**/.partial-*"))


def test_if_nothing_converges_that_is_the_first_sentence(write):
    write(
        "model.py",
        "from scipy import stats\ndef log_density(x): return stats.norm.logpdf(abs(x[0]), 100)",
    )
    settings = "parameters: {x: }, starts: {a: {x: -99}, b: {x: 99}}, steps: 2000, seeds: 2"
    study = write("s.yaml", f"{{model: model.py, {settings}}}")
    output = succeed("mhlab", "run", study)
    report = (study.parent / "s_results/README.md").read_text(encoding="utf-8")
    assert report.startswith("**No variant converged")
    assert "several modes" in report
    assert "No variant converged" in output
    assert output.count("runs as plain Python") == 1


def test_a_fault_met_while_sampling_is_the_last_thing_said(write):
    write("model.py", "def log_density(x): return float('nan') if x[0] > 2 else -x[0] ** 2")
    failed = command(
        "mhlab", "run", write("s.yaml", "{model: model.py, parameters: {x: }, starts: {a: {x: 0}}}")
    )
    assert failed.returncode == 1
    assert "variant auto: The log-density is nan at x = " in failed.stderr.strip().splitlines()[-1]


@pytest.mark.parametrize(
    "words", [("mhlab", "run", "{}"), ("snakemake", "-c1", "--config", "study={}")]
)
def test_a_mistake_is_reported_in_a_few_lines_before_any_job(example, words):
    edit(example.with_name("model.py"), "data.months", "data.month")
    failed = command(*(word.format(example) for word in words), cwd=ROOT)
    assert failed.returncode == 2
    assert len(failed.output.splitlines()) <= 3
    assert "no column 'month'" in failed.output
    assert not example.with_name("study_results").exists()


def test_a_users_files_are_never_overwritten(example):
    (readme := example.with_name("README.md")).write_text("mine")
    before = written_times(example.parent)
    for words in (
        ("new", example.parent),
        ("run", example, "--out", example.parent),
        ("run", example, "--out", readme),
    ):
        failed = command("mhlab", *words)
        assert (failed.returncode, "exists" in failed.stderr) == (2, True)
    assert written_times(example.parent) == before


def test_the_papers_folder_and_another_studys_are_refused(finished, small):
    assert (
        "holds the papers' results"
        in command("mhlab", "run", small, "--out", ROOT / "results").stderr
    )
    assert (
        "holds the results of study"
        in command("mhlab", "run", small, "--out", finished[0] / "out {1}").stderr
    )


def test_a_folder_in_use_or_in_a_newer_format_is_refused(small):
    (out := small.parent / "out").mkdir()
    with FileLock(out / ".mhlab.lock"):
        assert "Another run" in command("mhlab", "run", small, "--out", out).stderr
    (out / ".mhlab.json").write_text(json.dumps({"format": 2, "studies": [], "files": []}))
    assert "newer mhlab" in command("mhlab", "run", small, "--out", out).stderr
