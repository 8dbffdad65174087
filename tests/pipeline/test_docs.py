"""The documentation's code runs, and what it quotes is current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ERRORS, ROOT, read_table

import mhlab

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
STUDY_PAGES = ("tutorial.md", "studies.md")
LIBRARY_PAGES = [
    str(page.relative_to(ROOT))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python\n" in page.read_text(encoding="utf-8") and page.name not in STUDY_PAGES
]


def run_page(page, folder, monkeypatch, shell=True):
    """A block with a title is a file. Others are run, in order."""
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    scope = {"__name__": "reader"}
    blocks = BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))
    for number, (language, title, code) in enumerate(blocks):
        if title:
            (folder / title).write_text(code, encoding="utf-8")
        elif language == "python":
            file = folder / f"block_{number}.py"  # The compiler reads a loop from its source.
            file.write_text(code, encoding="utf-8")
            exec(compile(code, file, "exec"), scope)
        elif shell and language == "sh":
            subprocess.run(["bash", "-e", "-c", code], check=True)
    return scope


@pytest.mark.parametrize("page", LIBRARY_PAGES)
def test_the_library_examples(page, tmp_path, monkeypatch):
    scope = run_page(page, tmp_path, monkeypatch, shell=False)
    runs = [value for value in scope.values() if isinstance(value, mhlab.Run)]
    assert runs
    assert all(run.compiled for run in runs)


@pytest.mark.parametrize("peer", ["emcee", "pymc", "stan"])
def test_another_sampler_gives_the_same_slope(peer, tmp_path, monkeypatch):
    pytest.importorskip(peer)
    scope = run_page("docs/switching.md", tmp_path, monkeypatch)
    exec((tmp_path / f"with_{peer}.py").read_text(encoding="utf-8"), scope)
    ours, theirs = scope["run"]["slope"], scope["slopes"]
    least_ess = 100  # Of the peer's draws. emcee's have about 250.
    assert abs(ours.mean() - float(theirs.mean())) < ERRORS * ours.std() / least_ess**0.5


def test_the_tutorial(tmp_path, monkeypatch):
    run_page("docs/tutorial.md", tmp_path, monkeypatch)
    posterior = read_table(tmp_path / "wear_results", "posterior").set_index("parameter")
    life = posterior.loc["hours_to_2mm[heavy]"]
    assert life["q2.5"] < 1_000 < life["q97.5"]


def test_the_reference_study_and_the_documented_columns(tmp_path, monkeypatch):
    run_page("docs/studies.md", tmp_path, monkeypatch)
    assert len(read_table(tmp_path / "elsewhere", "ranking")) == 8
    documented = set(
        re.findall(r"`([\w.]+)`", (ROOT / "docs/tables.md").read_text(encoding="utf-8"))
    )
    for path in (tmp_path / "elsewhere/tables").glob("*.csv"):
        columns = read_table(tmp_path / "elsewhere", path.stem).columns
        assert {name.removesuffix("_mcse") for name in columns} <= documented


def test_the_readme_and_the_article_agree_that_the_papers_replicate():
    for page in ("README.md", "results/README.md"):
        assert "papers largely replicate." in (ROOT / page).read_text(encoding="utf-8")


def test_links_lead_to_files():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\(([^#)]+)[^)]*\)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
