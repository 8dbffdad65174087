"""Turns functions of named parameters into functions of the vector `x`.

The adapter is generated source, such as `f(shape=x[0], rate=x[1:22], data=data)`. It is what a user
would write by hand, so it costs nothing once compiled.
"""

import inspect
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np

from mhlab.arrays import Floats, read_only
from mhlab.compiler.graph import Untraceable
from mhlab.compiler.tracing.inspection import is_users_function, rebuild
from mhlab.errors import InputError, describe, suggestion
from mhlab.model.data import Data, Watched
from mhlab.model.support import Support
from mhlab.model.variables import Variable

Function = Callable[..., Any]
TERMS = ("log_prior", "log_population", "log_likelihood")
OUTPUTS = ("derived", "simulate", "curves")

_Argument = inspect.Parameter
_POSITIONAL = (_Argument.POSITIONAL_ONLY, _Argument.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True)
class Call:
    """One of the user's functions, ready to be called on a point."""

    role: str
    function: Function  # Of (x, data, rng).
    data: Data | None
    support: Support
    is_random: bool = False
    home: CodeType | None = None  # The user's code, where it is not that of `function`.

    def __call__(self, point: Floats, rng: Any = None, data: Data | None = None) -> Any:
        try:
            with np.errstate(all="ignore"):
                return self.function(read_only(point), data or self.data, rng)
        except Exception as error:
            cause = describe(error, (self.home or self.function.__code__).co_filename)
            raise InputError(
                f"{self.role} fails at {self.support.describe(point)}: {cause}{self._hint(error)}"
            ) from error

    def columns_read(self, point: Floats) -> list[str]:
        if self.data is None:
            return []
        self(point, np.random.default_rng(0), watched := Watched(self.data))
        return list(watched._read)

    def _hint(self, error: Exception) -> str:
        indices = [name for name in self.data or () if name.endswith("_index")]
        if isinstance(error, IndexError) and indices:
            return f". To pick each row's entry of a labelled vector, use data.{indices[0]}."
        if self.support.integers.any() and "integer" in str(error):
            return ". An integer parameter arrives as a float: compare with it, or use int()."
        return ""


