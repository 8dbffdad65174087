"""Snakemake's own habits hold, as in any workflow."""

import os
import re
import shutil
import time
import tomllib

import pandas as pd
import pytest
from helpers import ROOT, edit, read_table, succeed, written_times
from small_study import OUT, run

from mhlab.pipeline.forking import FORKS

SHIFTED = "import os\nSHIFT = float(os.getenv('SHIFT', 0))\n"
SHIFTED += "def log_density(x): return -(x[0] - SHIFT) ** 2"
WALK = "{walk: {proposal: random_walk, step: {distribution: norm}}}"
STUDY = f"{{model: model.py, parameters: {{x: }}, steps: 2000, seeds: 2, variants: {WALK}}}"
PARENT = """
module first:
    snakefile: {snakefile!r}
    config: {{"study": "study.yaml", "samples": "the parent's own"}}

module second:
    snakefile: {snakefile!r}
    config: {{"study": "study.yaml", "base_seed": 1}}
    prefix: "other"

use rule * from first as first_*
use rule * from second as second_*

rule mine:
    default_target: True
    input: "study_results/README.md", "other/study_results/README.md"
    output: "study_results/mine.txt"
    shell: "touch {{output}}"
"""


def results(project):
    return {
        path: path.read_bytes()
        for pattern in ("README.md", "report.html", "tables/*", "figures/*", "draws/*")
        for path in (project / OUT).glob(pattern)
    }


def add_a_comment(path):
    path.write_text(path.read_text(encoding="utf-8") + "\n# A comment.\n", encoding="utf-8")


def test_a_dry_run_names_the_users_files_and_touch_marks_the_results_current(project):
    before = results(project)
    for name in ("data.py", "study.yaml"):
        add_a_comment(project / name)
    said = run(project, "--dry-run").output
    inputs = re.search(r"rule chains:\n +input: (.*)", said)[1].split(", ")
    assert {"../study.yaml", "../model.py", "../data.py", "../readings.txt"} < set(inputs)
    assert "Updated input files: ../data.py" in said
    assert results(project) == before

    add_a_comment(project / "model.py")
    assert run(project, "--touch").returncode == 0
    (project / "readings.txt").touch()
    assert "Nothing to be done" in run(project, "--verbose").stderr
    assert results(project) == before


def test_summary_calls_the_files_of_a_moved_project_current(project):
    rows = [line.split("\t") for line in run(project, "--summary").stdout.splitlines()[1:]]
    assert {"./README.md", "./tables/summary.csv"} < {row[0] for row in rows}
    assert {(row[-2], row[-1]) for row in rows} == {
        ("ok", "no update"),
        ("removed temp file", "no update"),
    }


def test_forcerun_reruns_that_rule_and_what_follows(project):
    before, content = written_times(project / OUT, "work/**/*"), results(project)
    assert run(project, "--forcerun", "summarise").returncode == 0
    after = written_times(project / OUT, "work/**/*")
    kinds = {path.relative_to(project / OUT).parts[1] for path, _ in after.items() - before.items()}
    assert kinds == {"summaries", "assessments", "tables", "contents.json", "verdict.json"}
    assert results(project) == content


def test_deleting_all_output_keeps_edits_and_a_look_at_a_broken_study_moves_nothing(project):
    (project / OUT / "README.md").write_text("my notes")
    before = results(project)
    edit(project / "data.py", "SPREAD", "SPRAED")
    assert (run(project, "--summary").returncode, results(project)) == (2, before)
    edit(project / "data.py", "SPRAED", "SPREAD")
    assert "README.kept.md" in run(project, "--delete-all-output").stdout
    assert not results(project)
    assert (project / OUT / "README.kept.md").read_text() == "my notes"


def test_a_dry_run_without_snakemakes_records_lists_what_a_change_reruns(project):
    shutil.rmtree(project / OUT / ".snakemake/metadata")
    assert "rule chains:" in run(project, "--dry-run", "--config", "base_seed=1").output


