"""The C library's functions on four numbers at once, from glibc's libmvec where there is one.

Elsewhere the calls stay scalar. Numba's settings for the processor hold here too.
"""

from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic

from mhlab.compiler.numba_internals import get_host_cpu_features

TWIN_LANES = 4
# Not pow, exp2, log2 or log10, whose twins miss exact results that `floor` would notice.
_WITH_TWINS = "exp expm1 log sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc"


@cache
def processor() -> tuple[str, str]:
    """Its name and its features, as LLVM spells them."""
    name = binding.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
    return name, get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES


@cache
def vector_twin(name: str) -> str | None:
    if name not in _WITH_TWINS.split() or "+avx2" not in processor()[1].split(","):
        return None
    try:
        binding.load_library_permanently("libmvec.so.1")
    except RuntimeError:
        return None
    twin = f"_ZGVdN{TWIN_LANES}v_{name}"
    return twin if binding.address_of_symbol(twin) else None


def _for_numba(name: str) -> Any:
    """A call that names its twin, so that LLVM can vectorise the loop around it."""
    double, twin = ir.DoubleType(), vector_twin(name)

    def lower(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        module, vector = builder.module, ir.VectorType(double, TWIN_LANES)
        scalar = module.globals.get(name) or ir.Function(
            module, ir.FunctionType(double, [double]), name
        )
        call, attributes = builder.call(scalar, args), ["readnone", "nounwind", "willreturn"]
        if twin:
            if twin not in module.globals:
                declared = ir.Function(module, ir.FunctionType(vector, [vector]), twin)
                # Without a reference, the declaration is dropped before the vectoriser runs.
                anchor = ir.GlobalVariable(module, declared.type, f"keep{twin}")
                anchor.initializer, anchor.linkage = declared, "weak"
            variant = f"_ZGV_LLVM_N{TWIN_LANES}v_{name}({twin})"
            attributes.append(f'"vector-function-abi-variant"="{variant}"')
        set.update(call.attributes, attributes)  # llvmlite's own `add` knows only a few names.
        return call

    return intrinsic(lambda _context, value: (types.float64(types.float64), lower))


log, sin, cos = map(_for_numba, ("log", "sin", "cos"))
