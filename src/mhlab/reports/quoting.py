"""What a report quotes of a model file: the statistics, and not how the data are fetched."""

import ast
from collections.abc import Iterator
from pathlib import Path

from mhlab.model.calls import TERMS


def quote(path: Path) -> tuple[str, str]:
    """Its docstring; and the source of its posterior and derived quantities, with what they use."""
    tree = ast.parse(path.read_bytes())
    sources = _used(path, {"log_density", *TERMS, "derived"}, {path})
    return ast.get_docstring(tree) or "", "\n\n".join(dict.fromkeys(sources))


def _used(path: Path, wanted: set[str], visited: set[Path]) -> Iterator[str]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    statements, quoted, local, count = ast.parse(path.read_bytes()).body, set(), set(), 0
    while count < len(wanted):
        count = len(wanted)
        for statement in statements:
            names = [n for n in ast.walk(statement) if isinstance(n, ast.Name | ast.Attribute)]
            defined = own = {ast.unparse(n) for n in names if isinstance(n.ctx, ast.Store)}
            if isinstance(statement, ast.FunctionDef):
                defined, own = {statement.name}, own | {a.arg for a in statement.args.args}
            if defined & wanted:
                quoted.add(statement)
                local |= defined
                wanted = wanted | (set(map(ast.unparse, names)) - own)
    for statement in statements:
        if statement in quoted:
            yield "\n".join(lines[statement.lineno - 1 : statement.end_lineno])
        for module, asked in _imported(statement, wanted, local):
            other = path.with_name(f"{module}.py")
            if asked and other.is_file() and other not in visited:
                yield from _used(other, asked, visited | {other})


def _imported(node: ast.stmt, wanted: set[str], local: set[str]) -> Iterator[tuple[str, set[str]]]:
    """Each module that it imports, with the wanted names as that module spells them."""
    if isinstance(node, ast.ImportFrom):
        asked = {a.name for a in node.names if (a.asname or a.name) in wanted}
        yield str(node.module), wanted - local if node.names[0].name == "*" else asked
    elif isinstance(node, ast.Import):
        for alias in node.names:
            prefix = f"{alias.asname or alias.name}."
            yield alias.name, {n.removeprefix(prefix) for n in wanted if n.startswith(prefix)}
