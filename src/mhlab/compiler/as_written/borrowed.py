"""Traced code for the calls that Numba lacks, above all SciPy's.

An elementwise call becomes a function of scalars, which LLVM inlines into the loop around it. Any
other becomes a routine of its own, for the shapes that its arguments have at a trial point.
"""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import binding
from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, ir
from numba.extending import intrinsic
from numba.np.npyimpl import numpy_ufunc_kernel

from mhlab.compiler import graph
from mhlab.compiler.as_written.program import leaves, rebuilt
from mhlab.compiler.as_written.translation import Method, Pending
from mhlab.compiler.codegen.assembly import Builder, Value
from mhlab.compiler.graph import FLOAT, Node, Op, Shape, Untraceable
from mhlab.compiler.graph.primitives import CFunction, Instructions, Primitive
from mhlab.compiler.passes.simplify import simplify
from mhlab.compiler.tracing.path import Path, following
from mhlab.compiler.tracing.symbol import Symbol, call, cast


@dataclass
class Borrowed(Pending):
    """A library call with variables among its arguments."""

    function: Any
    args: tuple[Any, ...]
    options: dict[str, Any]

    def variables(self) -> list[ir.Var]:
        owner = self.function.owner if isinstance(self.function, Method) else None
        first = owner.variables() if isinstance(owner, Borrowed) else []
        parts = leaves((owner, self.args, self.options))
        return first + [part for part in parts if isinstance(part, ir.Var)]

    def given(self, values: Iterator[Any]) -> Any:
        """Its result, with `values` for its variables. They may be numbers or symbols."""

        def filled(part: Any) -> Any:
            if isinstance(part, Borrowed):
                return part.given(values)
            return next(values) if isinstance(part, ir.Var) else part

        if isinstance(self.function, Method):
            method = getattr(filled(self.function.owner), self.function.name)
            return method(*rebuilt(self.args, filled), **rebuilt(self.options, filled))
        return call(self.function, *rebuilt(self.args, filled), **rebuilt(self.options, filled))


@dataclass(frozen=True)
class Site:
    """A borrowed call, and the shapes of what went in and came out."""

    borrowed: Borrowed
    shapes: list[Shape]
    result: Shape

    def body(self, x: Any, _noise: Any) -> tuple[float, Any]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes]).tolist()
        values = (
            x[end - math.prod(shape) : end].reshape(shape)[()]
            for shape, end in zip(self.shapes, ends, strict=True)
        )
        return 0.0, np.ravel(self.borrowed.given(values))


@intrinsic
def run_routine(
    _typing: Any, _address: Any, _x: Any, _constants: Any, _out: Any, _scratch: Any
) -> Any:
    """On one row. All five arguments are addresses."""

    def lower(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address, x, *rest = args
        kind = llvm.FunctionType(llvm.VoidType(), [x.type] * 6)
        builder.call(builder.inttoptr(address, kind.as_pointer()), [x.type(1), x, x, *rest])
        return context.get_dummy_value()

    return types.none(*[types.int64] * 5), lower


def scalar_source(borrowed: Borrowed) -> str:
    """LLVM IR of `double @kernel(double, ...)`."""
    names = [f"%a{position}" for position in range(len(borrowed.variables()))]
    code = Builder()
    with graph.new_graph(), following(path := Path()):
        inputs = (Symbol(graph.make(Op.ARGUMENT, (), (), FLOAT, name)) for name in names)
        result = borrowed.given(inputs)
        for doubt in path.doubts:
            result = np.where(Symbol(doubt), np.nan, result)
        values: dict[Node, Value] = {}
        for node in graph.in_order(simplify([cast(result, FLOAT).node])):
            if node.size != 1 or path.decisions:
                raise Untraceable("it calls a function of SciPy that branches, beside a loop")
            values[node] = _value(code, node, [values[operand] for operand in node.operands])
        returned = code.number(values[node])
    lines = [*code.variables, *code.scopes[0].lines, f"ret {returned}", "}", *code.declarations]
    head = f"define weak_odr double @kernel({', '.join(f'double {n}' for n in names)})"
    # So LLVM may lift what does not change, such as the logarithm of a scale, out of the loop.
    return "\n".join([head + " alwaysinline {", *lines]).replace(
        "nounwind", "nounwind speculatable", -1
    )


def _value(code: Builder, node: Node, operands: list[Value]) -> Value:
    if not node.operands:
        return Value(node.detail) if node.op is Op.ARGUMENT else code.number(node.value.item())
    if not isinstance(node.op, Primitive):
        (only,) = operands
        return only
    if isinstance(how := node.op.code, Instructions):
        return how.write(code, *operands)
    assert isinstance(how, CFunction)
    if how.address is None:
        return code.library(how.name, *operands)
    binding.add_symbol(how.name, how.address() if callable(how.address) else how.address)
    return code.library(how.name, *operands)


@cache
def kernel(source: str) -> tuple[str, Any]:
    """A name, and a Numba function that applies the scalar code to a tuple, with broadcasting."""
    name = f"kernel_{hashlib.sha256(source.encode()).hexdigest()[:32]}"

    class Element:
        def __init__(self, context: Any, builder: Any, signature: Any) -> None:
            self.context, self.builder, self.kinds = context, builder, signature.args

        def generate(self, *args: Any) -> Any:
            pairs = zip(args, self.kinds, strict=True)
            numbers = [self.context.cast(self.builder, *pair, types.float64) for pair in pairs]
            kind = llvm.FunctionType(llvm.DoubleType(), [llvm.DoubleType()] * len(args))
            function = cgutils.get_or_insert_function(self.builder.module, kind, name)
            return self.builder.call(function, numbers)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        module = binding.parse_assembly(source.replace("@kernel(", f"@{name}("))
        module.triple, module.data_layout = builder.module.triple, builder.module.data_layout
        context.active_code_library.add_llvm_module(module)
        values = cgutils.unpack_tuple(builder, args[0])
        shape = SimpleNamespace(nin=len(values), nout=1, __name__=name)
        spread = signature.return_type(*signature.args[0])
        return numpy_ufunc_kernel(context, builder, spread, values, shape, Element)

    def typer(_typing: Any, operands: Any) -> Any:
        axes = max(getattr(kind, "ndim", 0) for kind in operands)
        return (types.Array(types.float64, axes, "C") if axes else types.float64)(operands), lower

    return name, intrinsic(typer)
