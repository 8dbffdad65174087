"""NumPy's functions and array methods, written in terms of the primitives."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from mhlab.compiler import graph
from mhlab.compiler.graph import BOOL, FLOAT, INT, SHORT, Node, Op, Untraceable
from mhlab.compiler.graph.primitives import IDENTITIES, Rule
from mhlab.compiler.tracing.arithmetic import elementwise
from mhlab.compiler.tracing.indexing import added_at
from mhlab.compiler.tracing.memory import Memory
from mhlab.compiler.tracing.registry import replaces
from mhlab.compiler.tracing.symbol import (
    Kind,
    Symbol,
    as_array,
    call,
    cast,
    defer_if,
    editable,
    is_series,
    is_traced,
    kind_of,
    lift,
)

_LARGEST_MULTIPLIED_POWER = 16  # Each multiplication rounds, so higher powers are left to pow.


def named(*names: str) -> Any:
    """Replace NumPy's functions of these names, and the array methods too."""
    return replaces(
        *(getattr(home, n) for n in names for home in (np, np.ndarray) if hasattr(home, n))
    )


def array_of(value: Any) -> Any:
    """A symbol, or else a real array."""
    return lift(as_array(value)) if is_traced(value) else np.asarray(value)


# Elementwise


@replaces(np.power)
def _power(base: Any, exponent: Any) -> Any:
    if kind_of(exponent) is Kind.ARRAY or is_traced(exponent) or lift(base).dtype != FLOAT:
        return elementwise(np.power, base, exponent)
    base, size = cast(base, FLOAT), abs(float(exponent))
    if size == 0.5:
        product = np.sqrt(base)
    elif size % 1 == 0 and 0 < size <= _LARGEST_MULTIPLIED_POWER:
        product = base
        for digit in f"{int(size):b}"[1:]:
            product = np.square(product) * base if digit == "1" else np.square(product)
    else:
        return elementwise(np.power, base, exponent)
    return product if exponent > 0 else 1.0 / product


@replaces(np.where)
def _where(condition: Any, if_true: Any, if_false: Any) -> Symbol:
    result = elementwise(np.where, *map(as_array, (condition, if_true, if_false)))
    return Symbol(result.memory, Kind.ARRAY, rows=result.rows)


