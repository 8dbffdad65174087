"""The results folder loses nobody's files."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from filelock import FileLock
from helpers import ROOT, read_table, succeed

from mhlab.errors import InputError
from mhlab.pipeline.folder import FORMAT, Folder

FORMAT_1 = Path(__file__).with_name("format_1")


def run_into(out, study, texts):
    """What a run does to its folder."""
    folder = Folder(out, study)
    folder.belongs_to([study.stem])
    folder.lock()
    try:
        folder.claim([out / name for name in texts], [out / name for name in texts])
        for name, text in texts.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_text(text)
        folder.settle(complete=True)
    finally:
        folder.unlock()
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
        Folder(tmp_path, study).lock()
    for text, message in ((json.dumps({"format": FORMAT + 1}), "newer mhlab"), ("[", "damaged")):
        (tmp_path / ".mhlab.json").write_text(text)
        with pytest.raises(InputError, match=message):
            Folder(tmp_path, study)


def test_a_study_and_a_folder_of_format_1_are_taken_over_whole(tmp_path):
    """mhlab 0.1.0 wrote this folder. Its pickles, figures and typeset tables are empty here."""
    project = shutil.copytree(FORMAT_1, tmp_path / "project", copy_function=shutil.copy)
    out, old = project / "out", FORMAT_1 / "out"
    for name in json.loads((out / ".mhlab.json").read_bytes())["files"]:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).touch()
    (out / "figures/mine.png").write_text("mine")
    succeed("mhlab", "run", project / "study.yaml", "--out", out)

    manifest = json.loads((out / ".mhlab.json").read_bytes())
    present = {path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()}
    others = {name for name in present - manifest["files"].keys() if not name.startswith(".")}
    assert (manifest["format"], others) == (FORMAT, {"figures/mine.png", "README.kept.md"})
    assert not [name for name in present if name.endswith(".pkl")]
    assert (out / "README.kept.md").read_bytes() == (old / "README.md").read_bytes()
    for name in ("summary", "published", "comparison"):
        before = read_table(old, name)
        pd.testing.assert_frame_equal(read_table(out, name)[before.columns], before, rtol=1e-4)
    with xr.open_datatree(old / "draws/walk.nc") as a, xr.open_datatree(out / "draws/walk.nc") as b:
        xr.testing.assert_allclose(a["posterior"].dataset, b["posterior"].dataset)
