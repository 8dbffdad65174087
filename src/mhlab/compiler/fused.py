"""Compiles a traced function, and keeps the machine code on disk.

The cache is keyed by the generated source. The function is traced anew on every call, so an
edited model, a changed global or new data can never be served old code.
"""

import hashlib
import os
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import cfunc
from platformdirs import user_cache_path

from mhlab.compiler import vector_math
from mhlab.compiler.emitter import emit
from mhlab.compiler.routine import SIGNATURE, Function, Routine, Sizes
from mhlab.compiler.tracing import trace
from mhlab.files import write_text

_HEADER = "import math\n\nfrom mhlab.compiler import vector_math as lib\n\n\n"


def compile_traced(function: Function, sizes: Sizes) -> Routine:
    program = emit(trace(function, sizes), sizes)
    code = _machine_code(_HEADER + program.source)
    return Routine(code.address, program.constants, program.scratch_size, code)


@cache
def _machine_code(source: str) -> Any:
    primitives = Path(vector_math.__file__).read_text() + repr(vector_math.VECTOR_TWINS)
    name = "mhlab_model_" + hashlib.sha256((source + primitives).encode()).hexdigest()[:32]
    path = Path(os.environ.get("MHLAB_CACHE") or user_cache_path("mhlab")) / f"{name}.py"
    module = sys.modules[name] = ModuleType(name)
    exec(compile(source, path, "exec"), vars(module))
    try:
        if not path.exists():
            write_text(path, source)
        return cfunc(SIGNATURE, cache=True, error_model="numpy")(module.routine)
    except Exception:  # A cache that is unwritable or damaged costs time, and nothing else.
        return cfunc(SIGNATURE, error_model="numpy")(module.routine)