@replaces(np.select)
def _select(conditions: Any, choices: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = np.where(condition, choice, default)
    return default


@named("clip")
def _clip(value: Any, a_min: Any = None, a_max: Any = None, **ends: Any) -> Any:
    low, high = ends.pop("min", a_min), ends.pop("max", a_max)
    value = cast(value, lift(value).dtype, **ends) if low is None else np.maximum(value, low)
    return value if high is None else np.minimum(value, high)


@named("round", "around")
def _round(value: Symbol, decimals: int = 0) -> Any:
    if decimals < 0 or value.dtype != FLOAT:
        raise Untraceable("it rounds integers, or to tens")
    return np.rint(value * 10.0**decimals) / 10.0**decimals


@replaces(np.nan_to_num)
def _nan_to_num(value: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = np.finfo(float).max
    stand_ins = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
    value = cast(as_array(value), FLOAT)
    return _select([np.isnan(value), value == np.inf, value == -np.inf], stand_ins, value)


@replaces(np.polyval)
def _polyval(coefficients: Any, value: Any) -> Any:
    value = array_of(value)
    total = np.zeros(())
    for coefficient in array_of(coefficients):
        total = total * value + coefficient
    return total


replaces(np.fabs)(lambda v: np.abs(np.multiply(v, 1.0)))
replaces(np.float_power)(lambda a, b: np.power(np.multiply(a, 1.0), b))
replaces(np.reciprocal)(lambda v: 1.0 / v if v.dtype == FLOAT else elementwise(np.reciprocal, v))
replaces(np.fmax)(lambda a, b: np.maximum(np.where(a != a, b, a), np.where(b != b, a, b)))
replaces(np.fmin)(lambda a, b: np.minimum(np.where(a != a, b, a), np.where(b != b, a, b)))
replaces(np.heaviside)(lambda v, tie: np.where(v == 0, tie, np.maximum(np.sign(v), 0.0)))
replaces(np.deg2rad, np.radians)(lambda v: v * (math.pi / 180))
replaces(np.rad2deg, np.degrees)(lambda v: v * (180 / math.pi))
replaces(np.isneginf)(lambda v: np.equal(v, -np.inf))
replaces(np.isposinf)(lambda v: np.equal(v, np.inf))
replaces(np.real)(lambda v: v)
replaces(np.sinc)(lambda v: np.where(v == 0, 1.0, np.sin(np.pi * v) / (np.pi * v)))
for _ufunc in (
    np.add,
    np.subtract,
    np.multiply,
    np.divide,
    np.minimum,
    np.maximum,
    np.power,
    np.logaddexp,
):
    replaces(_ufunc.outer)(
        lambda a, b, f=_ufunc: f(array_of(a)[(..., *[None] * array_of(b).ndim)], array_of(b))
    )


# Reductions


def reduced(
    function: Any,
    value: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    where: Any = None,
) -> Any:
    symbol = lift(value)
    if where is not None:
        symbol = lift(np.where(where, symbol, symbol.dtype.type(function.identity)))
    if function in (np.logical_or, np.logical_and):
        dtype = BOOL
    elif dtype is None:
        counts = function in (np.add, np.multiply) and symbol.dtype.kind in "biu"
        dtype = INT if counts else symbol.dtype
    symbol, shape = cast(symbol, dtype), symbol.full_shape
    axes = normalize_axis_tuple(range(len(shape)) if axis is None else axis, len(shape))
    if 0 in shape:
        return function.reduce(np.zeros(shape, dtype), axes, keepdims=keepdims)
    terms, rows = symbol.all_rows().node, symbol.rows
    if isinstance(rows, Node) and 0 in axes:
        if function in (np.maximum, np.minimum):
            defer_if(~np.any(Symbol(rows)))
        nothing = graph.constant(IDENTITIES[function])
        terms, rows = graph.apply(np.where, rows, terms, nothing, dtype=terms.dtype), None
    kept = tuple(1 if i in axes else n for i, n in enumerate(shape))
    final = kept if keepdims else tuple(n for i, n in enumerate(shape) if i not in axes)
    result = graph.reshape(graph.reduce(function, terms, kept, terms.dtype), final)
    if is_series(symbol):
        defer_if(np.isnan(Symbol(result)))  # Pandas would skip a NaN.
    elif rows is not None:
        return Symbol(result, rows=graph.reshape(rows, rows.shape[: len(final)]))
    if function is np.multiply and result.dtype == INT:
        defer_if(np.abs(Symbol(result)) >= graph.EXACT_INTEGERS)
    return Symbol(result)


def _count(value: Symbol, axis: Any) -> Any:
    axes = normalize_axis_tuple(range(value.ndim) if axis is None else axis, value.ndim)
    return math.prod(value.shape[i] for i in axes)


@named("mean")
def _mean(value: Any, axis: Any = None, dtype: Any = FLOAT, *, keepdims: bool = False) -> Any:
    return reduced(np.add, value, axis, dtype or FLOAT, keepdims=keepdims) / _count(
        lift(value), axis
    )


@named("var")
def _variance(value: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    value = lift(value)
    squares = np.square(value - _mean(value, axis, keepdims=axis is not None))
    return np.sum(squares, axis, keepdims=keepdims) / np.maximum(_count(value, axis) - ddof, 0)


@replaces(np.average)
def _average(value: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return _mean(value, axis)
    value, weights = array_of(value), array_of(weights)
    if weights.shape != value.shape:
        weights = np.expand_dims(weights, tuple(range(1, value.ndim - axis % value.ndim)))
        weights = np.broadcast_to(weights, value.shape)
    defer_if((total := np.sum(weights, axis)) == 0)
    return np.sum(value * weights, axis) / total


def _position_of(function: Any, value: Any, axis: Any = None) -> Symbol:
    value = np.moveaxis(array_of(value), axis, -1) if axis is not None else np.ravel(lift(value))
    best = (value == reduced(function, value, -1, keepdims=True)) | np.isnan(value)
    return np.min(np.where(best, np.arange(value.shape[-1]), value.shape[-1]), -1)


_REDUCERS = {
    np.add: ("sum",),
    np.multiply: ("prod",),
    np.maximum: ("max", "amax"),
    np.minimum: ("min", "amin"),
    np.logical_or: ("any",),
    np.logical_and: ("all",),
}
for _reducer, _names in _REDUCERS.items():
    named(*_names)(partial(reduced, _reducer))
    replaces(_reducer.reduce)(
        lambda v, axis=0, f=_reducer, **options: reduced(f, v, axis, **options)
    )
named("std")(lambda *args, **options: np.sqrt(_variance(*args, **options)))
named("argmax")(partial(_position_of, np.maximum))
named("argmin")(partial(_position_of, np.minimum))
replaces(np.ptp)(lambda v, axis=None: np.max(lift(v), axis) - np.min(lift(v), axis))
replaces(np.nansum)(lambda v, axis=None: np.sum(np.where(np.isnan(v), 0, v), axis))
replaces(np.nanmean)(lambda v, axis=None: np.nansum(v, axis) / np.sum(~np.isnan(v), axis))
replaces(np.count_nonzero)(lambda v, axis=None: np.sum(cast(v, BOOL), axis))


# Views, copies and joins. NumPy itself works out where each element goes.


def _view(function: Rule, value: Any, *args: Any, **options: Any) -> Symbol:
    if is_traced(*args, options):
        raise Untraceable("the shape of an array depends on the parameters")
    return lift(value).viewed(function, *args, **options)


def _reshape(function: Rule, value: Any, *args: Any, **options: Any) -> Symbol:
    symbol = lift(value)
    if is_traced(*args, options) or {"A", "K"} & {
        v for v in (*args, *options.values()) if type(v) is str
    }:
        raise Untraceable("it reshapes by the parameters, or by the order in memory")
    if sum(n > 1 for n in symbol.full_shape) > 1:
        # Whether this is a view or a copy depends on an order in memory that is not modelled.
        symbol.memory.locked = Untraceable("it edits a matrix that has been reshaped")
        locked, symbol = symbol.memory.locked, Symbol(symbol.node)
        symbol.memory.locked = locked
    if not np.shares_memory(
        (result := symbol.viewed(function, *args, **options)).window, result.memory.cells
    ):
        return _rearranged(function, symbol, *args, **options)
    return result


def moved(function: Rule, *values: Any) -> Symbol:
    """`function(*values)`, if it only moves their elements about and puts in zeros.

    It is really called, on the elements' positions. Position 0 stands for the zeros.
    """
    parts = _common_type(values)
    ends = 1 + np.cumsum([part.size for part in parts])
    tables = [np.arange(n - p.size, n).reshape(p.shape) for p, n in zip(parts, ends, strict=True)]
    zero = graph.constant(np.zeros((), parts[0].dtype))
    return Symbol(Memory([zero, *parts], np.array(function(*tables), np.intp, order="C")))


def _rearranged(function: Rule, value: Any, *args: Any, **options: Any) -> Symbol:
    return moved(lambda table: function(table, *args, **options), Symbol(lift(value).node))


def _joined(function: Rule, values: Any, *args: Any, **options: Any) -> Symbol:
    return moved(lambda *tables: function(tables, *args, **options), *values)


@replaces(np.pad)
def _pad(value: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return _rearranged(np.pad, value, pad_width, mode)
    if mode != "constant" or np.ndim(constant_values):
        raise Untraceable("it pads with computed values, or with several")
    filler = cast(constant_values, lift(value).dtype)
    return moved(lambda table, at: np.pad(table, pad_width, constant_values=at), value, filler)


@replaces(np.block)
def _block(blocks: Any) -> Any:
    if not isinstance(blocks[0], list):
        return _joined(lambda parts: np.block(list(parts)), blocks)
    return _joined(lambda rows: np.block([[row] for row in rows]), list(map(_block, blocks)))


def _common_type(values: Any) -> list[Node]:
    symbols = [lift(as_array(value)) for value in values]
    dtype = np.result_type(*(symbol.dtype for symbol in symbols))
    return [cast(symbol, dtype).node for symbol in symbols]


@replaces(np.stack)
def _stack(values: Any, axis: int = 0) -> Any:
    """A few long arrays are never put side by side in memory, as in a mixture's components."""
    parts = _common_type(values)
    if len({part.shape for part in parts}) > 1 or not 1 < len(parts) <= SHORT < parts[0].size:
        return _joined(np.stack, values, axis)
    stacked = graph.make(Op.STACK, tuple(parts), (len(parts), *parts[0].shape), parts[0].dtype)
    return Symbol(np.moveaxis(Symbol(stacked), 0, axis).node)


def _side_by_side(function: Rule, axis: int, values: Any) -> Any:
    vectors = all(array_of(value).ndim == 1 for value in values)
    return _stack(values, axis) if vectors else _joined(function, values)


@named("copy")
def _copy(value: Any, order: str = "K") -> Symbol:
    return cast(value, lift(value).dtype, Kind.ARRAY)


@replaces(np.array)
def _array(
    value: Any, dtype: Any = None, *, copy: Any = True, ndmin: int = 0, subok: bool = False
) -> Symbol:
    symbol = lift(as_array(value))
    if copy or symbol.kind is not Kind.ARRAY or (dtype is not None and symbol.dtype != dtype):
        symbol = cast(symbol, symbol.dtype if dtype is None else dtype, Kind.ARRAY)
    return symbol[(None,) * (ndmin - symbol.ndim)] if ndmin > symbol.ndim else symbol


@replaces(np.ndarray.item)
def _item(value: Symbol, *index: int) -> Symbol:
    value = value[index] if index else value
    if value.node.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return Symbol(graph.reshape(value.node, ()), Kind.PYTHON_SCALAR)


@replaces(np.ndarray.tolist)
def _to_list(value: Symbol) -> Any:
    return [_to_list(row) for row in value] if value.ndim else _item(value)


@named("take")
def _take(value: Any, indices: Any, axis: Any = None) -> Any:
    symbol = lift(value) if axis is not None else np.ravel(lift(value))
    before = (slice(None),) * normalize_axis_index(axis or 0, symbol.ndim)
    return _copy(symbol[(*before, indices)])


@named("choose")
def _choose(index: Any, choices: Any) -> Any:
    defer_if(np.less(index, 0) | np.greater_equal(index, len(choices)))
    return _select([np.equal(index, position) for position in range(len(choices))], choices)


@replaces(np.diff)
def _diff(value: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    value = array_of(value)
    edge = tuple(1 if i == axis % value.ndim else size for i, size in enumerate(value.shape))
    pieces = [array_of(piece) for piece in (prepend, value, append) if piece is not None]
    value = np.concatenate([p if p.ndim else np.broadcast_to(p, edge) for p in pieces], axis)
    value = np.moveaxis(value, axis, 0)
    for _ in range(n):
        value = value[1:] - value[:-1]
    return np.moveaxis(value, 0, axis)


@replaces(np.linspace)
def _linspace(start: Any, stop: Any, num: int = 50) -> Any:
    if np.ndim(start) or np.ndim(stop) or num < 2:
        raise Untraceable("it calls linspace on arrays of the parameters")
    return np.append(np.arange(num - 1) * ((stop - start) / np.float64(num - 1)) + start, stop)


replaces(np.logspace)(lambda start, stop, num=50: 10.0 ** _linspace(start, stop, num))


@replaces(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Symbol:
    return _array(np.broadcast_to(lift(fill_value), shape), dtype)


def _like(function: Rule, model: Any, *args: Any, **options: Any) -> Any:
    return function(lift(model).example(), *args, **options)


@replaces(np.full_like)
def _full_like(model: Any, fill_value: Any, dtype: Any = None) -> Symbol:
    return _full(lift(model).node.shape, fill_value, lift(model).dtype if dtype is None else dtype)


@replaces(np.broadcast_arrays)
def _broadcast_arrays(*values: Any) -> tuple[Any, ...]:
    shape = np.broadcast_shapes(*(array_of(value).shape for value in values))
    return tuple(np.broadcast_to(array_of(value), shape) for value in values)


def _split(function: Rule, value: Symbol, sections: Any, axis: int = 0) -> list[Any]:
    count = len(function(value.example(), sections, axis))
    return [value.viewed(lambda a, i=i: function(a, sections, axis)[i]) for i in range(count)]


@replaces(np.meshgrid)
def _meshgrid(*vectors: Any, **options: Any) -> tuple[Any, ...]:
    places = np.meshgrid(*(np.arange(array_of(vector).size) for vector in vectors), **options)
    return tuple(np.ravel(array_of(v))[at] for v, at in zip(vectors, places, strict=True))


@replaces(np.diag)
def _diag(value: Any, k: int = 0) -> Symbol:
    return (_view if lift(value).ndim == 2 else _rearranged)(np.diag, value, k)


@replaces(np.fill_diagonal)
def _fill_diagonal(matrix: Any, values: Any) -> None:
    editable(matrix)[(np.arange(min(matrix.shape)),) * matrix.ndim] = values


@replaces(np.add.at)
def _add_at(target: Any, index: Any, values: Any) -> None:
    symbol = editable(target)
    if symbol.ndim != 1:
        raise Untraceable("it applies add.at to a matrix")
    symbol += added_at(len(symbol), index, values)


@replaces(np.bincount)
def _bincount(index: Any, weights: Any, minlength: int = 0) -> Symbol:
    return added_at(len(np.bincount(index, minlength=minlength)), index, as_array(weights))


def _each(rule: Rule, *names: str) -> None:
    for home in (np, np.ndarray):
        for function in (getattr(home, name) for name in names if hasattr(home, name)):
            replaces(function)(partial(rule, function))


_each(_view, "transpose", "swapaxes", "moveaxis", "squeeze", "expand_dims", "flip", "diagonal")
_each(_view, "atleast_1d", "atleast_2d", "broadcast_to")
replaces(sliding_window_view)(partial(_view, sliding_window_view))
_each(_reshape, "reshape", "ravel")
_each(_rearranged, "flatten", "repeat", "tile", "roll", "delete", "tril", "triu", "diagflat")
_each(_split, "split", "array_split")
_each(_joined, "concatenate", "hstack")
_each(_like, "zeros_like", "ones_like", "empty_like", "isscalar", "iterable", "isrealobj")
replaces(np.vstack)(partial(_side_by_side, np.vstack, 0))
replaces(np.column_stack)(partial(_side_by_side, np.column_stack, 1))
replaces(np.append)(lambda a, b, axis=None: _joined(np.concatenate, [a, b], axis))
replaces(np.insert)(
    lambda a, at, b: _joined(lambda p: np.insert(p[0], at, p[1]), [a, cast(b, lift(a).dtype)])
)
replaces(np.ndarray.astype)(
    lambda v, dtype, copy=True: cast(v, dtype) if is_series(v) else _array(v, dtype, copy=copy)
)
replaces(np.asarray, np.asanyarray)(partial(_array, copy=False))
replaces(np.ascontiguousarray)(partial(_array, ndmin=1))
replaces(np.ndarray.fill)(lambda target, v: call(operator.setitem, target, ..., v))
replaces(np.float64)(lambda v: cast(v, FLOAT))
replaces(np.int64)(lambda v: cast(v, INT))
replaces(np.shape)(lambda v: lift(v).shape)
replaces(np.size)(lambda v, axis=None: _count(lift(v), axis))
replaces(np.ndim)(lambda v: lift(v).ndim)
named("trace")(lambda *args, **options: np.sum(np.diagonal(*args, **options), -1))
