"""The whole pipeline, run from nothing in a scratch copy of the checkout."""

import os
import platform
import re
import shutil
from importlib.metadata import version

import pytest
from helpers import ROOT, edit, succeed
from llvmlite import binding
from table_check import differences

SOURCES = ["Snakefile", "environment.yml", "config", "profiles", "scripts", "src", "workflow"]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    # As in a fresh clone, the committed results are there, and are newer than the code.
    for pattern in ("README.md", "tables/*.csv", "figures/*.png"):
        for path in (ROOT / "results").glob(pattern):
            (copy := folder / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
            copy.write_text("to be recomputed")
    snakemake(folder)
    return folder


def snakemake(folder, *words):
    environment = os.environ | {"PYTHONPATH": str(folder / "src")}
    return succeed("snakemake", "--cores", 4, *words, cwd=folder, env=environment)


def on_the_reference_kind_of_machine():
    """Where the committed tables were made, every digit must match."""
    locked = dict(line.split("==") for line in (ROOT / "requirements.lock").read_text().split())
    return (
        all(
            version(name) == locked[name]
            for name in ("numpy", "scipy", "numba", "pandas", "arviz-stats")
        )
        and (platform.machine(), platform.libc_ver()) == ("x86_64", ("glibc", "2.36"))
        and binding.get_host_cpu_name() == "znver3"
    )


def rules_after_editing(clone, file):
    path = clone / file
    text, before = path.read_text(encoding="utf-8"), path.stat()
    path.write_text(text + "\n# An edit.\n", encoding="utf-8")
    try:
        return set(
            re.findall(r"^(?:local)?rule (\w+):", snakemake(clone, "--dry-run"), re.MULTILINE)
        )
    finally:
        path.write_text(text, encoding="utf-8")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_every_table_matches_the_committed_one(clone):
    tolerance = 0.0 if on_the_reference_kind_of_machine() else 1e-5
    found = differences(ROOT / "results/tables", clone / "results/tables", tolerance)
    assert not found, "\n".join(found)


def test_the_report_matches_the_committed_one(clone):
    fresh, committed = (
        (f / "results/README.md").read_text(encoding="utf-8") for f in (clone, ROOT)
    )
    # On another kind of machine a last digit may round the other way. The tables check the numbers.
    assert re.sub(r"[\d.,]+", "0", fresh) == re.sub(r"[\d.,]+", "0", committed)
    assert fresh.splitlines()[:3] == committed.splitlines()[:3]


def test_every_figure_is_drawn_in_both_formats(clone):
    for path in (ROOT / "results/figures").glob("*.png"):
        drawn = clone / "results/figures" / path.name
        assert drawn.read_bytes().startswith(b"\x89PNG")
        assert drawn.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def test_a_second_run_does_nothing(clone):
    assert "Nothing to be done" in snakemake(clone)


def test_editing_the_sampler_reruns_the_chains(clone):
    assert {"chains", "tables", "claims"} <= rules_after_editing(clone, "src/mhlab/sampler/loop.py")


def test_editing_a_plot_reruns_only_figures(clone):
    assert rules_after_editing(clone, "src/mhlab/papers/figures/replicas.py") == {
        "figures_replicas",
        "all",
    }


def test_snakemakes_own_report_has_the_captions(clone):
    snakemake(clone, "--report", "report.html")
    assert "exactly from its transition matrix" in (clone / "report.html").read_text(
        encoding="utf-8"
    )


@pytest.mark.parametrize(("old", "new"), [("0.823439", "0.823438"), ("0.823439", "0.813439")])
def test_one_changed_digit_is_found_and_its_cell_named(tmp_path, old, new):
    tampered = shutil.copytree(ROOT / "results/tables", tmp_path / "tables")
    edit(tampered / "exact.csv", old, new)
    (line,) = differences(tampered, ROOT / "results/tables", tolerance=0)
    assert re.match(
        rf"exact.csv, line 2 \(chen2018, independence_normal.*acceptance: expected {new}", line
    )
