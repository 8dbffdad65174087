"""Compiles the package's own Numba code, keeps it on disk, and lets it call routines.

This file uses Numba's insides, which is why pyproject.toml caps Numba's version.
"""

import gc
import hashlib
import logging
import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic

from mhlab.arrays import Floats
from mhlab.compiler.routine import Code, Routine
from mhlab.locations import PACKAGE

F = TypeVar("F", bound=Callable[..., Any])


class _Piece(JITCodeLibrary):  # type: ignore[misc]
    """The LLVM code of an inlined function. It is only tidied, since it never runs by itself.

    Numba would optimise it twice and make machine code of it, and again at each level of inlining.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()  # Records shrink to the fields that are used.
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        """Numba stores a Python environment in the machine code, and here there is none."""
        return SimpleNamespace(set_env=lambda name, environment: None)


class _Whole(JITCodeLibrary):  # type: ignore[misc]
    """The LLVM code of a function that Python calls. It is optimised once, with its pieces."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # Long, and it only unpacks arguments.
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")

    def _optimize_final_module(self) -> None:
        # Level 3 and unrolling take half as long again, and make no move faster.
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization, tuning.loop_interleaving = True, True
        tuning.loop_unrolling, tuning.slp_vectorization = False, False
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _PieceCompiler(Compiler):  # type: ignore[misc]
    library_class: type[JITCodeLibrary] = _Piece

    def __init__(self, typing: Any, target: Any, _library: None, *rest: Any) -> None:
        library = self.library_class(target.codegen(), "mhlab")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)


class _WholeCompiler(_PieceCompiler):
    library_class = _Whole

    def compile_extra(self, function: Any) -> Any:
        _announce()
        collecting = gc.isenabled()
        gc.disable()  # Numba's many small objects would set it off for a tenth of the wait.
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


@cache
def _announce() -> None:
    logging.getLogger("mhlab").warning(
        "mhlab is compiling its sampler, which takes some seconds. Later runs will reuse it."
    )


# None of this code allocates, so reference counting (_nrt) would be pure cost.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
OPTIONS = {**_OPTIONS, "pipeline_class": _PieceCompiler}  # For what only machine code calls.


@cache
def _sources_digest() -> str:
    """Numba's cache watches one file, but a function takes in code from others."""
    folders = ("compiler", "model", "proposals", "sampler")
    texts = (
        path.read_bytes() for name in folders for path in sorted(PACKAGE.glob(f"{name}/**/*.py"))
    )
    users = [text for text in texts if b"mhlab.compiler.native" in text]
    return hashlib.sha256(b"".join(users)).hexdigest()[:12]


def inlined(function: F, **options: Any) -> F:
    """A function that only other machine code calls."""
    dispatcher = njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS, **options)(function)
    template = dispatcher.get_call_template
    # Numba would compile it again for each constant that is passed to it.
    dispatcher.get_call_template = lambda args, kws: template([*map(types.unliteral, args)], kws)
    return dispatcher


def machine_code(function: F) -> F:
    """A function that Python calls. It is compiled on first use, and releases the GIL."""
    function.__qualname__ += f"_{_sources_digest()}"
    dispatcher = njit(nogil=True, pipeline_class=_WholeCompiler, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable, which costs time and nothing else.
        dispatcher.enable_caching()
        compile_unlocked = dispatcher.compile

        def compile_locked(signature: Any) -> Any:
            # Two processes that add to Numba's index at once can mix up their entries.
            from filelock import FileLock

            with FileLock(Path(dispatcher.stats.cache_path, f"{function.__name__}.lock")):
                return compile_unlocked(signature)

        dispatcher.compile = compile_locked
    return dispatcher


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
    constants = fast.constants if fast.constants.flags.writeable else fast.constants.copy()
    return Callee(fast.address, plain.address, constants, np.empty(fast.scratch_size))


@intrinsic
def _call_address(_context: Any, address: Any, rows: Any, arrays: Any) -> Any:
    def lower(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        values = [args[1]] + [
            context.make_array(kind)(context, builder, builder.extract_value(args[2], i)).data
            for i, kind in enumerate(arrays)
        ]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    return types.void(types.int64, types.int64, arrays), lower


@inlined
def call_fast(code: Callee, rows: int, x: Floats, noise: Floats, out: Floats) -> None:
    _call_address(code.address, rows, (x, noise, code.constants, out, code.scratch))


@inlined
def call(code: Callee, rows: int, x: Floats, noise: Floats, out: Floats) -> None:
    """Run a routine. Any row whose number comes out as NaN or +inf is redone by plain NumPy."""
    call_fast(code, rows, x, noise, out)
    if code.plain_address != code.address:
        for row in range(rows):
            if not out[row, out.shape[1] - 1] < math.inf:
                arrays = (x[row], noise[row], code.constants, out[row], code.scratch)
                _call_address(code.plain_address, 1, arrays)


@inlined
def copy(source: Floats, destination: Floats) -> None:
    for i in range(destination.size):
        destination[i] = source[i]


@partial(inlined, fastmath={"reassoc", "contract"})
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@machine_code
def apply(code: Callee, rows: Floats, out: Floats) -> None:
    call(code, rows.shape[0], rows, rows, out)
