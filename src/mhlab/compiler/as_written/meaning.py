"""Where Numba would not do what Python does.

Some such code is refused. Otherwise the compiled code stops where the two could part, by raising,
and plain Python is asked about that point.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite.ir import IntType
from numba import types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.extending import overload

from mhlab.arrays import as_number
from mhlab.compiler.graph import Untraceable

_WIDE = IntType(128)  # Holds any sum or product of two integers.
_MAY_OVERFLOW = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_ARITHMETIC = (*_MAY_OVERFLOW, operator.pow, operator.lshift, operator.floordiv, operator.mod)
_WHOLE = (types.Integer, types.Boolean)
_TEXT = (types.UnicodeType, types.UnicodeCharSeq, types.StringLiteral)


def refusal(reason: str, place: Any) -> Untraceable:
    error = Untraceable(reason)
    error.loc = place  # type: ignore[attr-defined]
    return error


# These are inlined like the user's own functions.


def require(condition: Any) -> None:
    if not condition:
        raise ArithmeticError


def require_finite(value: Any) -> None:
    """`math` raises where NumPy gives NaN or an infinity."""
    require(abs(value) < math.inf)


def require_small(value: Any) -> None:
    """Python's integers have no limit, and NaN makes none."""
    require(abs(value) < 2.0**63)


def require_same_length(first: Any, second: Any) -> None:
    require(len(first) == len(second))


def clip(value: Any, low: Any, high: Any) -> Any:
    """Numba's own takes no scalar."""
    return np.minimum(np.maximum(value, low), high)


def deliver(result: Any, out: Any, size: int) -> None:
    if size:
        put(out, 0, (size,), np.ravel(result[1]))
    out[size] = as_number(result[0])


def put(buffer: Any, offset: int, shape: tuple[int, ...], value: Any) -> None:
    if not shape:
        buffer[offset] = value
        return
    array = as_operand(value)
    require(array.shape == shape)
    for i, item in enumerate(array.flat):
        buffer[offset + i] = item


def take(row: Any, result: Any, is_array: bool) -> Any:
    """From the `out` of a routine, whose last number is NaN if Python must be asked."""
    require(row[-1] == 0)
    return result.copy() if is_array else result[0]


def _any(values: Any) -> bool:
    for value in values:  # noqa: SIM110
        if value:
            return True
    return False


def _all(values: Any) -> bool:
    return not _any([not value for value in values])


def _product(values: Any, start: Any = 1) -> Any:
    for value in values:
        start = start * value
    return start


# Numba lacks these, or some uses of them.
STAND_INS: dict[Any, Callable[..., Any]] = {
    any: _any,
    all: _all,
    float: lambda value: as_number(value) * 1.0,
    math.fsum: lambda values: sum(values),
    math.prod: _product,
    pow: lambda base, exponent: base**exponent,
    reversed: lambda values: values[::-1],
}


# These depend on types, so Numba picks their version. Their bodies are what Python would do.

BY_TYPE: list[Any] = []


