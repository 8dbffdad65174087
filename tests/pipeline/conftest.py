"""One finished run of the small study, which the tests read or copy."""

import os
import pty
import shutil
import subprocess
import termios
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from helpers import words_for
from small_study import OUT, write_project


class Finished(NamedTuple):
    folder: Path
    shown: str  # On its terminal.


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """Run on a terminal that has ASCII alone, and from a folder with a profile of its own."""
    folder = write_project(tmp_path_factory.mktemp("user") / "my study #1")
    (folder / "profiles/default").mkdir(parents=True)
    (folder / "profiles/default/config.yaml").write_text("dry-run: true")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    words = words_for("mhlab", "run", "study.yaml", "--out", OUT, "--strict")
    options = {"cwd": folder, "env": os.environ | {"PYTHONIOENCODING": "ascii"}}
    with subprocess.Popen(words, stdout=terminal, stderr=terminal, **options) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # That is how a terminal ends.
            while chunk := os.read(screen, 4096):
                shown += chunk
    assert process.returncode == 0, shown
    return Finished(folder, shown.decode("ascii"))


@pytest.fixture
def project(finished, tmp_path):
    """A copy of the finished study, with its results."""
    return shutil.copytree(finished.folder, tmp_path / "moved")