class Calls:
    def __init__(
        self,
        functions: Mapping[str, Any],
        variables: Sequence[Variable],
        support: Support,
        data: Data | None,
    ) -> None:
        self._functions, self._support, self._data = functions, support, data
        # Python reads an argument's name in this form, which has one letter mu and not two.
        self._variables = {unicodedata.normalize("NFKC", v.name): v for v in variables}
        # Those whose entries are not simply their columns, by their names in the adapter.
        self._filled = {v.name: f"v{i}" for i, v in enumerate(variables) if v.filling}
        self._vector = {"x"}
        if "x" in self._variables and any(
            argument.name in self._variables.keys() - {"x"}
            for function in filter(callable, functions.values())
            for argument in _arguments(function)
        ):
            self._vector = set()
        density = functions.get("log_density")
        self._on_vector = density is not None and self._takes_vector(density, is_density=True)
        if self._on_vector:
            self._vector |= {argument.name for argument in _arguments(density)[:1]}

    def call(self, role: str) -> Call | None:
        if (given := self._functions.get(role)) is None:
            return None
        if isinstance(given, Mapping):
            scope = {f"f{i}": function for i, function in enumerate(given.values())}
            items = zip(given, scope.items(), strict=True)
            pairs = (f"{str(key)!r}: {self._source(role, *named)}" for key, named in items)
            body = f"{{{', '.join(pairs)}}}"
        else:
            scope, body = {"f": given}, self._source(role, "f", given)
        is_random = any(a.name == "rng" for f in scope.values() for a in _arguments(f))
        function = self._define(role, "x, data, rng", body, scope)
        return Call(role, function, self._data, self._support, is_random)

    def density(self) -> Function:
        """Of `x`, and of `data` if there are any."""
        given = self._functions.get("log_density")
        if given and self._on_vector and not self._filled and binds(given, self._data):
            return given
        scope = {r: self._functions[r] for r in ("log_density", *TERMS) if r in self._functions}
        terms = {role: self._source(role, role, function) for role, function in scope.items()}
        if "log_density" in terms:
            body = terms["log_density"]
        else:
            # Half the cost of np.sum, which matters to a model that stays in Python.
            *first, body = (f"np.asarray({term}).sum()" for term in terms.values())
            for i, term in reversed(list(enumerate(first))):
                # What the prior rules out may break the likelihood, so it never gets there.
                body = f"p{i} if (p{i} := {term}) == -np.inf else p{i} + ({body})"
        return self._define("log_density", "x" if self._data is None else "x, data", body, scope)

    def _define(self, role: str, arguments: str, body: str, scope: dict[str, Function]) -> Function:
        """It stands in for the user's last function, so that messages point into their file."""
        scope = {alias: getattr(function, "py_func", function) for alias, function in scope.items()}
        home = getattr(next(reversed(scope.values()), None), "__code__", None)
        filled = {self._filled[v.name]: v for v in self._variables.values() if v.filling}
        names = {"__name__": __name__, "np": np, **filled, **scope}
        function = eval(f"lambda {arguments}: {body}", names)
        function.__name__ = role
        if home:
            place = {"co_filename": home.co_filename, "co_firstlineno": home.co_firstlineno}
            function.__code__ = function.__code__.replace(**place)
        return function

    def _takes_vector(self, function: Function, is_density: bool) -> bool:
        """Whether it is written as `f(x, data)`, whatever it calls the two."""
        names = [
            argument.name
            for argument in _arguments(function)
            if argument.kind is not argument.VAR_POSITIONAL and argument.default is argument.empty
        ]
        if any(argument.kind is argument.VAR_KEYWORD for argument in _arguments(function)):
            return bool(names) and names[0] in self._vector
        if not names:
            return is_density
        if len(names) > 2 or "rng" in names or names[0] == "data":
            return False
        if any(self._find(name) for name in names[1:]):
            return False
        if not self._find(names[0]):
            return is_density or self._on_vector
        if self._support.dimension > 1 or self._filled or names[0] in self._vector:
            return is_density or names[0] in self._vector
        # The only parameter has the argument's name. It is a number, unless it is used as a vector.
        point = self._support.on_scale(True).to_points(np.zeros((1, 1)))[0]
        rest = [self._data][: len(names) - 1]
        return _raises(function, point[0], *rest) and not _raises(function, point, *rest)

    def _find(self, name: str) -> Variable | None:
        """`lambda_` serves for the parameter `lambda`."""
        return self._variables.get(name) or self._variables.get(name.removesuffix("_"))

    def _source(self, role: str, alias: str, function: Function) -> str:
        arguments = _arguments(function)
        by_position = role == "log_density" and self._on_vector
        if role == "derived" and "log_density" in self._functions:
            by_position = self._takes_vector(function, is_density=False)
        if by_position and binds(function, self._data) and "rng" not in [a.name for a in arguments]:
            return f"{alias}({self._whole()}{'' if self._data is None else ', data'})"
        passed = {}
        for position, argument in enumerate(arguments):
            if argument.kind is argument.VAR_KEYWORD:
                rest = [name for name in self._variables if name not in passed]
                named = (f"{name!r}: {self._value(role, name)}" for name in rest)
                passed[argument.name] = f"**{{{', '.join(named)}}}"
            elif argument.kind is not argument.VAR_POSITIONAL:
                is_vector = by_position and not position
                value = self._whole() if is_vector else self._value(role, argument.name)
                if value is not None:
                    keyword = argument.kind is not argument.POSITIONAL_ONLY
                    passed[argument.name] = f"{argument.name}=" * keyword + value
                elif argument.default is argument.empty:
                    raise InputError(self._unknown(role, argument.name))
        return f"{alias}({', '.join(passed.values())})"

    def _value(self, role: str, name: str) -> str | None:
        if name in self._vector:
            return self._whole()
        if name == "data" and self._data is not None:
            return "data"
        if variable := self._find(name):
            return self._entries(variable)
        return "rng" if name == "rng" and role in OUTPUTS else None

    def _entries(self, variable: Variable) -> str:
        if variable.filling:
            return f"{self._filled[variable.name]}.take(x)[()]"
        first, last = variable.columns[0], variable.columns[-1]
        if not variable.shape:
            return f"x[{first}]"
        is_scattered = last - first >= len(variable.columns)
        key = list(variable.columns) if is_scattered else f"{first}:{last + 1}"
        return f"x[{key}]" if len(variable.shape) == 1 else f"x[{key}].reshape({variable.shape})"

    def _whole(self) -> str:
        """The user's `x` holds every entry of every parameter, so fixing one moves no other."""
        parts = (f"np.ravel({self._entries(v)})" for v in self._variables.values())
        return f"np.concatenate([{', '.join(parts)}])" if self._filled else "x"

    def _unknown(self, role: str, name: str) -> str:
        if name == "data":
            return f"{role} takes data, but no data is given."
        if name == "rng":
            return f"{role} cannot take rng: a density must give the same value each time."
        advice = suggestion(name, self._variables)
        if name in (self._data or ()):
            advice = f" For the column, take the argument data and read data.{name}."
        return (
            f"{role} takes {name!r}, which is no parameter.{advice} "
            f"It may take {', '.join(self._variables)}, x and data."
        )


def pinned(value: Any, callers: tuple[Any, ...] = ()) -> Any:
    """Functions that keep seeing the outer variables as they are now.

    Rival models are often made in a loop, and compared once its variable has moved on.
    """
    if isinstance(value, Mapping) and not callers:
        return {key: pinned(item) for key, item in value.items()}
    if not is_users_function(value) or value in callers:
        return value
    if callers and value.__globals__ is not callers[0].__globals__:
        return value
    try:
        copy = rebuild(value, lambda v: pinned(v, (*callers, value)), __name__=value.__module__)
    except (Untraceable, ValueError):  # It assigns to an outer variable, or one is not yet set.
        return value
    vars(copy).update(vars(value))
    return copy


def binds(function: Function, data: Data | None) -> bool:
    """Whether it can be called as `function(x)`, or with data as `function(x, data)`."""
    arguments, given = _arguments(function), 1 if data is None else 2
    positional = [argument for argument in arguments if argument.kind in _POSITIONAL]
    if any(argument.kind is argument.VAR_POSITIONAL for argument in arguments):
        return True
    return given <= len(positional) and all(a.default is not a.empty for a in positional[given:])


def _arguments(function: Any) -> list[_Argument]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # It is written in C.
        return [_Argument("args", _Argument.VAR_POSITIONAL)]


def _raises(function: Function, *arguments: Any) -> bool:
    try:
        with np.errstate(all="ignore"):
            function(*arguments)
    except Exception:
        return True
    return False
