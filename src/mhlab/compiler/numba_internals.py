"""All that mhlab uses of Numba's insides, which is why pyproject.toml caps its version."""

import gc
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

__all__ = ["get_host_cpu_features", "global_compiler_lock"]


def cache_folder(function: Callable[..., Any]) -> Path:
    return Path(FunctionCache(function).cache_path)


def prepare_to_load() -> None:
    """What Numba does before it loads any cached code."""
    cpu_target.target_context.refresh()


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

    def _optimize_final_module(self) -> None:
        # Level 3 and unrolling take half as long again, and make no move faster.
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization, tuning.loop_interleaving = True, True
        tuning.loop_unrolling, tuning.slp_vectorization = False, False
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class PieceCompiler(Compiler):  # type: ignore[misc]
    library_class: type[JITCodeLibrary] = _Piece

    def __init__(self, typing: Any, target: Any, _library: None, *rest: Any) -> None:
        library = self.library_class(target.codegen(), "mhlab")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)


class WholeCompiler(PieceCompiler):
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
