"""The whole pipeline, run from nothing in a scratch copy of the checkout."""

import json
import os
import re
import shutil

import pytest
from helpers import ROOT, read_table, succeed, written_times
from table_check import ADVICE, EXACT, ROUNDING, Allowance, allowance_here, differences

SOURCES = ["Snakefile", "papers", "profiles", "scripts", "src", "workflow"]
ALLOWANCE = allowance_here(ROOT / "requirements.lock")
THIRD_PAPER = {
    "model.py": "def log_density(x):\n    return -0.5 * x[0] ** 2\n",
    "study.yaml": """
title: A walk on a normal law
model: model.py
parameters: {z: {}}
starts: {centre: {z: 0}}
steps: 2000
seeds: 200
variants:
  walk: {proposal: random_walk, step: {distribution: norm, scale: 2.4}}
published:
  - {figure: 1, variant: walk, start: centre, statistic: acceptance, value: 0.44}
  - {figure: 1, variant: walk, start: centre, statistic: mean, value: 1}
""",
}


def fresh_clone(folder):
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    # As in a fresh clone, the committed results are there, and are newer than the code.
    for pattern in ("README.md", "tables/*.csv", "figures/*.png"):
        for path in (ROOT / "results").glob(pattern):
            (copy := folder / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
            copy.write_text("to be recomputed")
    return folder


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    snakemake(folder := fresh_clone(tmp_path_factory.mktemp("clone")))
    return folder


def snakemake(folder, *words):
    environment = os.environ | {"PYTHONPATH": str(folder / "src")}
    return succeed("snakemake", "--cores", "all", *words, cwd=folder, env=environment)


def rules_after_editing(clone, file):
    text = (clone / file).read_text(encoding="utf-8")
    (clone / file).write_text(text + "\n# An edit.\n", encoding="utf-8")
    try:
        planned = snakemake(clone, "--dry-run")
    finally:
        (clone / file).write_text(text, encoding="utf-8")
    return set(re.findall(r"^(?:local)?(?:rule|checkpoint) (\w+):", planned, re.MULTILINE))


def test_every_table_matches_the_committed_one(clone):
    found = differences(ROOT / "results/tables", clone / "results/tables", ALLOWANCE)
    assert not found, "\n".join(found)


def test_the_report_matches_the_committed_one(clone):
    fresh, committed = (
        (f / "results/README.md").read_text(encoding="utf-8") for f in (clone, ROOT)
    )
    if ALLOWANCE == EXACT:
        assert fresh == committed
    # Elsewhere digits and ties may differ, and the tables check those.
    assert re.findall(r"(?m)^#.*", fresh) == re.findall(r"(?m)^#.*", committed)
    assert fresh.splitlines()[:3] == committed.splitlines()[:3]


def test_every_figure_is_drawn_in_both_formats(clone):
    for path in (ROOT / "results/figures").glob("*.png"):
        drawn = clone / "results/figures" / path.name
        assert drawn.read_bytes().startswith(b"\x89PNG")
        assert drawn.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.long
def test_touch_in_a_fresh_clone_removes_no_committed_result(tmp_path):
    before = written_times(fresh_clone(tmp_path) / "results")
    snakemake(tmp_path, "--touch")
    assert {path.read_text() for path in before} == {"to be recomputed"}


def test_a_second_run_does_nothing_and_snakemakes_own_report_has_the_captions(clone):
    assert "Nothing to be done" in snakemake(clone, "--report-after-run", "--report", "report.html")
    contents = json.loads((clone / "results/work/contents.json").read_bytes())
    words = re.search(r"[a-z]+( [a-z]+){4}", contents["figures"]["wang2016_figure2"]["caption"])
    assert words[0] in (clone / "report.html").read_text(encoding="utf-8")


def test_editing_the_sampler_reruns_the_chains(clone):
    assert {"chains", "contents"} <= rules_after_editing(clone, "src/mhlab/sampler/loop.py")


def test_editing_a_plot_reruns_no_chain_and_no_experiment(clone):
    rules = rules_after_editing(clone, "papers/wang2016/figures.py")
    assert rules == {"aggregate", "contents", "write_report", "all"}  # Then come the figures.


@pytest.fixture
def with_a_third_paper(clone, tmp_path):
    copy = shutil.copytree(clone, tmp_path / "copy")
    (copy / "papers/third").mkdir()
    for name, text in THIRD_PAPER.items():
        (copy / "papers/third" / name).write_text(text, encoding="utf-8")
    return copy


def test_a_third_paper_is_a_folder_alone(with_a_third_paper):
    results = with_a_third_paper / "results"
    before = written_times(results / "work/chains")
    snakemake(with_a_third_paper, "--", "results/tables/published.csv")
    assert before.items() < written_times(results / "work/chains").items()
    published = read_table(results, "published").query("study == 'third'")
    assert list(published["verdict"]) == ["consistent", "outside"]


@pytest.mark.long
def test_a_third_paper_gets_its_exact_analysis_and_its_section(with_a_third_paper):
    results = with_a_third_paper / "results"
    snakemake(with_a_third_paper)
    exact = read_table(results, "exact").query("study == 'third'")
    assert exact["acceptance"].item() == pytest.approx(0.44228, abs=1e-4)  # 2 atan(2 / 2.4) / pi
    assert "A walk on a normal law" in (results / "README.md").read_text(encoding="utf-8")


def test_no_paper_is_named_outside_its_folder():
    papers = [path.parent.name for path in ROOT.glob("papers/*/study.yaml")]
    files = [ROOT / "Snakefile", *ROOT.glob("workflow/**/*.*"), *ROOT.glob("s*/**/*.py")]
    named = [path for path in files if any(name in path.read_text("utf-8") for name in papers)]
    assert papers
    assert not named


def differences_after(tmp_path, name, old, new, allowance):
    for folder, text in (("old", old), ("new", new)):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / name).write_text(f"variant,mean,mean_mcse,ess\n{text}\n")
    return differences(tmp_path / "old", tmp_path / "new", allowance)


@pytest.mark.parametrize("variant", ["walk", "auto"])
def test_one_changed_digit_is_found_and_its_cell_named(tmp_path, variant):
    old, new = f"{variant},0.823439,0.01,500", f"{variant},0.823438,0.01,500"
    (line,) = differences_after(tmp_path, "a.csv", old, new, EXACT)
    assert re.fullmatch(
        rf"a.csv, line 2 \({variant}.*mean: expected 0.823439, found 0.823438", line
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "passes"),
    [
        ("a.csv", "walk,0.823439,0.01,500", "walk,0.823438,0.01,500", True),
        ("a.csv", "walk,0.823439,0.01,500", "walk,0.823539,0.01,500", False),
        ("a.csv", "auto,0.82,0.01,500", "auto,0.85,0.012,560", True),
        ("a.csv", "auto,0.82,0.01,500", "auto,0.92,0.01,500", False),
        ("a.csv", "auto,0.82,0.01,500", "auto,0.82,0.01,5000", False),
        (ADVICE, "walk auto,0.82,0.01,500", "auto,0.83,0.01,500", True),
        (ADVICE, "walk,0.82,0.01,500", "auto,0.83,0.01,500", False),
    ],
)
def test_on_another_cpu_only_amplifying_chains_may_move_and_within_their_errors(
    tmp_path, name, old, new, passes
):
    found = differences_after(tmp_path, name, old, new, Allowance(ROUNDING, other_runs=True))
    assert (not found) == passes
