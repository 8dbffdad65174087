"""Runs a user's function against read-only copies of everything that it can reach.

Tracing calls a function once, so a function with side effects must not be traced. Here any
attempt at one, and any call into code that we cannot see through, stops the trace.
"""

import builtins
import dis
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType
from typing import Any

import numpy as np

from mhlab.arrays import read_only
from mhlab.compiler.graph import Uncompilable, Untraceable
from mhlab.compiler.operations import find_graph
from mhlab.compiler.symbol import RULES

_PURE_PACKAGES = ("numpy", "math", "scipy.special", "scipy.linalg", "_operator", "itertools")
_FOREIGN_PACKAGES = {"numpy", "scipy", "pandas", *sys.stdlib_module_names}
_IMMUTABLE = (int, float, str, bytes, slice, range, type(None), np.generic, np.dtype, np.ufunc)
_PURE_BUILTINS = (
    "__import__ abs all any bool dict enumerate getattr hasattr int isinstance len list map max "
    "min pow range reversed round slice sorted str sum tuple zip ArithmeticError AssertionError "
    "Exception IndexError OverflowError RuntimeError ValueError ZeroDivisionError"
)


_statistics_allowed = ContextVar("statistics_allowed", default=False)


@contextmanager
def allowing_statistics() -> Iterator[None]:
    """SciPy cannot be traced, but on real numbers it has no side effects."""
    token = _statistics_allowed.set(True)
    try:
        yield
    finally:
        _statistics_allowed.reset(token)


class _Float(float):
    """`float`, but a symbol passes through."""

    dtype = np.dtype(np.float64)

    def __new__(cls, value: Any = 0.0) -> Any:
        return RULES["astype"](value).reshape(()) if find_graph(value) else float(value)


_BUILTINS = {name: getattr(builtins, name) for name in _PURE_BUILTINS.split()} | {"float": _Float}


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


@lru_cache(maxsize=1024)
def names_read(code: CodeType) -> tuple[str, ...]:
    """The global and attribute names in a function, which must assign to nothing outside it."""
    for inner in _code_objects(code):
        for step in dis.get_instructions(inner):
            outer = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
            if outer or step.opname == "STORE_GLOBAL":
                raise Uncompilable(f"it assigns to the outer variable {step.argval}")
    return tuple(sorted({name for inner in _code_objects(code) for name in inner.co_names}))


def rebuild(function: FunctionType, convert: Callable[[Any], Any], **extra: Any) -> FunctionType:
    """A copy of `function` that sees `convert(value)` for each global, closure and default."""
    code, outer = function.__code__, function.__globals__
    scope = {name: convert(outer[name]) for name in names_read(code) if name in outer}
    copy = FunctionType(
        code,
        {"__name__": __name__, "__builtins__": builtins, **scope, **extra},
        function.__name__,
        tuple(map(convert, function.__defaults__ or ())) or None,
        tuple(CellType(convert(cell.cell_contents)) for cell in function.__closure__ or ()),
    )
    copy.__kwdefaults__ = {k: convert(v) for k, v in (function.__kwdefaults__ or {}).items()}
    return copy


def is_users_function(value: Any) -> bool:
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    return isinstance(value, FunctionType) and package not in _FOREIGN_PACKAGES


def freeze(value: Any) -> Any:
    if isinstance(value, _IMMUTABLE) or value is Ellipsis:
        return value
    if isinstance(value, np.ndarray):
        return read_only(value)
    if type(value) in (list, tuple):
        return (_FrozenList if type(value) is list else tuple)(map(freeze, value))
    if type(value) is dict:
        return MappingProxyType({key: freeze(item) for key, item in value.items()})
    if isinstance(value, type) and issubclass(value, np.generic | BaseException):
        return value
    return _Frozen(value)


def _refuse_change(*_: Any) -> Any:
    raise Uncompilable("it changes an object outside the function")


class _FrozenList(list[Any]):
    append = extend = insert = pop = remove = clear = reverse = _refuse_change
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse_change


class _Frozen:
    """A module, function or object, whose attributes and results are frozen in turn."""

    __slots__ = ("_frozen_value",)
    __setattr__ = __setitem__ = _refuse_change

    def __init__(self, value: Any) -> None:
        object.__setattr__(self, "_frozen_value", value)

    def __getattr__(self, name: str) -> Any:
        return freeze(getattr(self._frozen_value, name))

    def __getitem__(self, key: Any) -> Any:
        return freeze(self._frozen_value[key])

    def __iter__(self) -> Iterator[Any]:
        return map(freeze, self._frozen_value)

    def __len__(self) -> int:
        return len(self._frozen_value)

    def __bool__(self) -> bool:
        return bool(self._frozen_value)

    def __eq__(self, other: object) -> Any:
        return freeze(self._frozen_value == getattr(other, "_frozen_value", other))

    def __hash__(self) -> int:
        return hash(self._frozen_value)

    def __call__(self, *args: Any, **options: Any) -> Any:
        value = getattr(self._frozen_value, "py_func", self._frozen_value)  # Already jitted.
        home = str(getattr(value, "__module__", ""))
        if (
            _statistics_allowed.get()
            and home.startswith("scipy.")
            and getattr(value, "__name__", "") != "rvs"
        ):
            return value(*args, **options)
        if is_users_function(value):
            return rebuild(value, freeze, __builtins__=_BUILTINS)(*args, **options)
        if isinstance(value, MethodType):
            return _Frozen(value.__func__)(freeze(value.__self__), *args, **options)
        if isinstance(value, partial):
            options = {**freeze(value.keywords), **options}
            return freeze(value.func)(*freeze(value.args), *args, **options)
        if is_users_function(type(value).__call__):
            return _Frozen(type(value).__call__)(self, *args, **options)
        return _call_library(value, args, options)


def _call_library(function: Any, args: Any, options: Any) -> Any:
    owner = getattr(function, "__self__", None)
    home = getattr(function, "__module__", None) or type(owner).__module__
    name = getattr(function, "__name__", type(function).__name__)
    if isinstance(function, type) and issubclass(function, tuple):
        return function(*args, **options)
    if not home.startswith(_PURE_PACKAGES) or home.startswith("numpy.random"):
        raise Uncompilable(f"it calls {name} from {'.'.join(home.split('._')[0].split('.')[:2])}")
    if not find_graph(args):
        return function(*args, **options)
    if name not in RULES or function is math.remainder:  # It rounds unlike NumPy's.
        raise Untraceable(f"it applies {name} to the parameters")
    return RULES[name](*args, **options)
