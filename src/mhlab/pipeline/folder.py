"""The results folder. A manifest lists the files that are ours, and we touch no others."""

import contextlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterable
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mhlab.errors import InputError
from mhlab.files import write_text
from mhlab.locations import WORKFLOW_ROOT
from mhlab.pipeline.fingerprints import MANIFEST, Fingerprint, fingerprint
from mhlab.pipeline.plan import CHAIN_TABLES

FORMAT = 2
OUTDATED = "outdated"
REPORT = ("README.md", "report.html", "work/verdict.json")
CONCLUSIONS = (*REPORT, "provenance.json", "tables/", "figures/")
_COMMITTED = re.compile(r"README\.md|tables/[^/]+\.csv|figures/[^/]+\.png")
_ALWAYS_WRITTEN = (*REPORT, "provenance.json", *(f"tables/{name}.csv" for name in CHAIN_TABLES))
_INTERMEDIATE = ("work/", "logs/", f"{OUTDATED}/")
_LOGS_OF_FORMAT_1 = re.compile(
    r"logs/((chains|data|exact|experiment|summarise|(\w+\.)?figures)\..+"
    r"|claims|exact_tables|provenance|report|tables)\.log"
)
_UNKNOWN = Fingerprint("unknown")


class Folder:
    def __init__(self, path: Path, study: Path | None) -> None:
        """Writes nothing. Refuses a folder that holds someone else's results."""
        self.path, self._study = path.resolve(), study and study.resolve()
        self._in_git = self.path == (WORKFLOW_ROOT / "results").resolve()
        self._lock = FileLock(self.path / ".mhlab.lock", timeout=0)
        self._names: list[str] = []
        self._files: dict[str, Fingerprint | None] = {}  # None: being written, or intermediate.
        self._is_surely_ours = self._in_git
        self._planned: set[str] = set()
        self.kept: list[Path] = []  # Copies of files that someone had edited.
        if self._in_git and study:
            raise InputError(f"{path} holds the papers' results. Choose another folder.")
        self._read()
        self._refuse_strangers(_ALWAYS_WRITTEN)

    @property
    def holds_our_results(self) -> bool:
        return self._is_surely_ours and (self.path / MANIFEST).is_file()

    def belongs_to(self, names: list[str]) -> None:
        """Where the manifest's study file is gone or was not recorded, the names must agree."""
        if self._names and self._names != names and not self._is_surely_ours:
            raise self._taken_by(" and ".join(self._names))
        self._names, self._is_surely_ours = names, True

    def lock(self) -> None:
        """Unlike Snakemake's lock, this one ends with its process, so a kill leaves none."""
        if self._lock.is_locked:
            return
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout as error:
            raise InputError(
                f"Another run is writing to {self.path}. Wait for it to end."
            ) from error
        names = self._names
        self._read()  # Another run may have ended since we looked.
        self._names = names
        for folder in {(self.path / name).parent for name in self._files}:
            for partial in folder.glob(".partial-*"):  # Left by a kill.
                partial.unlink(missing_ok=True)

    def unlock(self) -> None:
        self._lock.release()

    def claim(self, paths: Iterable[str | Path], rewritten: Iterable[str | Path] = ()) -> None:
        """List these files as ours. Those that will be rewritten must lose nobody's edits."""
        names = [self._name(path) for path in paths]
        self._planned.update(names)
        self._take(names, map(self._name, rewritten))

    def withdraw(self, prefixes: tuple[str, ...]) -> None:
        """Move results that no longer hold to outdated/, where nobody takes them for current."""
        names = [name for name in self._files if name.startswith(prefixes)]
        moves = {name: f"{OUTDATED}/{name}" for name in names if (self.path / name).is_file()}
        self._take(list(moves.values()), moves)
        for name, place in moves.items():
            (self.path / place).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).replace(self.path / place)

    def settle(self, complete: bool) -> None:
        """Record what the results hold. After a complete run, drop what is no longer planned."""
        for name in self._files.keys() - self._planned if complete else ():
            self._release(name)
            (self.path / name).unlink(missing_ok=True)
            del self._files[name]
            for parent in Path(name).parents[:-1]:
                with contextlib.suppress(OSError):
                    (self.path / parent).rmdir()
        for name, known in list(self._files.items()):
            if not (self.path / name).is_file():
                del self._files[name]  # Whatever appears there later is not ours.
            elif not known and not name.startswith(_INTERMEDIATE):
                self._files[name] = fingerprint(self.path / name)
        self._write()

    def leave_the_future(self) -> None:
        """Files from another clock or time zone would seem newer than any change."""
        paths = filter(Path.is_file, (self.path / name for name in self._files))
        times = {path: path.stat().st_mtime for path in paths}
        if (ahead := max(times.values(), default=0) - time.time()) > 0:
            for path, modified in times.items():
                os.utime(path, (modified - ahead - 1,) * 2)

    def _take(self, names: list[str], rewritten: Iterable[str]) -> None:
        self._refuse_strangers(names)
        self._files = dict.fromkeys(names) | self._files
        for name in rewritten:
            self._release(name)
        self._write()

    def _name(self, path: str | Path) -> str:
        path = Path(path).absolute()
        root = next(parent for parent in path.parents if parent.resolve() == self.path)
        return path.relative_to(root).as_posix()

    def _release(self, name: str) -> None:
        """The file is about to go. If it is not as we left it, keep a copy."""
        path, known = self.path / name, self._files.get(name)
        edited = known and fingerprint(path, known).sha256 not in (known.sha256, None)
        if edited and not (self._in_git and _COMMITTED.fullmatch(name)):
            copies = (path.with_stem(f"{path.stem}.kept{n or ''}") for n in count())
            self.kept.append(next(copy for copy in copies if not os.path.lexists(copy)))
            shutil.copy2(path, self.kept[-1])
        self._files[name] = None

    def _refuse_strangers(self, names: Iterable[str]) -> None:
        paths = [self.path / name for name in sorted(set(names) - self._files.keys())]
        folders = {parent for path in paths for parent in path.parents}
        for path in [*filter(os.path.lexists, paths), *filter(Path.is_file, folders)]:
            raise InputError(
                f"{path} exists and is not from mhlab. Move it, or choose another folder."
            )

    def _taken_by(self, owner: object) -> InputError:
        return InputError(f"{self.path} holds the results of {owner}. Choose another folder.")

    def _read(self) -> None:
        self._files = {}
        if self._in_git:
            found = (path.relative_to(self.path).as_posix() for path in self.path.rglob("*"))
            self._files = dict.fromkeys(filter(_COMMITTED.fullmatch, found))
        if not (self.path / MANIFEST).is_file():
            return
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            newer = manifest["format"] > FORMAT
            if not newer:
                manifest = self._migrated(manifest) if manifest["format"] == 1 else manifest
                self._names, owners = manifest["studies"], list(manifest["study_file"])
                self._files |= {
                    name: known and Fingerprint(**known)
                    for name, known in manifest["files"].items()
                    if not (Path(name).is_absolute() or ".." in Path(name).parts)
                }
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self.path / MANIFEST} is damaged. Choose another folder, or delete this one."
            ) from error
        if newer:
            raise InputError(
                f"{self.path} was written by a newer mhlab. Upgrade, or choose another folder."
            )
        # As an absolute and as a relative path, so that either the folder or both may move.
        places = [(self.path / owner).resolve() for owner in owners]
        self._is_surely_ours |= self._study in places if self._study else manifest["papers"]
        for place in [] if self._is_surely_ours else filter(Path.is_file, places):
            raise self._taken_by(place)

    def _migrated(self, old: dict[str, Any]) -> dict[str, Any]:
        """Format 1 recorded neither its logs, nor the files' contents, nor where the study was."""
        files: dict[str, Any] = dict.fromkeys(old["files"])
        logs = (f"logs/{path.name}" for path in self.path.glob("logs/*.log"))
        files |= dict.fromkeys(filter(_LOGS_OF_FORMAT_1.fullmatch, logs))
        work = [name for name in files if name.startswith("work/")]
        # Whatever is newer than the run's last work file has been edited. The report may have been.
        times = [(self.path / path).stat().st_mtime for path in work if (self.path / path).exists()]
        ended = max(times, default=0) + 60
        for name in files:
            path = self.path / name
            edited = path.is_file() and (name == "README.md" or path.stat().st_mtime > ended)
            if edited and not name.startswith(_INTERMEDIATE):
                files[name] = asdict(_UNKNOWN)
        return old | {"study_file": [], "papers": False, "files": files}

    def _write(self) -> None:
        study = self._study
        manifest = {
            "format": FORMAT,
            "studies": self._names,
            "study_file": [str(study), os.path.relpath(study, self.path)] if study else [],
            "papers": not study,
            "files": {name: known and asdict(known) for name, known in sorted(self._files.items())},
        }
        path, text = self.path / MANIFEST, json.dumps(manifest, indent=1)
        if not path.is_file() or path.read_text(encoding="utf-8") != text:
            write_text(path, text)
