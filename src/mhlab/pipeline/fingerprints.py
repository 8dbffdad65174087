"""Whether a file or a folder still holds what it held."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

MANIFEST = ".mhlab.json"
# Some file systems keep times to two seconds, so a younger file could change and look the same.
_SETTLED_SECONDS = 2


@dataclass(frozen=True)
class Fingerprint:
    sha256: str | None  # None where there is no such file.
    status: str | None = None  # While size, times and inode stay, the file need not be read.


def fingerprint(path: Path, known: Fingerprint | None = None) -> Fingerprint:
    """Of a file's bytes, or of the names in a folder."""
    try:
        if path.is_dir():
            return Fingerprint(hashlib.sha256(repr(_names(path)).encode()).hexdigest())
        if not path.is_file():  # Reading a pipe would empty it.
            return Fingerprint(None)
        found = path.stat()
        status = f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns} {found.st_ino}"
        if known and known.status == status:
            return known
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return Fingerprint(None)
    return Fingerprint(content, status if time.time() - found.st_ctime > _SETTLED_SECONDS else None)


def _names(folder: Path) -> list[str]:
    """Without what running a study adds to a folder."""
    return sorted(
        path.name
        for path in folder.iterdir()
        if not path.name.startswith((".", "__pycache__")) and not (path / MANIFEST).exists()
    )
