"""What a model's source says about its data: the columns that it names, and how it uses them."""

import ast
import inspect
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import pandas as pd

from mhlab.locations import PACKAGE

_COMPARING = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)
_COMPARING_METHODS = ("eq", "ne", "isin", "map", "replace")
_OF_PANDAS = {*dir(pd.DataFrame), *dir(pd.Series)}


@cache
def plain_name(name: str) -> str:
    """Equal for `kid_score`, `Kid Score` and NumPy's `# kid_score`."""
    return re.sub(r"^#|[-_\s]", "", unicodedata.normalize("NFKC", name).casefold()) or name


class Usage(NamedTuple):
    """What a model does with one column."""

    is_named: bool
    calls: set[str]
    labels: set[str]  # The text that it compares the column with.
    loose_labels: set[str]  # The text that it compares with something that may be this column.


class Vocabulary:
    """Of the model file, and of the user's files that it imports."""

    def __init__(self, model: ModuleType, label_columns: Collection[str]) -> None:
        self._names = set(label_columns)  # Whatever may name a column.
        # By a column's plain name: the text that it is compared with, and what is called on it.
        self._labels: dict[str, set[str]] = defaultdict(set)
        self._calls: dict[str, set[str]] = defaultdict(set)
        for name in label_columns:
            self._calls[plain_name(name)].add("labels")
        prepare = getattr(model, "prepare", None)
        self._table = next(iter(inspect.signature(prepare).parameters), "") if prepare else "data"
        self._asked: set[str] = set()  # Surely of the file's own table.
        for module in _own_modules(model):
            self._globals = vars(module)
            self._read(ast.parse(Path(str(module.__file__)).read_bytes()))

    def spellings(self, cells: Iterable[str]) -> dict[str, str]:
        """For those cells of a header that the model names, its spelling of each."""
        alike = defaultdict(list)
        for name in sorted(self._names):
            alike[plain_name(name)].append(name)
        return {
            cell: max(alike[plain_name(cell)], key=lambda name: (name in self._asked, name == cell))
            for cell in cells
            if cell and alike[plain_name(cell)]
        }

    def usage(self, name: str, names: Iterable[str]) -> Usage:
        """`names` are all of the file's columns."""
        loose = self._labels.keys() - set(map(plain_name, filter(None, names)))
        labels = set().union(*(self._labels[other] for other in loose))
        plain = plain_name(name or "#")  # "" holds what belongs to no column.
        return Usage(name in self._names, self._calls[plain], self._labels[plain], labels)

    def _read(self, tree: ast.AST) -> None:
        for node in ast.walk(tree):
            taken = {self._taken(node)} - {""}
            self._names |= taken | _texts([node]) - {""}
            if getattr(getattr(node, "value", None), "id", None) == self._table:
                self._asked |= taken
            self._note_use(node)

    def _note_use(self, node: ast.AST) -> None:
        match node:
            case ast.Compare(one, [operator], [other]) if isinstance(operator, _COMPARING):
                self._compare(one, other)
                self._compare(other, one)
            case ast.BinOp(one, ast.Sub(), ast.Set() as allowed):
                self._compare(one, allowed)
            case ast.Attribute(owner, method):
                self._calls[self._column(owner)].add(method)
            case ast.Call(ast.Attribute(attr="query" | "eval"), [ast.Constant(str(code)), *_]):
                self._names.update(re.findall(r"(?<![\w'\"])[^\W\d]\w*", code))
                with suppress(SyntaxError):  # It may have pandas's own syntax.
                    self._read(ast.parse(re.sub("[@`]", "", code)))
            case ast.Call(ast.Attribute(owner, method), arguments) if method in _COMPARING_METHODS:
                for argument in arguments:  # In `np.isin` the column is the first of them.
                    self._compare(owner if self._column(owner) else arguments[0], argument)
            case ast.Call(ast.Attribute(attr=function) | ast.Name(function), arguments, keywords):
                listed = (part for given in (*arguments, *keywords) for part in ast.walk(given))
                for column in (*map(self._column, arguments), *map(plain_name, _texts(listed))):
                    self._calls[column] |= {function, *(str(keyword.arg) for keyword in keywords)}

    def _compare(self, column: ast.AST, given: ast.AST) -> None:
        parts = getattr(given, "elts", None) or getattr(given, "keys", None) or [given]
        constant = self._globals.get(getattr(given, "id", ""))
        values = constant if isinstance(constant, list | tuple | set | dict) else [constant]
        values = [*values, *(self._globals.get(getattr(part, "id", "")) for part in parts)]
        labels = _texts(parts) | {value for value in values if isinstance(value, str)}
        if not re.search(r"\.str\b(?!\.strip)", ast.unparse(column)):  # Else it is no whole cell.
            self._labels[self._column(column)] |= labels - {""}

    def _taken(self, node: ast.AST) -> str:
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
        return ""

    def _is_module(self, node: ast.AST) -> bool:
        return inspect.ismodule(self._globals.get(getattr(node, "id", "")))

    def _column(self, node: ast.AST) -> str:
        """The plain name of what an expression starts from: `y`, for `table.y[rows].values`."""
        match node:
            case ast.Name(name):
                return "" if self._is_module(node) else plain_name(name)
            case ast.Call(ast.Attribute(owner), [first, *_]) if self._is_module(owner):
                return self._column(first)
            case ast.Call(ast.Attribute(inner)) | ast.Call(ast.Name(), [inner, *_]):
                return self._column(inner)
            case ast.Attribute(inner) | ast.Subscript(inner):
                return plain_name(self._taken(node)) or self._column(inner)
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
