"""A job's receipt: the settings that it was given, and the files that it read."""

import json
import os
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path

from mhlab import __version__
from mhlab.files import write_text
from mhlab.pipeline.fingerprints import Fingerprint, fingerprint

_LIBRARIES = ("numpy", "scipy", "numba", "pandas")

Files = dict[str, Fingerprint]


@cache
def versions() -> dict[str, str]:
    """Of what can change a number."""
    return {"mhlab": __version__} | {name: version(name) for name in _LIBRARIES}


@dataclass(frozen=True)
class Receipt:
    """A file's name is relative to `folder` if it lies inside it."""

    digest: str  # Of the settings, of mhlab's code and of the libraries' versions.
    folder: str  # Where the study was.
    read: Files
    named: Files  # In the code, which may have read them unheard.
    written: list[str]

    @classmethod
    def load(cls, path: Path) -> "Receipt | None":
        try:
            stored = json.loads(path.read_bytes())
            for key in ("read", "named"):
                stored[key] = {name: Fingerprint(**found) for name, found in stored[key].items()}
            return cls(**stored)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def save(self, path: Path) -> None:
        write_text(path, json.dumps(asdict(self), indent=1))


class Receipts:
    """Checks a run's receipts against the files as they are now, reading each once at most."""

    def __init__(self, receipts: Path, study_folder: Path) -> None:
        self._receipts, self._folder = receipts, study_folder
        self._now: dict[Path, Fingerprint] = {}
        self._refreshed: dict[Path, Receipt] = {}

    def hold(self, path: Path, digest: str) -> bool:
        receipt = Receipt.load(path)
        if not receipt or receipt.digest != digest:
            return False
        named = {name: was for name, was in receipt.named.items() if name not in self._written}
        files = receipt.read | named
        now = {name: self._look(self._folder / name, was) for name, was in files.items()}
        if any(now[name].sha256 != was.sha256 for name, was in files.items()):
            return False
        if receipt.folder != str(self._folder):
            return all(self._survived_move(receipt.folder, *file) for file in files.items())
        if now != files:
            read, named = ({name: now[name] for name in part} for part in (receipt.read, named))
            self._refreshed[path] = replace(receipt, read=read, named=named)
        return True

    def refresh(self) -> None:
        """Record the new times of files that were touched, so that the next run skips them."""
        while self._refreshed:
            path, receipt = self._refreshed.popitem()
            receipt.save(path)

    @cached_property
    def _written(self) -> set[str]:
        """A file that the code names and some job writes, such as a log, is no input."""
        receipts = filter(None, map(Receipt.load, self._receipts.rglob("*.json")))
        return {name for receipt in receipts for name in receipt.written}

    def _look(self, path: Path, known: Fingerprint) -> Fingerprint:
        if path not in self._now:
            self._now[path] = fingerprint(path, known)
        return self._now[path]

    def _survived_move(self, old_folder: str, name: str, was: Fingerprint) -> bool:
        """We cannot tell whether the code named a file by a relative path or an absolute one."""
        if Path(name).is_absolute():
            beside = self._folder / os.path.relpath(name, old_folder)
            return self._look(beside, was).sha256 == was.sha256
        return self._look(Path(old_folder, name), was).sha256 in (was.sha256, None)
