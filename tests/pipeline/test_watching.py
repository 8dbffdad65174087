"""Whatever a study's code reads is a dependency, compared by content."""

import os
import py_compile
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import h5py
import pytest

from mhlab.pipeline import fingerprints
from mhlab.pipeline.receipts import Receipt, Receipts

# An audit hook cannot be removed, so each watch gets a process.
WATCH = """
import sys
from pathlib import Path
from mhlab.pipeline.watching import Watch
from mhlab.study.user_code import load_module

watch = Watch(ignored=())
print(load_module(Path("model.py").absolute()).run())
watch.receipt("settings", Path.cwd()).save(Path(sys.argv[1]))
"""
READER = """
import importlib.util, os, sqlite3, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import h5py, numpy as np

sys.path.insert(0, "..")

def name(stem, suffix):  # So that no constant in the code gives the file away.
    return ".".join([stem, suffix])

def run():
    import above
    spec = importlib.util.spec_from_file_location("plugin", name("plugin", "py"))
    spec.loader.exec_module(importlib.util.module_from_spec(spec))
    np.loadtxt(name("prior", "txt"))
    ThreadPoolExecutor().submit(Path(name("../outside", "txt")).read_text).result()
    sqlite3.connect(name("runs", "db")).close()
    h5py.File("grid.h5").close()
    os.path.exists("optional.txt")
    list(Path("batches").glob("*"))
    with open("own.log", "a") as log:
        log.write("ran")
    return above.VALUE
"""


def watch(study):
    receipt = study.parent / "receipt.json"
    words = [sys.executable, "-c", WATCH, receipt]
    return subprocess.check_output(words, cwd=study, text=True).strip(), receipt


def holds(study):
    return Receipts(study.parent, study).hold(study.parent / "receipt.json", "settings")


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    (study := tmp_path_factory.mktemp("project") / "study").mkdir()
    (study / "batches").mkdir()
    texts = {"model.py": READER, "prior.txt": "1", "unread.txt": "1", "../outside.txt": "1"}
    for name, text in (texts | {"../above.py": "VALUE = 1", "plugin.py": ""}).items():
        (study / name).write_text(text)
    h5py.File(study / "grid.h5", "w").close()
    with closing(sqlite3.connect(study / "runs.db")) as database:
        database.execute("create table runs (hours)")
    watch(study)
    return study


@pytest.fixture
def study(watched, tmp_path):
    """A copy of the whole project, which its receipt must survive."""
    return shutil.copytree(watched.parent, tmp_path / "copy") / "study"


@pytest.mark.parametrize(
    "name",
    "model.py plugin.py prior.txt ../outside.txt ../above.py runs.db grid.h5".split()
    + "optional.txt batches/new".split(),
)
def test_a_change_to_anything_that_was_read_is_noticed(study, name):
    assert holds(study)
    with (study / name).open("ab") as file:
        file.write(b"1")
    assert not holds(study)


def test_other_files_new_times_and_the_libraries_do_not_count(study):
    (study / "unread.txt").write_text("2")
    (study / "own.log").write_text("2")
    os.utime(study / "prior.txt", (1, 1))
    assert holds(study)
    assert not [
        name for name in Receipt.load(study.parent / "receipt.json").read if "numpy" in name
    ]


def test_an_edit_that_keeps_the_size_and_the_time_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "_SETTLED_SECONDS", -1)
    (path := tmp_path / "data.csv").write_text("1")
    known, before = fingerprints.fingerprint(path), path.stat()
    assert fingerprints.fingerprint(path, known) is known  # It was not read again.
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text("2")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert fingerprints.fingerprint(path, known).sha256 != known.sha256


def test_a_module_runs_from_its_source_and_not_from_stale_bytecode(study):
    module = study.parent / "above.py"
    py_compile.compile(module)
    before = module.stat()
    module.write_text("VALUE = 2")
    os.utime(module, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert watch(study)[0] == "2"


def test_a_file_that_changes_between_two_reads_is_never_current(tmp_path):
    (study := tmp_path / "study").mkdir()
    (study / "prior").write_text("1")
    (study / "model.py").write_text(
        "import os\ndef run(): open('prior'), os.system('echo 2 >prior'), open('prior')"
    )
    watch(study)
    for text in ("1", "2\n"):
        (study / "prior").write_text(text)
        assert not holds(study)


def test_a_log_that_one_job_writes_does_not_outdate_a_job_that_only_names_it(tmp_path):
    (study := tmp_path / "study").mkdir()
    (study / "model.py").write_text("def run(): return 'calls.log'")
    receipt = watch(study)[1]
    (study / "calls.log").write_text("ran")
    assert not holds(study)
    replace(Receipt.load(receipt), written=["calls.log"]).save(tmp_path / "other job.json")
    assert holds(study)
