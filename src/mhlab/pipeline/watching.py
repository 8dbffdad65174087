"""Notes every file that a study's own code opens, lists or imports, with what it held then."""

# ruff: noqa: PTH100, PTH112  (these neither follow links nor raise)
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from mhlab.locations import PACKAGE, PAPERS
from mhlab.pipeline.fingerprints import Fingerprint, fingerprint

CHANGED_WHILE_READ = Fingerprint("changed while it was read")
_STANDARD_LIBRARY = (
    sysconfig.get_path("stdlib") + os.sep,
    sysconfig.get_path("platstdlib") + os.sep,
)
_NO_INPUTS = re.compile(r"^/(proc|sys|dev)/|__pycache__|\.nb[ic]$")
_FILE_NAME = re.compile(r"[^\n\0]{1,250}\.[A-Za-z]\w{0,7}")
_LISTINGS = ("os.listdir", "os.scandir")


def _is_installed(path: str) -> bool:
    """Whether it is part of Python, of a library, or of mhlab. The papers never count as such."""
    return not path.startswith(f"{PAPERS}{os.sep}") and (
        path.startswith((*_STANDARD_LIBRARY, f"{PACKAGE}{os.sep}", "<"))
        or any(f"{os.sep}{kind}-packages{os.sep}" in path for kind in ("site", "dist"))
    )


def _is_for_the_study(frame: FrameType | None) -> bool:
    """Whether the nearest caller that is no library is the user's code, or our loader of it.

    Anything else is the business of a library or of the compiler: fonts, caches and the like.
    """
    while frame:
        file = frame.f_code.co_filename
        if file.startswith("<frozen importlib"):
            return False
        if not _is_installed(file):
            return True
        if file.startswith(f"{PACKAGE}{os.sep}"):
            return file.startswith(f"{PACKAGE / 'study'}{os.sep}")
        frame = frame.f_back
    return True  # In a thread that a library started for someone.


def _texts(constants: Iterable[Any]) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, str):
            yield constant
        elif isinstance(constant, CodeType):
            yield from _texts(constant.co_consts)
        elif isinstance(constant, tuple | frozenset):
            yield from _texts(constant)


class _FromSource(SourceFileLoader):
    """Bytecode is matched to its source by size and second, so it can miss a quick edit."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(Path(self.path).read_bytes(), self.path)


class Watch:
    """Lasts until the process ends, as Python's audit hooks do."""

    def __init__(self, ignored: Iterable[Path]) -> None:
        self._ignored = set(ignored)
        self._seen: dict[Path, Fingerprint] = {}
        self._inside = threading.local()
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        sys.addaudithook(self._hear)

    @property
    def files(self) -> dict[Path, Fingerprint]:
        return {path: seen for path, seen in self._seen.items() if path not in self._ignored}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.has_location and not _is_installed(origin := str(spec.origin)):
            self._note(origin)
            if isinstance(spec.loader, SourceFileLoader):
                spec.loader = _FromSource(name, origin)
        return spec

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "sqlite3.connect", "ctypes.dlopen", *_LISTINGS):
            given = arguments[0] or "." * (event in _LISTINGS)
            if isinstance(given, int) or not given or getattr(self._inside, "busy", False):
                return
            path = os.path.abspath(os.fsdecode(given))
            if event == "open" and arguments[2] & (os.O_TRUNC | os.O_EXCL | os.O_WRONLY):
                self._ignored.add(Path(path))  # What a job writes itself is no input.
            elif not (_is_installed(path) or _NO_INPUTS.search(path)):
                of_a_paper = event == "open" and Path(path).is_relative_to(PAPERS)
                if of_a_paper or _is_for_the_study(sys._getframe(1)):
                    self._note(path)
        elif event == "exec" and isinstance(arguments[0], CodeType):
            self._note_named_files(arguments[0])

    def _note_named_files(self, code: CodeType) -> None:
        """No hook hears a library that opens a file from C, or a test of whether a file exists."""
        if _is_installed(code.co_filename):
            return
        for name in filter(_FILE_NAME.fullmatch, _texts(code.co_consts)):
            for folder in (Path.cwd(), Path(code.co_filename).parent):
                if not os.path.isdir(path := os.path.abspath(folder / name)):
                    self._note(path)

    def _note(self, name: str) -> None:
        path = Path(name)
        if path in self._ignored:
            return
        self._inside.busy = True
        try:
            now = fingerprint(path, self._seen.get(path))
            before = self._seen.get(path, now)
            same = before.sha256 == now.sha256 or path.is_dir()
            self._seen[path] = now if same else CHANGED_WHILE_READ
        finally:
            self._inside.busy = False
