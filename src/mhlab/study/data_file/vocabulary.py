"""The words of a model file: the names and labels by which it asks for its data."""

import ast
import inspect
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from mhlab.locations import PACKAGE

# Calls that tell the cells of a column apart, and do no arithmetic on them.
_GROUPING = {
    *"factorize unique nunique value_counts groupby pivot crosstab get_dummies Categorical".split(),
    *"duplicated drop_duplicates set_index set Counter".split(),
}
_UNSEEN = re.compile("[\x01-\x20\u200b\ufeff]+|[.,;](?=\0|$)")


def plain_forms(labels: Iterable[str]) -> list[str]:
    """Equal for labels that differ only in case, width, spaces or a closing full stop."""
    joined = "\0".join(labels)  # One pass over a million labels, not a million passes.
    return _UNSEEN.sub("", unicodedata.normalize("NFKC", joined).casefold()).split("\0")


def plain_name(name: str) -> str:
    """Equal for `kid_score`, `Kid Score` and NumPy's `# kid_score`."""
    return re.sub(r"^# ?|[-_]", "", plain_forms([name])[0]) or name


@dataclass(frozen=True)
class Vocabulary:
    names: tuple[set[str], ...]  # What may name a column, the likeliest group first.
    labels: set[str]  # What cells may be compared with.
    # By plain name, as far as the source shows it:
    compared: dict[str, set[str]]  # The labels that a column is tested for.
    grouped: set[str]  # The columns that are used as labels.
    counted: set[str]  # Those that are used as numbers.

    def spelling(self, name: str) -> str | None:
        """The model's own spelling of a column's name, if it has one."""
        plain = plain_name(name)
        for spellings in self._by_plain_name:
            if name in (alike := spellings.get(plain, [])) or len(alike) == 1:
                return name if name in alike else alike[0]
        return None

    @cached_property
    def _by_plain_name(self) -> list[dict[str, list[str]]]:
        groups = (groupby(sorted(group, key=plain_name), plain_name) for group in self.names)
        return [{plain: list(words) for plain, words in group} for group in groups]


def read_vocabulary(model: ModuleType, label_columns: Collection[str] = ()) -> Vocabulary:
    nodes = [node for file in _own_files(model) for node in ast.walk(ast.parse(file.read_bytes()))]
    grouped, counted = set(map(plain_name, label_columns)), set()
    compared: dict[str, set[str]] = defaultdict(set)
    for node in nodes:
        match node:
            case ast.Compare(one, [ast.Eq() | ast.NotEq()], [other]) if _texts([one, other]):
                for name in _columns([one, other]):
                    compared[name] |= _texts([one, other]) - {""}
            case ast.Compare(one, _, [ast.Constant(int() | float())]):
                counted |= _columns([one])
            case ast.BinOp(one, ast.Mult() | ast.Div() | ast.Sub() | ast.Pow(), other):
                counted |= _columns([one, other])
            case ast.Call(ast.Attribute(attr=name) | ast.Name(name)) if name in _GROUPING:
                grouped |= _columns([node.func, *node.args])
                grouped |= set(map(plain_name, _texts(n for a in node.args for n in ast.walk(a))))
    of_table, of_data, labels = _names_and_labels(nodes, model)
    of_data |= set(label_columns)
    names = (of_table, of_data) if hasattr(model, "prepare") else (of_data, of_table)
    return Vocabulary(names, labels, dict(compared), grouped | set(compared), counted)


def _names_and_labels(nodes: list[ast.AST], model: ModuleType) -> tuple[set[str], ...]:
    """What is asked of the table, what is asked of `data`, and the text that may be a label."""
    modules = {name for name, value in vars(model).items() if isinstance(value, ModuleType)}
    asked: dict[bool, set[str]] = {False: set(), True: set()}  # By whether it is asked of `data`.
    no_labels: set[Any] = set()
    no_names: set[Any] = set()
    for node in nodes:
        is_data = getattr(getattr(node, "value", None), "id", None) == "data"
        match node:
            case ast.Dict(keys, values):  # {"failed": status == "Failed"} makes a new name.
                no_labels |= {key for key, value in zip(keys, values, strict=True) if _reads(value)}
            case ast.Subscript(slice=key) if not _reads(key):
                no_labels |= set(ast.walk(key))
                asked[is_data] |= _texts(ast.walk(key))
            case ast.Attribute(owner, name) if getattr(owner, "id", None) not in modules:
                asked[is_data] |= {name} if is_data or not _is_of_pandas(name) else set()
            case ast.Compare(one, [ast.Eq() | ast.NotEq()], [other]):
                no_names |= {one, other}
            case ast.Call(ast.Attribute(attr="query" | "eval"), [ast.Constant(str(code))]):
                asked[False] |= set(re.findall(r"(?<![\w'\"])[^\W\d]\w*", code))
    labels = _texts(set(nodes) - no_labels)
    labels |= {quoted for text in labels for _, quoted in re.findall(r"""(['"])(.+?)\1""", text)}
    return asked[False] | _texts(set(nodes) - no_labels - no_names), asked[True], labels


def _own_files(model: ModuleType) -> set[Path]:
    """The model file, and the user's files that it takes modules or functions from."""
    sources = {inspect.getmodule(v) for v in vars(model).values() if inspect.isfunction(v)}
    sources |= {v for v in vars(model).values() if isinstance(v, ModuleType)}
    files = {Path(getattr(source, "__file__", None) or "") for source in sources}
    libraries = (Path(ast.__file__).parent, Path(pd.__file__).parents[1], PACKAGE)
    return {Path(str(model.__file__))} | {
        file
        for file in files
        if file.suffix == ".py" and not any(map(file.is_relative_to, libraries))
    }


def _texts(nodes: Iterable[ast.AST]) -> set[str]:
    values = [node.value for node in nodes if isinstance(node, ast.Constant)]
    return {value for value in values if isinstance(value, str) and "\0" not in value}


def _reads(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Name) for part in ast.walk(node))


def _is_of_pandas(attribute: str) -> bool:
    return hasattr(pd.DataFrame, attribute) or hasattr(pd.Series, attribute)


def _columns(nodes: Iterable[ast.AST]) -> set[str]:
    """The plain names of the columns that these are: `unit`, for `table["unit"][rows].values`."""
    names = set()
    for node in nodes:
        match node:
            case ast.Subscript(slice=ast.Constant(str(name))):
                names.add(plain_name(name))
            case ast.Attribute(attr=name) if not _is_of_pandas(name):
                names.add(plain_name(name))
            case (
                ast.Attribute(inner)
                | ast.Subscript(inner)
                | ast.Call(ast.Attribute(inner, "to_numpy" | "astype"))
            ):
                names |= _columns([inner])
    return names
