"""Notes the files and the environment variables that a study's own code reads."""

import os
import re
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType
from typing import Any
from urllib.parse import unquote, urlsplit

from mhlab.locations import PACKAGE
from mhlab.study.user_code import is_library, is_users

_NO_INPUT = re.compile(r"^/(proc|sys)/|__pycache__")
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL


def _asked_by_user(frame: FrameType | None, through_libraries: bool) -> bool:
    """What an import or mhlab reads is their own business: fonts, caches and the like."""
    while frame:
        file = frame.f_code.co_filename
        if is_users(file):
            return True
        if file.startswith(("<frozen importlib", f"{PACKAGE}{os.sep}")):
            return False
        if is_library(file) and not through_libraries:
            return False
        frame = frame.f_back
    return True  # In a thread that was started for someone.


def _import_from_source() -> None:
    """Bytecode is matched to its source by size and second, so it can miss a quick edit."""
    from_bytecode = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        if not is_users(loader.path):
            return from_bytecode(loader, fullname)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


class Watch:
    """Lasts until the process ends, as Python's audit hooks do."""

    def __init__(self) -> None:
        self.variables: set[str] = set()
        self._read: set[Path] = set()
        self._written: set[Path] = set()
        self._named: set[Path] = set()
        look_up = type(os.environ).__getitem__

        def noting(environment: Any, name: Any) -> Any:
            if _asked_by_user(sys._getframe(1), through_libraries=False):
                self.variables.add(os.fsdecode(name))
            return look_up(environment, name)

        type(os.environ).__getitem__ = noting  # type: ignore[method-assign]
        _import_from_source()
        sys.addaudithook(self._hear)

    @property
    def files(self) -> set[Path]:
        """One that the code writes, such as a log, is no input."""
        return set(filter(_is_input, self._read - self._written))

    @property
    def named_files(self) -> set[Path]:
        """Those that the code only names. No hook hears a library that opens one from C."""
        return set(filter(_is_input, self._named - self._read - self._written))

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and is_users(source := getattr(arguments[0], "co_filename", "<")):
            _note(source, self._read)
            for text in _texts(arguments[0]):
                self._named |= {Path.cwd() / text, Path(source).parent / text}
        elif event == "import":  # It names a file only for a compiled extension.
            _note(arguments[1], self._read)
        elif event in ("open", "sqlite3.connect", "ctypes.dlopen"):
            writes = event == "open" and arguments[2] & _WRITING
            if _asked_by_user(sys._getframe(1), through_libraries=True):
                _note(arguments[0], self._written if writes else self._read)


def _is_input(path: Path) -> bool:
    # os.path.isfile, unlike Path.is_file, takes text that is too long for a name.
    return os.path.isfile(path) and is_users(str(path)) and not _NO_INPUT.search(str(path))  # noqa: PTH113


def _texts(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType | tuple | frozenset):
        for part in constant.co_consts if isinstance(constant, CodeType) else constant:
            yield from _texts(part)


def _note(given: Any, paths: set[Path]) -> None:
    if isinstance(given, str | bytes | os.PathLike):
        name = os.fsdecode(given)
        name = unquote(urlsplit(name).path) if name.startswith("file:") else name  # For SQLite.
        path = Path(name).absolute()  # It keeps a link's own name, unless ".." leads back from it.
        paths.add(path.resolve() if ".." in path.parts else path)
