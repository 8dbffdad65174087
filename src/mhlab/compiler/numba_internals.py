"""All that mhlab uses of Numba's insides, which is why pyproject.toml caps its version.

Numba optimises each function twice and makes machine code of it, and does so again for each
function that inlines it. The two compilers here do that work once, which halves the first wait.
"""

import logging
from functools import cache
from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.types import CompileResultWAP

__all__ = ["get_host_cpu_features", "global_compiler_lock"]


def prepare_to_load() -> None:
    """What Numba does before it loads any cached code."""
    cpu_target.target_context.refresh()


def c_address(dispatcher: Any, signature: Any) -> int:
    return CompileResultWAP(dispatcher.get_compile_result(signature)).__wrapper_address__()


class _Whole(JITCodeLibrary):  # type: ignore[misc]
    """The LLVM code of a function that runs by itself. It is optimised once, with its pieces."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # The sampler's loops are short: level 3, unrolling and interleaving make no move faster.
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization, tuning.loop_interleaving = True, False
        tuning.loop_unrolling, tuning.slp_vectorization = False, False
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _Piece(_Whole):
    """The LLVM code of a function that is always inlined, and so needs no machine code."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class WholeCompiler(Compiler):  # type: ignore[misc]
    library_class = _Whole

    def __init__(self, typing: Any, target: Any, _library: None, *rest: Any) -> None:
        _announce()
        library = self.library_class(target.codegen(), "mhlab")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)


class PieceCompiler(WholeCompiler):
    library_class = _Piece


@cache
def _announce() -> None:
    logging.getLogger("mhlab").warning(
        "mhlab is compiling its sampler, which takes some seconds. Later runs will reuse it."
    )