def test_no_answer_is_stale_after_a_late_import_or_a_copy_of_half_a_run(write, tmp_path):
    far = (
        "def derived(x):\n    if 2 < x[0] < 2.1:\n        import tail\n        return {'d': tail.D}"
    )
    write("model.py", f"{SHIFTED}\n{far}\n    return {{'d': 0.0}}"), write("tail.py", "D = 0.5")
    if FORKS:  # The order of a set must not look like an edit.
        edit(tmp_path / "model.py", "import os", "import os\nLEVELS = list(set('abcdefgh'))")
    words = ["mhlab", "run", write("study.yaml", STUDY)]
    options, out = {"env": os.environ | {"SHIFT": "2"}}, tmp_path / "study_results"
    succeed(*words, **options)
    assert "Nothing to be done" in succeed(*words, "--dry-run", **options)
    write("tail.py", "D = -1e6")
    succeed(*words, "draws/walk.nc", **options)
    now = time.time_ns()
    for path in written_times(out):  # As after a copy that kept no times.
        os.utime(path, ns=(now, now))
    succeed(*words, **options)
    assert read_table(out, "posterior").set_index("parameter").loc["d", "mean"] < -1000


def test_the_conda_environment_has_the_locked_version_of_each_dependency():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {re.match(r"[\w.-]+", line)[0].replace(".", "-") for line in declared}
    locked = (ROOT / "requirements.lock").read_text().split()
    pinned = re.findall(r"\S+==\S+", (ROOT / "workflow/envs/mhlab.yaml").read_text())
    assert pinned == [line for line in locked if line.partition("==")[0] in names]


@pytest.mark.long
def test_a_job_on_a_cluster_runs_the_study_as_it_was_planned(project):
    """It starts Snakemake afresh, perhaps hours later, and the user may have edited the files."""
    out = project / OUT
    assert run(project).returncode == 0  # It plans the study where it now lies.
    chains = next(out.glob("work/chains/*/*/*.pkl"))
    words = ["-s", ROOT / "Snakefile", "--mode", "remote", "-c1", "--nolock", "--force"]
    words += [f"./{chains.relative_to(out)}", "--target-files-omit-workdir-adjustment"]
    words += ["--allowed-rules", "chains", "--config", "out=."]
    before = pd.read_pickle(chains)
    edit(project / "study.yaml", "steps: 2000", "steps: 2100")
    succeed("snakemake", *words, cwd=out)
    assert (pd.read_pickle(chains).mean == before.mean).all()


def test_a_module_can_be_imported_twice_and_run_again(write, tmp_path):
    write("model.py", SHIFTED), write("study.yaml", STUDY)
    write("Snakefile", PARENT.format(snakefile=str(ROOT / "Snakefile")))
    folders = [tmp_path / "study_results", tmp_path / "other/study_results"]
    succeed("snakemake", "--cores", 2, cwd=tmp_path)
    (folders[0] / "README.md").write_text("my notes")
    targets = ["study_results/README.md", "other/study_results/tables/summary.csv"]
    succeed("snakemake", *targets, "--cores", 2, cwd=tmp_path, env=os.environ | {"SHIFT": "7"})
    first, second = (read_table(folder, "summary")["mean"].mean() for folder in folders)
    assert first != second
    assert [first, second] == pytest.approx([7, 7], abs=0.5)
    assert (folders[0] / "README.kept.md").read_text() == "my notes"
    assert "mine.txt" not in (folders[0] / ".mhlab.json").read_text()


@pytest.mark.long
def test_no_answer_is_stale_where_snakemakes_records_are_elsewhere_or_gone(write, tmp_path):
    write("model.py", SHIFTED), write("study.yaml", STUDY)
    ours = ["mhlab", "run", "study.yaml"]
    plain = ["snakemake", "-s", ROOT / "Snakefile", "-c2", "--config", "study=study.yaml"]

    def mean(words, shift):
        succeed(*words, cwd=tmp_path, env=os.environ | {"SHIFT": str(shift)})
        return round(read_table(tmp_path / "study_results", "summary")["mean"].mean())

    assert mean(ours, 0) == 0
    before = written_times(tmp_path / "study_results/work")
    assert mean(plain, 0) == 0
    assert written_times(tmp_path / "study_results/work") == before
    assert [mean(plain, 3), mean(ours, 0)] == [3, 0]
    shutil.rmtree(tmp_path / "study_results/.snakemake")
    assert mean(ours, 6) == 6
    assert mean(plain, 0) == 0
    backup = shutil.copytree(tmp_path / "study_results", tmp_path / "backup")
    assert mean(plain, 3) == 3
    shutil.rmtree(tmp_path / "study_results")
    backup.rename(tmp_path / "study_results")
    assert mean(plain, 3) == 3
