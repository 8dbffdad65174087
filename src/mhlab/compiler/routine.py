"""The one calling convention of densities, moves and derived quantities.

A routine is the C function `double f(double *x, double *noise, double *constants, double *out)`.
It returns one number, may write a vector to the start of `out`, and uses the rest as scratch.
"""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numba import cfunc, types

from mhlab.arrays import Floats, read_only

SIGNATURE = types.float64(*[types.CPointer(types.float64)] * 4)
C_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 4)
NOTHING = np.empty(0)

Pointer = Any  # Inside Numba: a bare double*, indexed without checks.
Function = Callable[[Any, Any], tuple[Any, Any]]  # (x, noise) -> (number, vector or None)


@dataclass(frozen=True)
class Sizes:
    x: int
    noise: int = 0
    out: int = 0


@dataclass(frozen=True)
class Routine:
    address: int
    constants: Floats
    out_size: int
    owner: Any  # Keeps the machine code, and any memory that it points to, alive.
    compiled: bool = True
    errors: list[BaseException] = field(default_factory=list)

    def __call__(self, x: Floats, noise: Floats = NOTHING) -> tuple[float, Floats]:
        out = np.empty(self.out_size)
        arrays = (np.ascontiguousarray(x), np.ascontiguousarray(noise), self.constants, out)
        return C_SIGNATURE(self.address)(*(array.ctypes.data for array in arrays)), out


@cache
def _machine_code(function: Callable[..., float]) -> Any:
    return cfunc(SIGNATURE, cache=True, error_model="numpy")(function)


def built_in(function: Callable[..., float], constants: Any, out_size: int) -> Routine:
    """One of the package's own routines. It is compiled on first use, and cached on disk."""
    code = _machine_code(function)
    return Routine(code.address, np.array(constants, dtype=np.float64), out_size, code)


def interpreted(function: Function, sizes: Sizes) -> Routine:
    """Calls back into Python. An exception cannot cross C, so it is kept and NaN is returned."""
    errors: list[BaseException] = []

    def array_at(address: int, size: int) -> Floats:
        return np.frombuffer((ctypes.c_double * size).from_address(address)) if size else NOTHING

    def callback(x: int, noise: int, _constants: int, out: int) -> float:
        try:
            # Copies, because the function may keep its arguments.
            number, vector = function(
                read_only(array_at(x, sizes.x).copy()), array_at(noise, sizes.noise).copy()
            )
            if sizes.out:
                array_at(out, sizes.out)[:] = vector
            return float(number)
        except BaseException as error:
            errors[:] = [error]
            array_at(out, sizes.out)[:] = math.nan
            return math.nan

    code = C_SIGNATURE(callback)
    address = ctypes.cast(code, ctypes.c_void_p).value or 0
    return Routine(address, NOTHING, sizes.out, code, compiled=False, errors=errors)
