"""Arithmetic on symbols, with the types that NumPy and Python would give, and their errors."""

import operator
from functools import cache, partial
from typing import Any

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import BOOL, FLOAT, INT, Untraceable
from mhlab.compiler.graph.primitives import PRIMITIVES, Primitive, Rule
from mhlab.compiler.tracing.proxy import unwrap
from mhlab.compiler.tracing.registry import REPLACEMENTS, replaces
from mhlab.compiler.tracing.symbol import (
    MAY_BE_PYTHONS,
    Kind,
    Symbol,
    call,
    cast,
    common_rows,
    defer_if,
    doubt_large,
    kind_of,
    lift,
    without_negative_zero,
)


def like_math(function: Rule) -> Rule:
    """`function` as `math` has it: on Python floats, and raising where NumPy would warn."""

    def rule(*args: Any) -> Symbol:
        result = lift(call(function, *(call(float, value) for value in args)))
        if result.dtype == FLOAT:
            defer_if(~np.isfinite(result))
        return Symbol(result.node, Kind.PYTHON_SCALAR)

    return rule


_ON_BOOLEANS: dict[Any, Any] = {
    np.add: np.logical_or,
    np.multiply: np.logical_and,
    np.bitwise_or: np.logical_or,
    np.bitwise_and: np.logical_and,
    np.bitwise_xor: np.logical_xor,
    np.invert: np.logical_not,
}
# On integers these may wrap round, raise, or divide by zero and give zero.
_UNLIKE_FLOATS = (
    np.negative,
    np.multiply,
    np.square,
    np.power,
    np.floor_divide,
    np.remainder,
    np.fmod,
)
_BITWISE = (np.bitwise_or, np.bitwise_and, np.bitwise_xor)


@cache
def _result_type(function: Any, operands: tuple[Any, ...]) -> np.dtype[Any]:
    """NumPy's own choice. A Python number is given as its type, for it yields to an array's."""
    if function is np.where:
        types = [np.result_type(*(t() if isinstance(t, type) else t for t in operands[1:]))]
    elif isinstance(function, np.ufunc):
        if all(isinstance(operand, type) for operand in operands):
            operands = tuple(map(np.dtype, operands))
        types = list(function.resolve_dtypes((*operands, None)))
    else:
        types = [FLOAT]
    if types[-1] not in (BOOL, INT, FLOAT) or any(t.kind == "f" and t != FLOAT for t in types):
        raise Untraceable(f"it computes in {types[0]}")
    return {BOOL: BOOL, INT: INT, FLOAT: FLOAT}[types[-1]]


def _type_for_numpy(symbol: Symbol) -> Any:
    weak = symbol.kind in MAY_BE_PYTHONS and symbol.dtype != BOOL
    return (float if symbol.dtype == FLOAT else int) if weak else symbol.dtype


@replaces(Primitive)
def elementwise(function: Any, *inputs: Any) -> Symbol:
    """Apply a primitive, with NumPy's rules for types."""
    symbols = [lift(value) for value in inputs]
    dtype = _result_type(function, tuple(map(_type_for_numpy, symbols)))
    rows = common_rows(symbols)
    if dtype is BOOL:
        function = _ON_BOOLEANS.get(function, function)
    if function not in PRIMITIVES or len(inputs) != len(PRIMITIVES[function].derivatives):
        raise Untraceable(f"it applies {function.__name__} to {dtype} values of the parameters")
    nodes = [symbol.all_rows().node for symbol in symbols]
    node = graph.apply(function, *nodes, dtype=dtype)
    if dtype is INT and function in _UNLIKE_FLOATS:
        node = without_negative_zero(node)
        doubt_large(Symbol(node, rows=rows))
        defer_if(function is np.power and np.less(inputs[1], 0))
    return Symbol(node, rows=rows)


@replaces(operator)
def _operate(ufunc: np.ufunc, *operands: Any) -> Any:
    """An operator such as `+`. Between Python's own numbers it is not quite NumPy's ufunc."""
    has_list = any(isinstance(operand, list | tuple) for operand in operands)
    operands = unwrap(operands)  # A list that a loop has filled becomes an array.
    if ufunc in (np.equal, np.not_equal):  # No number equals None, and none equals NaN.
        operands = tuple(np.nan if v is None else v for v in operands)
    if any(isinstance(operand, Symbol) and operand.dtype is FLOAT for operand in operands):
        # Beside a float a Python integer is one too, even if it is too large for NumPy's integers.
        operands = tuple(float(v) if type(v) is int else v for v in operands)
    kinds = set(map(kind_of, operands))
    repeats = kinds & MAY_BE_PYTHONS or (Kind.NUMPY_SCALAR in kinds and ufunc is np.multiply)
    if repeats and has_list:
        raise Untraceable("it applies an operator to a parameter and a list")
    if not kinds <= MAY_BE_PYTHONS:
        if ufunc in REPLACEMENTS:
            return call(ufunc, *operands)
        return elementwise(ufunc, *operands)
    if ufunc not in _BITWISE:
        on_booleans = ufunc in _ON_BOOLEANS and all(lift(v).dtype == BOOL for v in operands)
        if on_booleans and Kind.ANY_SCALAR in kinds:
            raise Untraceable("it does arithmetic on truth values that may be Python's or NumPy's")
        operands = tuple(_as_integer(v) if lift(v).dtype == BOOL else v for v in operands)
    if ufunc is np.invert and operands[0].dtype == INT:
        return -1 - operands[0]
    if ufunc is np.power and all(lift(v).dtype == INT for v in operands) and operands[1] < 0:
        operands = (operands[0] * 1.0, operands[1])
    result = lift(call(ufunc, *operands))
    if ufunc in (np.divide, np.floor_divide, np.remainder):
        defer_if(operands[1] == 0)
    elif ufunc is np.power:  # It may be complex, overflow or divide by zero.
        defer_if(~np.isfinite(result))
    return Symbol(result.node, max(kinds))


def _as_integer(value: Any) -> Any:
    return cast(value, INT, Kind.PYTHON_SCALAR) if isinstance(value, Symbol) else int(value)


for _ufunc in (*_BITWISE, np.invert):
    replaces(_ufunc)(partial(elementwise, _ufunc))
