"""What each supported NumPy, SciPy and `math` function records in the graph."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from mhlab.compiler.graph import Graph, Node, Untraceable
from mhlab.compiler.symbol import RULES, Symbol
from mhlab.compiler.templates import ARITHMETIC, LOGIC

_ON_BOOLEANS = {
    "add": "logical_or",
    "multiply": "logical_and",
    "maximum": "logical_or",
    "minimum": "logical_and",
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_xor": "not_equal",
    "invert": "logical_not",
}
_EXACT_POWERS: dict[float, Callable[[Any], Any]] = {
    1: lambda v: v * 1.0,
    2: np.square,
    3: lambda v: np.square(v) * v,
    4: lambda v: np.square(np.square(v)),
    0.5: np.sqrt,
    -1: lambda v: 1.0 / v,
    -2: lambda v: 1.0 / np.square(v),
}


def find_graph(value: Any) -> Graph | None:
    """The graph of the first symbol in a nest of lists and tuples."""
    if isinstance(value, list | tuple):
        return next(filter(None, map(find_graph, value)), None)
    return value.graph if isinstance(value, Symbol) else None


def lift(value: Any, graph: Graph | None = None) -> Symbol:
    """`value` as a symbol, whether it is one, holds some, or is constant."""
    if isinstance(value, Symbol):
        return value
    if find_graph(value):
        return _join(np.stack, value)
    assert graph is not None
    return Symbol(graph, graph.constant(value), np.shape(value), _is_boolean(value))


def _is_boolean(value: Any) -> bool:
    return value.boolean if isinstance(value, Symbol) else np.asarray(value).dtype == bool


def _spread(value: Any, shape: tuple[int, ...], graph: Graph) -> Node:
    if not isinstance(value, Symbol):
        return graph.constant(value if value.size == 1 else np.broadcast_to(value, shape))
    if value.size in (1, math.prod(shape)):
        return value.node
    return value.pick(np.broadcast_to(value.positions(), shape)).node


def _elementwise(name: str, *inputs: Any) -> Symbol:
    if name in _ON_BOOLEANS and all(map(_is_boolean, inputs)):
        name = _ON_BOOLEANS[name]
    template = ARITHMETIC.get(name) or LOGIC.get(name) or ""
    if f"{{{len(inputs) - 1}}}" not in template or f"{{{len(inputs)}}}" in template:
        raise Untraceable(f"it applies {name} to the parameters")
    values = [_operand(value) for value in inputs]
    symbol = next(value for value in values if isinstance(value, Symbol))
    shapes = {value.shape for value in values} - {()}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    result = symbol.derive(name, tuple([_spread(v, shape, symbol.graph) for v in values]), shape)
    result.boolean = name in LOGIC or (name == "where" and all(map(_is_boolean, inputs[1:])))
    return result


def _operand(value: Any) -> Any:
    """A symbol, or a constant array."""
    if isinstance(value, Symbol):
        return value
    return (
        lift(value)
        if isinstance(value, list | tuple) and find_graph(value)
        else np.asanyarray(value)
    )


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Symbol):
        # Twice as fast as pow. Where they differ (0 ** 0) this gives NaN, and NumPy decides.
        return np.exp(exponent * np.log(base if find_graph(base) else np.asarray(base, float)))
    if np.ndim(exponent) == 0 and float(exponent) in _EXACT_POWERS:
        return _EXACT_POWERS[float(exponent)](base)
    return _elementwise("power", base, exponent)


def _reduce(kind: str, value: Symbol, axis: Any = None, *, keepdims: bool = False) -> Symbol:
    value = lift(value)
    axes = normalize_axis_tuple(range(value.ndim) if axis is None else axis, value.ndim)
    kept = [i for i in range(value.ndim) if i not in axes]
    shape = tuple(1 if i in axes else n for i, n in enumerate(value.shape) if keepdims or i in kept)
    node = value.pick(value.positions().transpose(*kept, *axes)).node if kept else value.node
    return value.derive("reduce", (node,), shape, kind)


def _mean(value: Symbol, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = _reduce("add", value, axis, keepdims=keepdims)
    return total / (lift(value).size // total.size)


def _variance(value: Symbol, axis: Any = None, *, ddof: float = 0) -> Any:
    total = _reduce("add", (value - _mean(value, axis, keepdims=True)) ** 2, axis)
    return total / (value.size // total.size - ddof)


def _logsumexp(value: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    value = lift(value)
    peak = _reduce("maximum", value, axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)  # type: ignore[assignment]
    total = _reduce("add", np.exp(value - peak), axis, keepdims=keepdims)
    return np.log(total) + peak.reshape(total.shape)


def _matmul(left: Any, right: Any) -> Any:
    left, right = _operand(left), _operand(right)
    if not (0 < left.ndim < 3 and 0 < right.ndim < 3):
        raise Untraceable("it multiplies stacks of matrices")
    if left.shape[-1] != right.shape[0]:
        raise ValueError(f"shapes {left.shape} and {right.shape} do not match")
    if right.ndim == 2 and left.ndim == 1:
        left, right = right.T, left
    if right.ndim == 2:
        return _reduce("add", left[:, :, None] * right, 1)
    if isinstance(left, Symbol) or left.ndim == 1:
        return _reduce("add", left * right, -1)
    # A short inner loop is unrolled and the rows run in parallel, which wants column order.
    by_column = right.size <= 16
    matrix = right.graph.constant(left.T if by_column else left)
    return right.derive("matvec", (matrix, right.node), left.shape[:1], by_column)


def _join(function: Callable[..., Any], parts: Any, *args: Any, **options: Any) -> Symbol:
    symbols = [lift(part, find_graph(parts)) for part in parts]
    ends = np.cumsum([symbol.size for symbol in symbols])
    joined = symbols[0].derive("join", tuple(s.node for s in symbols), (int(ends[-1]),))
    joined.boolean = all(symbol.boolean for symbol in symbols)
    pieces = [s.positions() + end - s.size for s, end in zip(symbols, ends, strict=True)]
    return joined.pick(function(pieces, *args, **options))


def _rearrange(function: Callable[..., Any], value: Symbol, *args: Any, **options: Any) -> Symbol:
    return value.pick(function(value.positions(), *args, **options))


def _copy(value: Any, dtype: Any = float) -> Symbol:
    if np.dtype(dtype) != np.float64:
        raise Untraceable(f"it converts the parameters to {np.dtype(dtype)}")
    symbol = lift(value)
    return Symbol(symbol.graph, symbol.node, symbol.shape)


def _as_array(value: Any, dtype: Any = None) -> Symbol:
    symbol = lift(value)
    return symbol.pick(symbol.positions()) if dtype is None else _copy(symbol, dtype)


def _array(value: Any, dtype: Any = None) -> Symbol:
    symbol = _as_array(value, dtype)
    return Symbol(symbol.graph, symbol.node, symbol.shape, symbol.boolean)


def _clip(value: Any, low: Any, high: Any) -> Any:
    value = value if low is None else np.maximum(value, low)
    return value if high is None else np.minimum(value, high)


def _logaddexp(a: Any, b: Any) -> Any:
    gap = np.where(np.equal(a, b), 0.0, -np.abs(np.subtract(a, b)))  # Equal infinities have no gap.
    return np.maximum(a, b) + np.log1p(np.exp(gap))


def _ndtr(z: Any) -> Any:
    return 0.5 * _elementwise("erfc", z * -math.sqrt(0.5))


def _log_ndtr(z: Any) -> Any:
    # Below -30 the tail underflows, and its asymptotic series is exact to rounding.
    w = 1.0 / np.square(z)
    series = np.log1p(w * (-1 + w * (3 + w * (-15 + w * (105 - 945 * w)))))
    far = series - 0.5 * np.square(z) - np.log(z * -math.sqrt(2 * math.pi))
    return np.where(z > -30, np.log(_ndtr(z)), far)


def _gammaln(value: Any) -> Any:
    if isinstance(value, Symbol):
        return _elementwise("gammaln", value)
    return np.vectorize(math.lgamma)(value)


RULES.update({name: partial(_elementwise, name) for name in (*ARITHMETIC, *LOGIC, *_ON_BOOLEANS)})
for _kind, _name in {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}.items():
    RULES[_name] = partial(_reduce, _kind)
for _function in (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack):
    RULES[_function.__name__] = partial(_join, _function)
for (
    _name
) in "ravel reshape transpose squeeze expand_dims atleast_1d take repeat tile roll flip".split():
    RULES[_name] = partial(_rearrange, getattr(np, _name))
RULES.update(
    {
        "abs": np.abs,
        "all": lambda v, axis=None: _reduce("add", v == 0, axis) == 0,
        "any": lambda v, axis=None: _reduce("add", v != 0, axis) != 0,
        "append": lambda a, b: _join(np.concatenate, [a, b], axis=None),
        "array": _array,
        "asarray": _as_array,
        "astype": _copy,
        "betaln": lambda a, b: _gammaln(a) + _gammaln(b) - _gammaln(a + b),
        "clip": _clip,
        "copy": _array,
        "diff": lambda v: v[..., 1:] - v[..., :-1],
        "dot": _matmul,
        "expit": lambda v: 1.0 / (1.0 + np.exp(-v)),
        "fabs": np.abs,
        "flatten": lambda v: _array(v.reshape(-1)),
        "hypot": lambda a, b: np.sqrt(np.square(a) + np.square(b)),
        "item": lambda v: v.reshape(()),
        "lgamma": _gammaln,
        "log_expit": lambda v: -_logaddexp(0.0, -v),
        "log_ndtr": _log_ndtr,
        "logaddexp": _logaddexp,
        "logaddexp.reduce": lambda v, axis=0, **_: _logsumexp(v, axis),
        "logit": lambda v: np.log(v) - np.log1p(-v),
        "logsumexp": _logsumexp,
        "matmul": _matmul,
        "mean": _mean,
        "ndim": lambda v: v.ndim,
        "ndtr": _ndtr,
        "norm": lambda v: np.sqrt(_reduce("add", np.square(v))),
        "outer": lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
        "positive": _array,
        "pow": _power,
        "power": _power,
        "reciprocal": lambda v: 1.0 / v,
        "shape": lambda v: v.shape,
        "size": lambda v: v.size,
        "std": lambda *args, **options: np.sqrt(_variance(*args, **options)),
        "var": _variance,
        "xlog1py": lambda a, b: np.where(np.equal(a, 0), 0.0, a * np.log1p(b)),
        "xlogy": lambda a, b: np.where(np.equal(a, 0), 0.0, a * np.log(b)),
    }
)
