"""What a report quotes of a model file: the statistics, and not how the data are fetched."""

import ast
from pathlib import Path

from mhlab.model.calls import TERMS


def quote(path: Path) -> tuple[str, str]:
    """Its docstring; and the source of its posterior and derived quantities, with what they use."""
    tree = ast.parse(path.read_bytes())
    sources = _used(path, {"log_density", *TERMS, "derived"}, {path})
    return ast.get_docstring(tree) or "", "\n\n".join(dict.fromkeys(sources))


def _used(path: Path, wanted: set[str], visited: set[Path]) -> list[str]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    statements, sources, count = ast.parse(path.read_bytes()).body, {}, 0
    while count < len(wanted):
        count = len(wanted)
        for statement in statements:
            names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
            own = {node.id for node in names if isinstance(node.ctx, ast.Store)}
            if isinstance(statement, ast.FunctionDef):
                defined, own = {statement.name}, own | {a.arg for a in statement.args.args}
            elif isinstance(statement, ast.ImportFrom):
                other = path.with_name(f"{statement.module}.py")
                asked = {alias.name for alias in statement.names} & wanted
                if asked and other.is_file() and other not in visited:
                    sources[statement.lineno] = _used(other, asked, visited | {other})
                continue
            else:
                defined = own
            if defined & wanted:
                source = "\n".join(lines[statement.lineno - 1 : statement.end_lineno])
                sources[statement.lineno] = [source]
                wanted = wanted | ({node.id for node in names} - own)
    return [source for line in sorted(sources) for source in sources[line]]
