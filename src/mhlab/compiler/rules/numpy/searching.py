"""Searching, interpolating and sorting."""

from typing import Any

import numpy as np

from mhlab.compiler.graph import FLOAT, INT, SHORT, Untraceable
from mhlab.compiler.rules.numpy import array_of, named, symbol_of, whole_arrays
from mhlab.compiler.tracing.indexing import added_at
from mhlab.compiler.tracing.registry import replaces
from mhlab.compiler.tracing.symbol import Symbol, cast, defer_if, lift

_LONGEST_SORT = 500  # Each element is compared with every other.


@named("searchsorted")
def _searchsorted(table: Any, values: Any, side: str = "left") -> Any:
    table, values = cast(symbol_of(table), FLOAT), cast(symbol_of(values), FLOAT)
    defer_if(~(table[1:] >= table[:-1]))
    defer_if(np.isnan(values))
    if {"left": True, "right": False}[side]:
        return len(table) - _searchsorted(-table[::-1], -values, "right")
    if len(table) <= SHORT:
        return np.sum(table <= values[..., None], -1)
    counts = whole_arrays.count_up_to(table[None], values.reshape(1, -1))
    return cast(counts.reshape(values.shape), INT)


@replaces(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = map(array_of, (x, xp, fp))
    if len(xp) != len(fp):
        raise ValueError("fp and xp are not of the same length")
    piece = np.clip(np.searchsorted(xp, x, "right") - 1, 0, len(xp) - 2)
    slopes = (fp[1:] * 1.0 - fp[:-1]) / (xp[1:] * 1.0 - xp[:-1])
    inside = lift(slopes)[piece] * (x - lift(xp)[piece]) + lift(fp)[piece]
    ends = [fp[0] if left is None else left, fp[-1] if right is None else right, fp[-1]]
    result = np.select([x < xp[0], x > xp[-1], x == xp[-1]], ends, inside)
    defer_if(np.isnan(result))  # NumPy tries again from the other end of the piece.
    return result


def _ranks(vector: Symbol) -> Any:
    if vector.ndim != 1 or vector.size > _LONGEST_SORT:
        raise Untraceable("it sorts a matrix or a long array of the parameters")
    defer_if(np.isnan(vector))
    earlier = np.tri(len(vector), k=-1, dtype=bool)
    return np.sum((vector < vector[:, None]) | (vector == vector[:, None]) & earlier, 1)


@replaces(np.sort)
def _sort(value: Any) -> Any:
    vector = symbol_of(value)
    return cast(added_at(len(vector), _ranks(vector), vector), vector.dtype)


@named("argsort")
def _argsort(value: Any) -> Any:
    vector = symbol_of(value)
    order = cast(added_at(len(vector), _ranks(vector), np.arange(len(vector))), INT)
    defer_if(vector[order[1:]] == vector[order[:-1]])  # NumPy leaves the order of ties open.
    return order


@replaces(np.quantile)
def _quantile(value: Any, q: Any) -> Any:
    ordered = _sort(np.ravel(symbol_of(value)))
    defer_if(np.less(q, 0) | np.greater(q, 1))
    return np.interp(q, np.linspace(0, 1, len(ordered)), ordered)


@replaces(np.median)
def _median(value: Any) -> Any:
    ordered = _sort(np.ravel(symbol_of(value)))
    return np.mean(ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1])


replaces(np.percentile)(lambda value, q: _quantile(value, np.divide(q, 100)))
replaces(np.digitize)(
    lambda v, bins, right=False: _searchsorted(bins, v, "left" if right else "right")
)
