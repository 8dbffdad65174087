"""The results folder loses nobody's files."""

import json
import os
import re
import shutil
import time
from hashlib import sha256
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from filelock import FileLock
from helpers import ROOT, read_table, succeed

from mhlab.errors import InputError
from mhlab.pipeline.folder import Folder
from mhlab.pipeline.manifest import FORMAT

FORMAT_1, FORMAT_2 = (Path(__file__).with_name(f"format_{number}") for number in (1, 2))


def run_into(out, study, texts):
    """What a run does to its folder."""
    folder = Folder(out, study)
    folder.belongs_to([study.stem])
    with folder.locked():
        folder.claim(texts, rewritten=texts)
        for name, text in texts.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_text(text)
        folder.keep_only(texts)
        folder.settle()
    return folder


@pytest.fixture
def study(tmp_path):
    (tmp_path / "first").mkdir()
    (tmp_path / "first/study.yaml").touch()
    return tmp_path / "first/study.yaml"


def test_another_project_with_the_same_name_is_refused(study, tmp_path):
    run_into(tmp_path / "out", study, {"README.md": "first"})
    other = shutil.copytree(study.parent, tmp_path / "second") / "study.yaml"
    with pytest.raises(InputError, match=r"holds the results of .*first/study\.yaml"):
        Folder(tmp_path / "out", other)


def test_a_project_may_be_copied_with_its_results_or_moved_without_them(study, tmp_path):
    run_into(study.parent / "out", study, {"README.md": "first"})
    copy = shutil.copytree(study.parent, tmp_path / "copy")
    assert not run_into(copy / "out", copy / "study.yaml", {"README.md": "copy"}).kept
    run_into(tmp_path / "out", study, {"README.md": "first"})
    moved = study.parent.rename(tmp_path / "moved") / "study.yaml"
    assert not run_into(tmp_path / "out", moved, {"README.md": "moved"}).kept


@pytest.mark.parametrize("name", ["README.md", "logs/contents.log", "figures/ranking.png"])
def test_a_file_that_is_not_ours_is_refused(study, tmp_path, name):
    run_into(out := tmp_path / "out", study, {"seeds/study.csv": ""})
    (out / name).parent.mkdir(exist_ok=True)
    (out / name).write_text("mine")
    with pytest.raises(InputError, match="exists and is not from mhlab"):
        run_into(out, study, {name: "ours"})
    assert (out / name).read_text() == "mine"


def test_edits_are_kept_whether_their_file_is_rewritten_or_dropped(study, tmp_path):
    run_into(out := tmp_path / "out", study, {"README.md": "", "a.csv": "", "b.csv": ""})
    (out / "a.csv").write_text("my table")
    for text in ("my notes", "more notes"):
        (out / "README.md").write_text(text)
        run_into(out, study, {"README.md": "new"})
    assert {path.name: path.read_text() for path in out.glob("[!.]*")} == {
        "README.md": "new",
        "README.kept.md": "my notes",
        "README.kept1.md": "more notes",
        "a.kept.csv": "my table",
    }


def test_the_papers_folder_one_in_use_and_a_newer_or_damaged_one_are_refused(study, tmp_path):
    with pytest.raises(InputError, match="holds the papers' results"):
        Folder(ROOT / "results", study)
    with FileLock(tmp_path / ".mhlab.lock"), pytest.raises(InputError, match="Another run"):
        Folder(tmp_path, study).locked().__enter__()
    for text, message in ((json.dumps({"format": FORMAT + 1}), "newer mhlab"), ("[", "damaged")):
        (tmp_path / ".mhlab.json").write_text(text)
        with pytest.raises(InputError, match=message):
            Folder(tmp_path, study)


def old_project(old, tmp_path):
    """The releases wrote these folders, from one study. Their bulky files are stand-ins here."""
    project = shutil.copytree(FORMAT_1, tmp_path / "project", ignore=shutil.ignore_patterns("out"))
    out = shutil.copytree(old / "out", project / "out", copy_function=shutil.copy)
    manifest = json.loads((out / ".mhlab.json").read_bytes())
    for name in manifest["files"]:
        if not (out / name).exists():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).touch()
            if old == FORMAT_2 and manifest["files"][name]:
                manifest["files"][name]["sha256"] = sha256().hexdigest()
    (out / ".mhlab.json").write_text(json.dumps(manifest))
    return project / "study.yaml", out


def as_run_yesterday(out):
    """The data come first, and the report last."""
    (out / ".snakemake/metadata").mkdir(parents=True)
    (out / ".snakemake/metadata/README.md").touch()  # Stands in for Snakemake's record of it.
    for path in out.rglob("*.*"):
        seconds = {"data": 0, "tables": 90, "figures": 200}.get(path.parent.name, 50)
        seconds = 300 if path.stem in ("README", "verdict") else seconds
        os.utime(path, (time.time() - 86_400 + seconds,) * 2)


@pytest.mark.parametrize("old", [FORMAT_1, FORMAT_2], ids=["1", "2"])
def test_a_folder_of_an_earlier_format_is_taken_over_with_one_copy_per_edit(old, tmp_path):
    study, out = old_project(old, tmp_path)
    as_run_yesterday(out)
    (out / "figures/mine.png").write_text("mine")
    (out / "tables/summary.md").write_text("my table")
    succeed("mhlab", "run", study, "--out", out)

    manifest = json.loads((out / ".mhlab.json").read_bytes())
    present = {path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()}
    others = {name for name in present - manifest["files"].keys() if not name.startswith(".")}
    assert (manifest["format"], others) == (FORMAT, {"figures/mine.png", "tables/summary.kept.md"})
    assert (out / "tables/summary.kept.md").read_text() == "my table"
    assert not [name for name in present if re.search("receipts|npz|outdated|verdict.txt", name)]
    for name in ("summary", "published", "comparison"):
        before = read_table(old / "out", name)
        pd.testing.assert_frame_equal(read_table(out, name)[before.columns], before, rtol=1e-4)
    draws = [folder / "draws/walk.nc" for folder in (FORMAT_1 / "out", out)]
    with xr.open_datatree(draws[0]) as a, xr.open_datatree(draws[1]) as b:
        xr.testing.assert_allclose(a["posterior"].dataset, b["posterior"].dataset)


@pytest.mark.parametrize(
    ("history", "copies"),
    [("as it was", []), ("edited", ["README.kept.md"]), ("copied", ["README.kept.md"])],
)
@pytest.mark.parametrize("without_work", [False, True])
def test_format_1_recorded_no_contents_so_times_tell_of_edits(
    tmp_path, history, copies, without_work
):
    study, out = old_project(FORMAT_1, tmp_path)
    if history != "copied":  # A copy's times tell nothing, so its report is kept in case.
        as_run_yesterday(out)
    if history == "edited":
        (out / "README.md").write_text("my notes")
    for name in ("work", "logs") if without_work else ():
        shutil.rmtree(out / name)
    assert [path.name for path in run_into(out, study, {"README.md": ""}).kept] == copies
