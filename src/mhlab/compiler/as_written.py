"""Hands a density to Numba as it is written. This serves what tracing cannot: loops over rows."""

import hashlib
import math
import pickle
import warnings
from collections import namedtuple
from collections.abc import Callable
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import carray, cfunc, njit, types
from numba.extending import intrinsic, overload

from mhlab.compiler.graph import Uncompilable
from mhlab.compiler.routine import SIGNATURE, Routine
from mhlab.compiler.sandbox import is_users_function, names_read, rebuild
from mhlab.model.data import Data

# An exception (an index out of bounds, say) becomes NaN, and plain NumPy then raises it.
_ENTRY = """
@njit
def at(x, constants):
    try:
        return as_number(density(frozen(x){data}))
    except Exception:
        return math.nan

def entry(rows, x, noise, constants, out, scratch):
    for row in range(rows):
        out[row] = at(carray(x, (rows, {size}))[row], constants)
"""


@intrinsic
def _pointer(_context: Any, _address: Any) -> Any:
    def lower(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), lower


@intrinsic
def _frozen(_context: Any, array: Any) -> Any:
    return array.copy(readonly=True)(array), lambda _c, _b, _s, args: args[0]


def _as_number(value: Any) -> float:
    raise NotImplementedError("exists only inside Numba")


@overload(_as_number, strict=False)
def _as_number_for(value: Any) -> Callable[[Any], float]:
    if isinstance(value, types.Array):
        return lambda value: value.item()
    return lambda value: float(value)


class _Snapshot:
    """A function with its helpers jitted, and a digest of every value that Numba will freeze."""

    def __init__(self, function: Any) -> None:
        self._digest = hashlib.sha256()
        self._codes: list[Any] = []
        self._depth = 0
        self.density = self._convert(function, ())
        self._key = (self._digest.digest(), *self._codes)

    def _convert(self, value: Any, names: tuple[str, ...]) -> Any:
        value = getattr(value, "py_func", value)
        if is_users_function(value) or _is_users_module(value):
            self._depth += 1
            if self._depth > 20:
                raise Uncompilable("it is recursive")
            copy = self._jit(value) if callable(value) else self._copy_module(value, names)
            self._depth -= 1
            return copy
        if isinstance(value, ModuleType) or callable(value):
            self._codes.append(value)
            return value
        self._digest.update(pickle.dumps(value))
        if isinstance(value, np.ndarray):
            return value.copy()
        return tuple(value) if isinstance(value, list) else value

    def _jit(self, function: FunctionType) -> Any:
        names = names_read(function.__code__)
        self._codes.append(function.__code__)
        copy = rebuild(function, lambda value: self._convert(value, names))
        return njit(boundscheck=True, error_model="numpy")(copy)

    def _copy_module(self, module: ModuleType, names: tuple[str, ...]) -> ModuleType:
        copy = ModuleType(module.__name__)
        vars(copy).update(
            {n: self._convert(vars(module)[n], ()) for n in names if n in vars(module)}
        )
        return copy

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Snapshot) and self._key == other._key


def _is_users_module(value: Any) -> bool:
    return isinstance(value, ModuleType) and not value.__name__.startswith(
        ("numpy", "math", "cmath", "scipy", "numba")
    )


def compile_as_written(function: Any, data: Data | None, size: int) -> Routine:
    """Text columns are left out of `data`, because Numba would compare them wrongly."""
    columns = {
        name: np.array(value, order="C", copy=None)
        for name, value in (vars(data) if data is not None else {}).items()
        if name.isidentifier()
        and not name.startswith("_")
        and isinstance(value, int | float | np.generic | np.ndarray)
        and np.asarray(value).dtype.kind in "biuf"
    }
    layout = tuple((name, array.shape, array.dtype.name) for name, array in columns.items())
    code = _machine_code(_Snapshot(function), None if data is None else layout, size)
    # An address is below 2 ** 53, so a float holds it exactly.
    addresses = np.array([array.ctypes.data for array in columns.values()], dtype=np.float64)
    return Routine(code.address, addresses, 0, (code, columns))


@lru_cache(maxsize=64)
def _machine_code(snapshot: _Snapshot, layout: Any, size: int) -> Any:
    fields = [
        f"frozen(carray(pointer(int(constants[{i}])), {shape or 1}, np.dtype({dtype!r})))"
        + ("" if shape else "[0]")
        for i, (_, shape, dtype) in enumerate(layout or ())
    ]
    scope = {
        "Columns": namedtuple("Columns", [name for name, _, _ in layout or ()], rename=True),
        "as_number": _as_number,
        "carray": carray,
        "density": snapshot.density,
        "frozen": _frozen,
        "math": math,
        "njit": njit,
        "np": np,
        "pointer": _pointer,
    }
    data = "" if layout is None else f", Columns({', '.join(fields)})"
    exec(_ENTRY.format(size=size, data=data), scope)
    with warnings.catch_warnings(action="ignore"):
        return cfunc(SIGNATURE)(scope["entry"])
