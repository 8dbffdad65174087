"""What a model's source says about its data: the columns that it names, and how it uses them."""

import ast
import inspect
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from mhlab.locations import PACKAGE

_COMPARING = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)
_COMPARING_METHODS = ("eq", "ne", "isin", "map", "replace")
_OF_PANDAS = {*dir(pd.DataFrame), *dir(pd.Series)}


def plain_name(name: str) -> str:
    """Equal for `kid_score`, `Kid Score` and NumPy's `# kid_score`."""
    return re.sub(r"^#|[-_\s]", "", unicodedata.normalize("NFKC", name).casefold()) or name


class Vocabulary:
    """Of the model file, and of the user's files that it imports."""

    def __init__(self, model: ModuleType, label_columns: Collection[str]) -> None:
        self.names = set(label_columns)  # Whatever may name a column.
        # By a column's plain name: the text that it is compared with, and what is called on it.
        self.labels: dict[str, set[str]] = defaultdict(set)
        self.uses: dict[str, set[str]] = defaultdict(set)
        for name in label_columns:
            self.uses[plain_name(name)].add("labels")
        prepare = getattr(model, "prepare", None)
        self._table = next(iter(inspect.signature(prepare).parameters), "") if prepare else "data"
        self._asked: set[str] = set()  # Of the file's own table.
        self._made: set[str] = set()
        self._aliases: dict[str, str] = {}  # Variables that hold a column.
        self._not_names: set[ast.AST | None] = set()
        for module in _own_modules(model):
            self._globals = vars(module)
            self._read(ast.parse(Path(str(module.__file__)).read_bytes()))

    @property
    def needed(self) -> set[str]:
        """The columns that the file must surely have."""
        return self._asked - self._made

    def spellings(self, cells: Iterable[str]) -> dict[str, str]:
        """For those cells of a header that the model names, its spelling of each."""
        alike = defaultdict(list)
        for name in sorted(self.names):
            alike[plain_name(name)].append(name)
        return {
            cell: max(names, key=lambda name: (name in self._asked, name == cell))
            for cell in cells
            if (names := alike.get(plain_name(cell)))
        }

    def _read(self, tree: ast.AST) -> None:
        for node in ast.walk(tree):
            self._note_alias(node)
        for node in ast.walk(tree):  # A node comes before its parts.
            self._note_name(node)
            self._note_use(node)

    def _note_alias(self, node: ast.AST) -> None:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, value in zip(targets, values, strict=False):
                    self._note_alias(ast.Assign([target], value))
            case ast.Assign([ast.Name(name)], value) | ast.comprehension(ast.Name(name), value):
                if self._taken(value):
                    self._aliases[name] = self._column(value)

    def _note_name(self, node: ast.AST) -> None:
        match node:
            case ast.Constant(str(name)) if node not in self._not_names:
                self.names.add(name)
            case ast.Dict(keys, values):  # {"failed": status == "Failed"} makes a new name.
                pairs = zip(keys, values, strict=True)
                self._not_names |= {k for k, v in pairs if not isinstance(v, ast.Constant)}
                self._made |= _texts(values)
            case ast.keyword(str(name), value):
                self._made |= {name} | _texts([value])
            case ast.Subscript(slice=ast.Constant(str(name)), ctx=ast.Store()):
                self._made.add(name)
            case ast.Subscript(owner) | ast.Attribute(owner) if taken := self._taken(node):
                self.names.add(taken)
                if getattr(owner, "id", None) == self._table:
                    self._asked.add(taken)

    def _note_use(self, node: ast.AST) -> None:
        match node:
            case ast.Compare(one, [operator], [other]) if isinstance(operator, _COMPARING):
                self._compare(one, other)
                self._compare(other, one)
            case ast.BinOp(one, ast.Sub(), ast.Set() as allowed):
                self._compare(one, allowed)
            case ast.Attribute(owner, method):
                self.uses[self._column(owner)].add(method)
            case ast.Call(ast.Attribute(attr="query" | "eval"), [ast.Constant(str(code)), *_]):
                self.names.update(re.findall(r"(?<![\w'\"])[^\W\d]\w*", code))
                with suppress(SyntaxError):  # It may have pandas's own syntax.
                    self._read(ast.parse(re.sub("[@`]", "", code)))
            case ast.Call(ast.Attribute(owner, method), arguments) if method in _COMPARING_METHODS:
                for argument in arguments:  # In `np.isin` the column is the first of them.
                    self._compare(owner if self._column(owner) else arguments[0], argument)
            case ast.Call(ast.Attribute(attr=function) | ast.Name(function), arguments, keywords):
                listed = (part for given in (*arguments, *keywords) for part in ast.walk(given))
                for column in (*map(self._column, arguments), *map(plain_name, _texts(listed))):
                    self.uses[column] |= {function, *(str(keyword.arg) for keyword in keywords)}

    def _compare(self, column: ast.AST, given: ast.AST) -> None:
        parts = getattr(given, "elts", None) or getattr(given, "keys", None) or [given]
        constant = self._globals.get(getattr(given, "id", ""))
        values = constant if isinstance(constant, list | tuple | set | dict) else [constant]
        values = [*values, *(self._globals.get(getattr(part, "id", "")) for part in parts)]
        labels = _texts(parts) | {value for value in values if isinstance(value, str)}
        if not re.search(r"\.str\b(?!\.strip)", ast.unparse(column)):  # Else it is no whole cell.
            self.labels[self._column(column)] |= labels - {""}
        if not isinstance(given, ast.Dict) and self._column(column) != self._table:
            self._not_names.update(parts)

    def _taken(self, node: ast.AST) -> str | None:
        """`y`, for `table["y"]` and `table.y`."""
        match node:
            case ast.Subscript(slice=ast.Constant(str(name))):
                return name
            case ast.Attribute(ast.Name("data"), name):
                return name
            case ast.Attribute(owner, name) if name not in _OF_PANDAS and not self._is_module(
                owner
            ):
                return name
        return None

    def _is_module(self, node: ast.AST) -> bool:
        return inspect.ismodule(self._globals.get(getattr(node, "id", "")))

    def _column(self, node: ast.AST) -> str:
        """The plain name of what an expression starts from: `y`, for `table.y[rows].values`."""
        match node:
            case ast.Name(name):
                return "" if self._is_module(node) else self._aliases.get(name, plain_name(name))
            case ast.Call(ast.Attribute(owner), [first, *_]) if self._is_module(owner):
                return self._column(first)
            case ast.Call(ast.Attribute(inner)) | ast.Call(ast.Name(), [inner, *_]):
                return self._column(inner)
            case ast.Attribute(inner) | ast.Subscript(inner):
                return plain_name(self._taken(node) or "") or self._column(inner)
        return ""


def _own_modules(model: ModuleType) -> Iterator[ModuleType]:
    libraries = (Path(ast.__file__).parent, Path(pd.__file__).parents[1], PACKAGE)
    members = [v for v in vars(model).values() if inspect.isfunction(v) or inspect.ismodule(v)]
    yield model
    for module in filter(None, set(map(inspect.getmodule, members)) - {model}):
        file = Path(getattr(module, "__file__", None) or "")
        if file.suffix == ".py" and not any(map(file.is_relative_to, libraries)):
            yield module


def _texts(nodes: Iterable[Any]) -> set[str]:
    return {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
