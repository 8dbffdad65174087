"""Notes every file that a study's own code opens, lists or imports, with what it held then."""

# ruff: noqa: PTH100, PTH112  (these neither follow links nor raise)
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from mhlab.locations import PACKAGE, PAPERS
from mhlab.pipeline.fingerprints import Fingerprint, fingerprint
from mhlab.pipeline.receipts import Files, Receipt

CHANGED_WHILE_READ = Fingerprint("changed while it was read")
_STANDARD_LIBRARY = (
    sysconfig.get_path("stdlib") + os.sep,
    sysconfig.get_path("platstdlib") + os.sep,
)
_NO_INPUTS = re.compile(r"^/(proc|sys|dev)/|__pycache__|\.partial-|\.nb[ic]$")
_FILE_NAME = re.compile(r"[^\n\0]{1,250}\.[A-Za-z]\w{0,7}")
_LISTINGS = ("os.listdir", "os.scandir")
_SOURCE = "mhlab.import_source"
_EVENTS = {"open", "exec", "import", "sqlite3.connect", "ctypes.dlopen", _SOURCE, *_LISTINGS}
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL


def _is_installed(path: str) -> bool:
    """Whether it is part of Python, of a library, or of mhlab. The papers never count as such."""
    return not path.startswith(f"{PAPERS}{os.sep}") and (
        path.startswith((*_STANDARD_LIBRARY, f"{PACKAGE}{os.sep}", "<"))
        or any(f"{os.sep}{kind}-packages{os.sep}" in path for kind in ("site", "dist"))
    )


def _watched_path(given: Any) -> Path | None:
    if not given or isinstance(given, int):
        return None
    path = os.path.abspath(os.fsdecode(given))
    return None if _is_installed(path) or _NO_INPUTS.search(path) else Path(path)


def _is_of_a_paper(given: Any) -> bool:
    """Its templates are opened by our code, and count all the same."""
    return isinstance(given, str) and given.startswith(f"{PAPERS}{os.sep}")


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


def _import_from_source() -> None:
    """Bytecode is matched to its source by size and second, so it can miss a quick edit."""
    from_bytecode = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        if _is_installed(loader.path):
            return from_bytecode(loader, fullname)
        sys.audit(_SOURCE, loader.path)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


class Watch:
    """Lasts until the process ends, as Python's audit hooks do."""

    def __init__(self, ignored: Iterable[Path]) -> None:
        self._ignored = set(ignored)
        self._read: dict[Path, Fingerprint] = {}
        self._named: dict[Path, Fingerprint] = {}
        self._written: set[Path] = set()
        self._inside = threading.local()
        _import_from_source()
        sys.addaudithook(self._hear)

    def receipt(self, digest: str, folder: Path) -> Receipt:
        def name(path: Path) -> str:
            return str(path.relative_to(folder) if path.is_relative_to(folder) else path)

        def inputs(files: dict[Path, Fingerprint], others: Iterable[Path]) -> Files:
            return {name(path): files[path] for path in sorted(files.keys() - others)}

        read = inputs(self._read, self._written)
        named = inputs(self._named, {*self._written, *self._read})
        return Receipt(digest, str(folder), read, named, sorted(map(name, self._written)))

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or getattr(self._inside, "busy", False):
            return
        self._inside.busy = True
        try:
            if event == "exec":
                self._note_names(arguments[0])
            elif event == "import":  # It names a file only for a compiled extension.
                self._note(arguments[1])
            elif event == _SOURCE or (event == "open" and _is_of_a_paper(arguments[0])):
                self._note(arguments[0])
            elif _is_for_the_study(sys._getframe(1)):
                writes = event == "open" and bool(arguments[2] & _WRITING)
                self._note(arguments[0] or "." * (event in _LISTINGS), writes)
        finally:
            self._inside.busy = False

    def _note(self, given: Any, writes: bool = False) -> None:
        if not (path := _watched_path(given)) or path in self._ignored:
            return
        if writes:
            self._written.add(path)
        elif path not in self._written:
            now = fingerprint(path, self._read.get(path))
            same = self._read.get(path, now).sha256 == now.sha256 or path.is_dir()
            self._read[path] = now if same else CHANGED_WHILE_READ

    def _note_names(self, code: Any) -> None:
        """No hook hears a library that opens a file from C, or a test of whether a file exists."""
        if not isinstance(code, CodeType) or _is_installed(code.co_filename):
            return
        for name in filter(_FILE_NAME.fullmatch, _texts(code.co_consts)):
            for folder in (Path.cwd(), Path(code.co_filename).parent):
                path = _watched_path(folder / name)
                if path and path not in self._named and not os.path.isdir(path):
                    self._named[path] = fingerprint(path)
