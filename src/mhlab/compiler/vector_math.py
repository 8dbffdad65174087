"""The primitives of generated code, written so that LLVM can vectorise the loops around them.

Numba calls `exp` and `log` one element at a time. Here each call also names its four-wide twin
in glibc's libmvec, if this machine has one. Elsewhere the calls stay scalar.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from mhlab.compiler.templates import C_LIBRARY

_DOUBLE, _INT64 = ir.DoubleType(), ir.IntType(64)
_VECTOR = ir.VectorType(_DOUBLE, 4)
_FLOAT = types.float64
_ONE = 0x3FF0000000000000
_MANTISSA = 0x000FFFFFFFFFFFFF


def _vector_twins() -> dict[str, str]:
    try:
        binding.load_library_permanently("libmvec.so.1")
    except RuntimeError:
        return {}
    if config.CPU_NAME or not config.ENABLE_AVX or not binding.get_host_cpu_features().get("avx2"):
        return {}
    names = {n: f"_ZGVdN4{'vv' if n == 'pow' else 'v'}_{n}" for n in C_LIBRARY.values()}
    return {name: twin for name, twin in names.items() if binding.address_of_symbol(twin)}


VECTOR_TWINS = _vector_twins()


def _primitive(signature: Any, build: Callable[..., Any]) -> Any:
    def lower(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return build(builder, *args)

    # Numba reads the number of arguments off the typing function.
    typers = (
        lambda _, a: (signature, lower),
        lambda _, a, b: (signature, lower),
        lambda _, a, b, c: (signature, lower),
    )
    return intrinsic(typers[len(signature.args) - 1])


def _c_function(name: str) -> Any:
    arity = 2 if name == "pow" else 1

    def build(builder: Any, *args: Any) -> Any:
        module = builder.module
        scalar = ir.FunctionType(_DOUBLE, [_DOUBLE] * arity)
        call = builder.call(cgutils.get_or_insert_function(module, scalar, name), args)
        attributes = ["readnone", "nounwind", "willreturn"]
        if twin := VECTOR_TWINS.get(name):
            if twin not in module.globals:
                declared = ir.Function(module, ir.FunctionType(_VECTOR, [_VECTOR] * arity), twin)
                # Without a reference, the declaration is dropped before the vectoriser runs.
                anchor = ir.GlobalVariable(module, declared.type, f"keep{twin}")
                anchor.initializer, anchor.linkage = declared, "weak"
            variant = f"_ZGV_LLVM_N4{'v' * arity}_{name}({twin})"
            attributes.append(f'"vector-function-abi-variant"="{variant}"')
        set.update(call.attributes, attributes)  # llvmlite's own `add` knows only a few names.
        return call

    return _primitive(_FLOAT(*[_FLOAT] * arity), build)


_FUNCTIONS = {name: _c_function(name) for name in C_LIBRARY.values()}
globals().update(_FUNCTIONS)
log, sin, cos = (_FUNCTIONS[name] for name in ("log", "sin", "cos"))

select = _primitive(_FLOAT(types.boolean, _FLOAT, _FLOAT), lambda b, *args: b.select(*args))

# Only accumulators may be reordered. All other arithmetic stays as the user wrote it.
add_in_any_order = _primitive(
    _FLOAT(_FLOAT, _FLOAT), lambda b, *args: b.fadd(*args, flags=("reassoc",))
)
multiply_in_any_order = _primitive(
    _FLOAT(_FLOAT, _FLOAT), lambda b, *args: b.fmul(*args, flags=("reassoc",))
)

# A positive normal number is mantissa * 2 ** (biased_exponent - 1023), with mantissa in [1, 2).
mantissa = _primitive(
    _FLOAT(_FLOAT),
    lambda b, v: b.bitcast(
        b.or_(b.and_(b.bitcast(v, _INT64), _INT64(_MANTISSA)), _INT64(_ONE)), _DOUBLE
    ),
)
biased_exponent = _primitive(
    types.int64(_FLOAT), lambda b, v: b.lshr(b.bitcast(v, _INT64), _INT64(52))
)