def _typed(pick: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        overload(function, strict=False)(pick)
        BY_TYPE.append(function)
        return function

    return register


_same = lambda value: value  # noqa: E731  Numba wants it as bare as the functions that pick it.


_typed(lambda value: (lambda value: value.item()) if isinstance(value, types.Array) else _same)(
    as_number
)


@_typed(lambda value: (lambda value: value.copy()) if isinstance(value, types.Array) else _same)
def detached(value: Any) -> Any:
    """In `a[1:] += a[:-1]` NumPy reads all before it writes, and Numba does not."""
    return value


@_typed(
    lambda value: (
        (lambda value: np.asarray(value))
        if isinstance(value, types.Sequence | types.BaseTuple)
        else _same
    )
)
def as_operand(value: Any) -> Any:
    return np.asarray(value)[()]


@_typed(lambda value: _same if isinstance(value, types.Integer) else None)
def position(value: Any) -> Any:
    return value


def _power_of_integers(base, exponent):  # type: ignore[no-untyped-def]
    """A float, since the exponent may be negative."""
    result = float(base) ** float(exponent)
    if not abs(result) < 2.0**53:
        raise OverflowError
    return result


def _pick_power(base, exponent):  # type: ignore[no-untyped-def]
    if isinstance(base, _WHOLE) and isinstance(exponent, _WHOLE):
        return _power_of_integers
    whole = all(isinstance(_element(kind), _WHOLE) for kind in (base, exponent))
    return None if whole else lambda base, exponent: base**exponent


@_typed(_pick_power)
def power(base: Any, exponent: Any) -> Any:
    return base**exponent


def keeps_its_type(base: Any, exponent: Any) -> bool:
    """Whether a power is an integer in Python just when it is one in Numba."""
    natural = isinstance(exponent, int) and exponent >= 0
    return natural or isinstance(exponent, float) or isinstance(base, float)


def _element(kind: Any) -> Any:
    return types.unliteral(kind.dtype if isinstance(kind, types.Array) else kind)


def _truncates(target: Any, value: Any) -> bool:
    cell = value.dtype if isinstance(value, types.Sequence) else _element(value)
    return isinstance(target, types.List) and target.dtype not in (cell, types.float64)


def _is_shape(kind: Any) -> bool:
    return isinstance(kind, types.BaseTuple) and all(isinstance(n, types.Integer) for n in kind)


def _operator_of(expression: Any) -> Any:
    return expression.immutable_fn if expression.op == "inplace_binop" else expression.fn


def _objection(function: Any, kinds: list[Any]) -> str:
    elements = [_element(kind) for kind in kinds]
    arrays = any(isinstance(kind, types.Array) for kind in kinds)
    truths = all(isinstance(element, types.Boolean) for element in elements)
    if truths and not arrays and function in (*_ARITHMETIC, operator.invert):
        return "it does arithmetic on two truth values, which Python and NumPy do differently"
    if function in (operator.eq, operator.ne) and not (
        all(isinstance(element, types.Number | types.Boolean) for element in elements)
        or all(isinstance(kind, _TEXT) for kind in kinds)
        or all(_is_shape(kind) for kind in kinds)
    ):
        return "it compares text or tuples in a way that Numba does not"
    whole = all(isinstance(element, _WHOLE) for element in elements)
    narrow = any(
        isinstance(element, types.Integer) and element.bitwidth < 64 for element in elements
    )
    if whole and narrow and arrays and function in _ARITHMETIC:
        return "it does arithmetic on an array of small integers, which NumPy wraps round"
    return ""


@register_pass(mutates_CFG=False, analysis_only=True)
class Refusals(AnalysisPass):  # type: ignore[misc]
    """Runs once the types are known."""

    _name = "mhlab_refusals"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for step in block.body:
                if reason := _objection_to(step, state.typemap, state.func_id.has_lists):
                    raise refusal(reason, step.loc)
        return False


def _objection_to(step: Any, kinds: dict[str, Any], has_lists: bool) -> str:
    def of(*variables: Any) -> list[Any]:
        return [types.unliteral(kinds[v.name]) for v in variables if isinstance(v, ir.Var)]

    truncates = "it stores a float in a list of integers"
    if isinstance(step, ir.SetItem | ir.StaticSetItem):
        return truncates * _truncates(*of(step.target, step.value))
    if not (isinstance(step, ir.Assign) and isinstance(e := step.value, ir.Expr)):
        return ""
    if (
        e.op == "phi"
        and types.boolean in of(*e.incoming_values)
        and of(step.target) != [types.boolean]
    ):
        return "a variable is now a truth value and now a number, which NumPy adds differently"
    if e.op == "getattr" and e.attr in ("insert", "extend"):
        return truncates * _truncates(kinds[e.value.name], types.float64)
    if e.op == "unary":
        return _objection(e.fn, of(e.value))
    if e.op not in ("binop", "inplace_binop"):
        return ""
    function, operands = _operator_of(e), of(e.lhs, e.rhs)
    if function is operator.add and e.op == "inplace_binop" and _truncates(*operands):
        return truncates
    constant = [isinstance(kind, types.Array) and not kind.mutable for kind in operands]
    repeated = function is operator.mul and any(constant) and types.intp in operands
    if has_lists and (repeated or (function is operator.add and all(constant))):
        return "it may be joining or repeating lists"
    return _objection(function, operands)


class _CheckedLower(Lower):  # type: ignore[misc]
    """Python's integers grow, NumPy's wrap round at their own width, and Numba's at 64 bits."""

    def lower_binop(self, result_type: Any, expression: Any, function: Any) -> Any:
        variables = (expression.lhs.name, expression.rhs.name)
        kinds = [types.unliteral(self.typeof(name)) for name in variables]
        plain = _operator_of(expression)
        if plain in _ARITHMETIC and all(isinstance(kind, _WHOLE) for kind in kinds):
            with cgutils.if_unlikely(self.builder, self._differs(plain, variables, kinds)):
                self.return_exception(OverflowError)
        return super().lower_binop(result_type, expression, function)

    def _differs(self, function: Any, variables: tuple[str, str], kinds: list[Any]) -> Any:
        builder = self.builder
        operands = [(self.loadvar(name), kind) for name, kind in zip(variables, kinds, strict=True)]
        a, b = (
            (builder.sext if getattr(k, "signed", 0) else builder.zext)(v, _WIDE)
            for v, k in operands
        )
        if function in (operator.floordiv, operator.mod):
            return builder.icmp_signed("==", b, _WIDE(0))
        if function in _MAY_OVERFLOW:
            exact, compare, bound = (
                getattr(builder, _MAY_OVERFLOW[function])(a, b),
                builder.icmp_signed,
                _WIDE,
            )
        else:  # A power or a shift, for which a float is near enough.
            a, b = (self.context.cast(builder, v, k, types.float64) for v, k in operands)
            power = builder.module.declare_intrinsic("llvm.pow", [a.type])
            shifted = function is operator.lshift
            exact = (
                builder.fmul(a, builder.call(power, [a.type(2), b]))
                if shifted
                else builder.call(power, [a, b])
            )
            compare, bound = builder.fcmp_ordered, lambda end: a.type(end * 0.99)
        integers = [kind for kind in kinds if isinstance(kind, types.Integer)]
        least, greatest = max(k.minval for k in integers), min(k.maxval for k in integers)
        return builder.or_(compare("<", exact, bound(least)), compare(">", exact, bound(greatest)))


@register_pass(mutates_CFG=True, analysis_only=False)
class CheckedLowering(NativeLowering):  # type: ignore[misc]
    _name = "mhlab_checked_lowering"
    lowering_class = _CheckedLower
