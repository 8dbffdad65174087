"""A job's receipt: the settings that it was given, and the files that it read."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

from mhlab import __version__
from mhlab.files import write_text
from mhlab.pipeline.fingerprints import Fingerprint, fingerprint

_LIBRARIES = ("numpy", "scipy", "numba", "pandas")


@cache
def versions() -> dict[str, str]:
    """Of what can change a number."""
    return {"mhlab": __version__} | {name: version(name) for name in _LIBRARIES}


@dataclass(frozen=True)
class Receipt:
    digest: str  # Of the settings, of mhlab's code and of the libraries' versions.
    folder: str  # Where the study was.
    files: dict[str, Fingerprint]  # Relative to that folder, if they are inside it.

    @classmethod
    def of(cls, digest: str, folder: Path, files: Mapping[Path, Fingerprint]) -> "Receipt":
        named = {
            str(path.relative_to(folder) if path.is_relative_to(folder) else path): found
            for path, found in sorted(files.items())
        }
        return cls(digest, str(folder), named)

    @classmethod
    def read(cls, path: Path) -> "Receipt | None":
        try:
            stored = json.loads(path.read_bytes())
            files = {name: Fingerprint(**found) for name, found in stored.pop("files").items()}
            return cls(**stored, files=files)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write(self, path: Path) -> None:
        write_text(path, json.dumps(asdict(self), indent=1))


class Receipts:
    """Checks receipts against the files as they are now, reading each file once at most."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._now: dict[Path, Fingerprint] = {}
        self._refreshed: dict[Path, Receipt] = {}

    def hold(self, path: Path, digest: str) -> bool:
        receipt = Receipt.read(path)
        if not receipt or receipt.digest != digest:
            return False
        now = {name: self._look(self._folder / name, was) for name, was in receipt.files.items()}
        if any(now[name].sha256 != was.sha256 for name, was in receipt.files.items()):
            return False
        if receipt.folder != str(self._folder):
            return all(self._survived_move(receipt, name) for name in receipt.files)
        if now != receipt.files:
            self._refreshed[path] = replace(receipt, files=now)
        return True

    def refresh(self) -> None:
        """Record the new times of files that were touched, so that the next run skips them."""
        while self._refreshed:
            path, receipt = self._refreshed.popitem()
            receipt.write(path)

    def _look(self, path: Path, known: Fingerprint) -> Fingerprint:
        if path not in self._now:
            self._now[path] = fingerprint(path, known)
        return self._now[path]

    def _survived_move(self, receipt: Receipt, name: str) -> bool:
        """We cannot tell whether the code named a file by a relative path or an absolute one."""
        was, before = receipt.files[name], Path(receipt.folder, name)
        if Path(name).is_absolute():
            beside = self._folder / os.path.relpath(before, receipt.folder)
            return self._look(beside, was).sha256 == was.sha256
        return self._look(before, was).sha256 in (was.sha256, None)
