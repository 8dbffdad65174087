"""Python's built-in functions and `math`, on symbols."""

import math
from functools import partial
from typing import Any

import numpy as np

from mhlab.compiler.graph import FLOAT, INT, SHORT, Untraceable
from mhlab.compiler.graph.primitives import Rule
from mhlab.compiler.tracing.arithmetic import like_math
from mhlab.compiler.tracing.path import current_path
from mhlab.compiler.tracing.registry import replaces
from mhlab.compiler.tracing.symbol import Kind, Symbol, cast, defer_if, kind_of, lift


def _python_number(dtype: Any, value: Any) -> Symbol:
    if not isinstance(value, Symbol) or value.ndim:
        raise Untraceable("it converts an array to a Python number")
    return cast(value, dtype, Kind.PYTHON_SCALAR)


def _extreme(builtin: Rule, *values: Any, **options: Any) -> Any:
    """As Python does it, but with no branch if the result has one type whichever wins."""
    extreme = np.maximum if builtin is max else np.minimum
    is_vector = len(values) == 1 and not options and _is_array(values[0], 1)
    if is_vector and (values[0].full_shape[0] > SHORT or values[0].rows is not None):
        defer_if(np.isnan(values[0]))  # Python's answer depends on where the NaN stands.
        return Symbol(extreme.reduce(values[0]).node, Kind.ANY_SCALAR)
    items = list(values[0] if len(values) == 1 else values)
    if options or not items or any(kind_of(item) is Kind.ARRAY for item in items):
        return builtin(items, **options)
    kinds, dtypes = set(map(kind_of, items)), {lift(item).dtype for item in items}
    # In a loop the types of numbers vary anyway, and branches multiply.
    may_vary = current_path().depth and dtypes <= {INT, FLOAT}
    if len(kinds) + len(dtypes) > 2 and not may_vary:
        return builtin(items)
    best: Any = lift(items[0])
    for item in items[1:]:
        wins = np.greater(item, best) if builtin is max else np.less(item, best)
        best = extreme(best, item) if dtypes == {INT} else np.where(wins, item, best)
    return Symbol(best.node, kinds.pop() if len(kinds) + len(dtypes) == 2 else Kind.ANY_SCALAR)


@replaces(sum)
def _sum(values: Any, start: Any = 0) -> Any:
    return start + np.sum(values, 0) if _is_array(values) else sum(values, start)


def _is_array(value: Any, dimensions: int | None = None) -> bool:
    is_array = isinstance(value, Symbol) and value.ndim > 0 and 0 not in value.full_shape
    return is_array and dimensions in (None, value.ndim)


@replaces(len)
def _length(value: Any) -> Any:
    return value.shape[0] if _is_array(value) else len(value)


replaces(float)(partial(_python_number, FLOAT))
replaces(int)(partial(_python_number, INT))
replaces(max)(partial(_extreme, max))
replaces(min)(partial(_extreme, min))
replaces(any)(lambda v: bool(np.any(v)) if _is_array(v, 1) else any(v))
replaces(all)(lambda v: bool(np.all(v)) if _is_array(v, 1) else all(v))
replaces(math.prod)(lambda v: np.prod(v) if _is_array(v, 1) else math.prod(v))
replaces(math.fsum)(lambda values: like_math(np.positive)(np.sum(lift(values))))


@replaces(math.isclose)
def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b = _python_number(FLOAT, lift(a)), _python_number(FLOAT, lift(b))
    defer_if(np.minimum(rel_tol, abs_tol) < 0)
    allowed = np.maximum(rel_tol * np.maximum(np.abs(a), np.abs(b)), abs_tol)
    return ((np.abs(a - b) <= allowed) & np.isfinite(a - b) | (a == b)).item()


@replaces(math.log)
def _log(value: Any, base: Any = None) -> Any:
    log = like_math(np.log)
    return log(value) if base is None else log(value) / log(base)


for _name in (
    "exp exp2 expm1 log1p log2 log10 sqrt cbrt pow hypot fabs fmod copysign sin cos tan asin acos "
    "atan atan2 sinh cosh tanh asinh acosh atanh degrees radians isnan isinf isfinite"
).split():
    replaces(getattr(math, _name))(like_math(getattr(np, _name)))
replaces(math.floor)(lambda v: _python_number(INT, np.floor(v * 1.0)))
replaces(math.ceil)(lambda v: _python_number(INT, np.ceil(v * 1.0)))
replaces(math.trunc)(partial(_python_number, INT))
