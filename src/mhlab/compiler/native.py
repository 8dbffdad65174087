"""Compiles the package's own Numba code, keeps it on disk, and lets it call routines."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from mhlab.arrays import Floats
from mhlab.compiler.numba_internals import PieceCompiler, WholeCompiler, c_address
from mhlab.compiler.routine import Code, Routine
from mhlab.locations import PACKAGE

F = TypeVar("F", bound=Callable[..., Any])

# None of this code allocates, so reference counting (_nrt) would be pure cost.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
OPTIONS = {**_OPTIONS, "pipeline_class": PieceCompiler}  # For what only machine code calls.


@cache
def _sources_digest() -> str:
    """Numba's cache watches one file, but a function takes in code from others."""
    texts = (path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))
    return hashlib.sha256(b"".join(texts)).hexdigest()[:12]


def inlined(function: F, **options: Any) -> F:
    """A function that only other machine code calls."""
    return njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS, **options)(function)


# A sum is vectorised only if its terms may be added in any order.
inlined_in_any_order = partial(inlined, fastmath={"reassoc", "contract"})


def machine_code(function: F, **options: Any) -> F:
    """A function that Python calls. It is compiled on first use, and releases the GIL."""
    function.__qualname__ += f"_{_sources_digest()}"
    dispatcher = njit(nogil=True, pipeline_class=WholeCompiler, **_OPTIONS | options)(function)
    with suppress(RuntimeError):  # No folder is writable, which costs time and nothing else.
        dispatcher.enable_caching()
        lock = Path(dispatcher.stats.cache_path, f"{function.__name__}.lock")
        dispatcher.compile = partial(_compile_alone, dispatcher.compile, lock)
    return dispatcher


def _compile_alone(compile_for: Callable[[Any], Any], lock: Path, signature: Any) -> Any:
    """Two processes that add to Numba's index at once can mix up their entries."""
    from filelock import FileLock

    with FileLock(lock):
        return compile_for(signature)


@cache
def address_of(routine: Callable[..., None]) -> int:
    """Of a routine that is written for Numba, whose arrays are bare pointers."""
    signature = types.void(types.int64, *[types.CPointer(types.float64)] * 5)
    dispatcher = machine_code(routine, no_cfunc_wrapper=False, no_cpython_wrapper=True)
    return c_address(dispatcher, signature)


class Callee(NamedTuple):
    """A routine as machine code calls it, with scratch memory of its own."""

    address: int  # 0 if there is no such routine.
    plain_address: int
    constants: Floats
    scratch: Floats


def callee(code: Code | Routine | None) -> Callee:
    if code is None:
        return Callee(0, 0, np.empty(0), np.empty(0))
    fast, plain = (code.fast, code.plain) if isinstance(code, Code) else (code, code)
    return Callee(fast.address, plain.address, fast.constants, np.empty(fast.scratch_size))


@intrinsic
def call_address(_context: Any, address: Any, arguments: Any) -> Any:
    """Call a C function that gives no result. It gets each array as a pointer."""

    def lower(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        values = [builder.extract_value(args[1], i) for i in range(len(arguments))]
        for i, kind in enumerate(arguments):
            if isinstance(kind, types.Array):
                values[i] = context.make_array(kind)(context, builder, values[i]).data
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    return types.void(types.int64, arguments), lower


@inlined
def call_fast(code: Callee, rows: int, x: Floats, noise: Floats, out: Floats) -> None:
    call_address(code.address, (rows, x, noise, code.constants, out, code.scratch))


@inlined
def ask_python(code: Callee, x: Floats, noise: Floats, out: Floats) -> None:
    """If the number in this one row of `out` is NaN or +inf, plain NumPy redoes the row."""
    if not out[out.size - 1] < math.inf and code.plain_address != code.address:
        call_address(code.plain_address, (1, x, noise, code.constants, out, code.scratch))


@inlined
def call(code: Callee, rows: int, x: Floats, noise: Floats, out: Floats) -> None:
    """Run a routine, and let NumPy have the last word on errors."""
    call_fast(code, rows, x, noise, out)
    for row in range(rows):
        ask_python(code, x[row], noise[row], out[row])


@inlined
def copy(source: Floats, destination: Floats) -> None:
    for i in range(destination.size):
        destination[i] = source[i]


@inlined_in_any_order
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total
