"""What a model's source says about its data: the columns that it names, and how it uses them."""

import ast
import inspect
import math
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

_COMPARING_METHODS = ("eq", "ne", "isin", "map", "replace")
_READING_LETTERS = {"str", "startswith", "endswith"}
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
    is_numeric: bool  # It is compared with a number, or taken for a truth value.


class Vocabulary:
    """Of the model file, and of the user's files that it imports."""

    def __init__(self, model: ModuleType, label_columns: Collection[str]) -> None:
        self._names = set(label_columns)  # Whatever may name a column.
        # By a column's plain name: the text that it is compared with, and what is called on it.
        self._labels: dict[str, set[str]] = defaultdict(set)
        self._calls: dict[str, set[str]] = defaultdict(set)
        self._numeric: set[str] = set()
        self._stored: dict[str, int] = {}  # The line from which a column is the model's own.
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
        plain = plain_name(name or "#")  # "" holds what belongs to no column.
        calls, labels = self._calls[plain], self._labels[plain]
        others = self._labels.keys() - set(map(plain_name, filter(None, names)))
        loose = set().union(*(self._labels[other] for other in others))
        if calls & _READING_LETTERS and "strip" not in calls:  # It relies on their spelling.
            loose = set()
        may_be_recoded = self._calls[plain_name(self._table)] & {"assign", "replace"}
        is_numeric = plain in self._numeric and not may_be_recoded
        return Usage(name in self._names, calls, labels, loose, is_numeric)

    @property
    def labels(self) -> set[str]:
        """Those that are not also the name of a column."""
        return set().union(*self._labels.values()) - self._asked

    def _read(self, tree: ast.AST) -> None:
        written = set(_written_keys(tree))
        stores = sorted((key for key in written if self._taken(key)), key=lambda key: -key.lineno)
        self._stored |= {self._taken(key): key.lineno for key in stores}
        for node in ast.walk(tree):
            self._note_use(node)
            if node in written:
                continue
            taken = {self._taken(node)} - {""}
            self._names |= taken | _texts([node]) - {""}
            if self._is_of_the_file(node):
                self._asked |= taken

    def _note_use(self, node: ast.AST) -> None:
        match node:
            case ast.Call(ast.Attribute(ast.Name("np" | "numpy"), "where"), [column, *_]):
                self._note_numeric(column)
            case ast.Call(ast.Attribute(column, "astype"), [ast.Name("bool")]):
                self._note_numeric(column)
            case ast.Call(args=[one, *_], keywords=[ast.keyword("categories", allowed), *_]):
                self._compare(one, allowed)
            case ast.Compare(one, [ast.Eq() | ast.NotEq()], [other]):
                self._compare(one, other)
                self._compare(other, one)
            case ast.Compare(one, [ast.In() | ast.NotIn()], [allowed]):
                self._compare(one, allowed)
            case ast.BinOp(one, ast.Sub(), ast.Set() as allowed):
                self._compare(one, allowed)
            case ast.Attribute(owner, method):
                self._calls[self._column(owner)].add(method)
            case ast.Call(ast.Attribute(attr="query" | "eval"), [ast.Constant(str(code)), *_]):
                self._names.update(re.findall(r"(?<![\w'\"])[^\W\d]\w*", code))
                with suppress(SyntaxError):  # It may have pandas's own syntax.
                    self._read(ast.parse(re.sub("[@`]", "", code)))
            case ast.Call(ast.Attribute(ast.Name("np" | "numpy"), "isin"), [one, allowed]):
                self._compare(one, allowed)
            case ast.Call(ast.Attribute(one, method), [given, *_]) if method in _COMPARING_METHODS:
                self._compare(one, given)
            case ast.Call(ast.Attribute(attr=function) | ast.Name(function), arguments, keywords):
                listed = (part for given in (*arguments, *keywords) for part in ast.walk(given))
                for name in (*map(self._column, arguments), *map(plain_name, _texts(listed))):
                    self._calls[name] |= {function, *(str(keyword.arg) for keyword in keywords)}

    def _compare(self, column: ast.expr, given: ast.AST) -> None:
        is_part_of_a_cell = re.search(r"\.str\b(?!\.strip)", ast.unparse(column))
        is_a_setting = any(isinstance(value, str) for value in self._constants(column))
        if is_part_of_a_cell or is_a_setting:
            return
        for value in self._constants(given):
            if isinstance(value, str) and value:
                self._labels[self._column(column)].add(value)
            elif isinstance(value, int | float):
                self._note_numeric(column)

    def _note_numeric(self, column: ast.expr) -> None:
        name = self._taken(column)
        if self._is_of_the_file(column) and column.lineno <= self._stored.get(name, math.inf):
            self._numeric.add(plain_name(name))

    def _is_of_the_file(self, node: ast.AST) -> bool:
        match node:
            case ast.Subscript(ast.Name(table)) | ast.Attribute(ast.Name(table)):
                return table == self._table
        return False

    def _constants(self, node: ast.AST | None) -> list[Any]:
        """A literal or a global; or the members, if it is a collection."""
        match node:
            case ast.Constant(value):
                return [value]
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts) | ast.Dict(parts):
                return [value for part in parts for value in self._constants(part)]
        found = self._global(node)
        return list(found) if isinstance(found, list | tuple | set | dict) else [found]

    def _taken(self, node: ast.AST) -> str:
        """`y`, for `table["y"]` and `table.y`."""
        match node:
            case ast.Subscript(slice=ast.Constant(str(name))):
                return name
            case ast.Attribute(ast.Name("data"), name):
                return name
            case ast.Attribute(owner, name) if name not in _OF_PANDAS:
                return "" if self._is_module(owner) else name
        return ""

    def _global(self, node: ast.AST | None) -> Any:
        return self._globals.get(node.id) if isinstance(node, ast.Name) else None

    def _is_module(self, node: ast.AST) -> bool:
        return inspect.ismodule(self._global(node))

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


def _written_keys(tree: ast.AST) -> Iterator[ast.expr]:
    """Where the model names what it makes, which is no reason to rename a column of the file."""
    for node in ast.walk(tree):
        match node:
            case ast.Return(ast.Dict(keys)):
                yield from filter(None, keys)
            case ast.Assign([ast.Subscript(slice=ast.Constant() as key) as target]):
                yield from (target, key)


def _texts(nodes: Iterable[Any]) -> set[str]:
    return {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
