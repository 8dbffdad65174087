"""Turns a program into machine code by Numba, and keeps that on disk.

The cache is keyed by the program's text. A function is translated anew on every call, so an edited
model, a changed global or new data can never be served old code.
"""

import hashlib
import os
import pickle
import sys
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir as llvm
from numba import types
from numba.core import analysis, bytecode, cgutils, compiler, ir, ir_utils, typed_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.untyped_passes import InlineClosureLikes

from mhlab.compiler.as_written import meaning
from mhlab.compiler.as_written.program import ARGUMENTS, Program
from mhlab.compiler.codegen.machine import MachineCode, cached
from mhlab.compiler.graph import Untraceable

_ARGUMENT_TYPES = (types.int64,) * len(ARGUMENTS)
_loaded: dict[str, MachineCode] = {}


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(meaning.Refusals, typed_passes.NopythonTypeInference)
        passes.passes = [
            (meaning.CheckedLowering if step is typed_passes.NativeLowering else step, label)
            for step, label in passes.passes
            if step
            is not InlineClosureLikes  # None is left, and it rewrites comprehensions wrongly.
        ]
        passes.finalize()
        return [passes]


def _row(x: int, noise: int, constants: int, out: int, scratch: int) -> None:
    """Lends its name and its signature to the program."""


@cache
def _toolchain() -> str:
    sources = [path.read_text() for path in sorted(Path(__file__).parent.glob("*.py"))]
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    processor = cpu_target.target_context.codegen().magic_tuple()
    versions = sys.version, numba.__version__, np.__version__
    return hashlib.sha256(repr((sources, settings, processor, versions)).encode()).hexdigest()


@global_compiler_lock
def machine_code(program: Program) -> MachineCode:
    context, key = cpu_target.target_context, repr((program.text(), _toolchain()))
    if key not in _loaded:
        context.refresh()
        name, stored = pickle.loads(
            cached(key, lambda digest: _compile(program, f"routine_{digest}"))
        )
        library = context.codegen().unserialize_library(stored)
        _loaded[key] = MachineCode(library.get_pointer_to_function(name), library)
    return _loaded[key]


def _compile(program: Program, name: str) -> bytes:
    context, flags = cpu_target.target_context, compiler.Flags()
    flags.nrt = flags.boundscheck = flags.enable_ssa = True
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"
    identity = bytecode.FunctionIdentity.from_function(_row)
    identity.has_lists = program.has_lists
    identity.func_qualname = name  # Symbols are shared by all that one process loads.
    reached = analysis.compute_cfg_from_blocks(program.blocks).nodes()
    blocks = ir_utils.simplify_CFG({label: program.blocks[label] for label in sorted(reached)})
    definitions = ir_utils.build_definitions(blocks)
    function = ir.FunctionIR(
        blocks, False, identity, program.place, definitions, len(ARGUMENTS), ARGUMENTS
    )
    library = context.codegen().create_library(name)
    library.enable_object_caching()
    with warnings.catch_warnings(action="ignore"):
        row = compiler.compile_ir(
            *(cpu_target.typing_context, context, function, _ARGUMENT_TYPES, types.boolean),
            *(flags, {}),
            library=library,
            pipeline_class=_Pipeline,
        )
    library.add_ir_module(_loop_over_rows(library, row.fndesc, program, name))
    library.finalize()
    if library.has_dynamic_globals:
        raise Untraceable("its code would point to an object of this process")
    return pickle.dumps((name, library.serialize_using_object_code()))


def _loop_over_rows(library: Any, row: Any, program: Program, name: str) -> Any:
    """The routine. A row that raises or does not finish is NaN, which has plain Python asked."""
    context, sizes, word = cpu_target.target_context, program.sizes, llvm.IntType(64)
    module = library.create_ir_module(name)
    routine = llvm.Function(module, llvm.FunctionType(llvm.VoidType(), [word] * 6), name)
    builder = llvm.IRBuilder(routine.append_basic_block())
    rows, *starts = routine.args
    widths = (sizes.x, sizes.noise, 0, sizes.vector + 1, 0)
    with cgutils.for_range(builder, rows) as loop:
        addresses = [
            builder.add(start, builder.mul(loop.index, word(8 * width)))
            for start, width in zip(starts, widths, strict=True)
        ]
        status, finished = context.call_conv.call_function(
            builder,
            context.declare_function(module, row),
            types.boolean,
            _ARGUMENT_TYPES,
            addresses,
        )
        with cgutils.if_unlikely(builder, builder.or_(status.is_error, builder.not_(finished))):
            out = builder.inttoptr(
                addresses[ARGUMENTS.index("out")], llvm.DoubleType().as_pointer()
            )
            with cgutils.for_range(builder, word(sizes.vector + 1)) as cells:
                builder.store(llvm.DoubleType()(np.nan), builder.gep(out, [cells.index]))
    builder.ret_void()
    return module
