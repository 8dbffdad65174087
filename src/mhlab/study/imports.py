"""Finds the local files that a Python file imports, so that editing one reruns what uses it."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path


def _imported_modules(nodes: list[ast.stmt]) -> Iterator[tuple[int, str]]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)
        elif not (isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"):
            for block in ("body", "orelse", "finalbody", "handlers", "cases"):
                yield from _imported_modules(getattr(node, block, []))


@lru_cache(maxsize=512)
def _modules_in(source: bytes) -> list[tuple[int, str]]:
    try:
        return list(_imported_modules(ast.parse(source).body))
    except SyntaxError:  # Loading the file reports it, with its line.
        return []


def with_imports(path: Path, root: Path, package: str = "") -> list[Path]:
    """`path`, and every file under `root` that it imports, directly or not.

    Name a `package` to follow that one alone, where `root` holds other libraries too.
    """
    found, waiting = {path}, [path]
    while waiting:
        file = waiting.pop()
        for level, module in _modules_in(file.read_bytes()):
            if package and not level and module.partition(".")[0] != package:
                continue
            place = file.parents[level - 1] if level else root
            for part in filter(None, module.split(".")):
                place = place / part
                new = {
                    c
                    for c in (place.with_suffix(".py"), place / "__init__.py")
                    if c not in found and c.is_file()
                }
                found |= new
                waiting += new
                if not place.is_dir():
                    break
    return sorted(found)
