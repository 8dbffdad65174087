"""Turns LLVM IR into machine code, and keeps that on disk.

The cache is keyed by the IR. A function is traced anew on every call, so an edited model, a
changed global or new data can never be served old code.
"""

import hashlib
import os
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding
from platformdirs import user_cache_path

from mhlab.compiler.codegen.vector_math import processor
from mhlab.compiler.numba_internals import global_compiler_lock
from mhlab.files import replacing

_CHECKSUM_SIZE = hashlib.sha256().digest_size


class MachineCode(NamedTuple):
    address: int
    engine: Any  # The code lives as long as this does.


def _target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    name, features = processor()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(name, features, opt=2, jit=True)


_compiling_machine = cache(_target_machine)


def _object_code(source: str) -> bytes:
    machine, module = _compiling_machine(), binding.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The printer has fused, hoisted and vectorised, so the slow passes of -O2 have nothing to do.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    return machine.emit_object(module)


def _cached_object_code(source: str) -> bytes:
    """A cache that is unwritable or damaged costs time, and nothing else.

    Files appear whole, and the same name means the same contents, so processes need no lock.
    """
    key = repr((source, processor(), binding.get_process_triple(), llvmlite.__version__))
    name = hashlib.sha256(key.encode()).hexdigest()[:32]
    path = Path(os.environ.get("MHLAB_CACHE") or user_cache_path("mhlab")) / f"{name}.o"
    with suppress(OSError):
        stored = path.read_bytes()
        code, checksum = stored[:-_CHECKSUM_SIZE], stored[-_CHECKSUM_SIZE:]
        if hashlib.sha256(code).digest() == checksum:
            return code
    code = _object_code(source)
    with suppress(OSError), replacing(path) as partial:
        partial.write_bytes(code + hashlib.sha256(code).digest())
    return code


@lru_cache(maxsize=256)
@global_compiler_lock  # LLVM's context is shared with Numba, and is not thread-safe.
def load(source: str) -> MachineCode:
    code = _cached_object_code(source)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _target_machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return MachineCode(engine.get_function_address("routine"), engine)
