"""Primitives that need whole arrays at once: running sums, searches and factorisations.

Each is a routine whose `x` and `noise` are its first and last operands, both matrices. Their
shapes are in `constants`, and `scratch` has room for a copy of the first. Failure gives NaN.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from mhlab.compiler import graph
from mhlab.compiler.graph import FLOAT, Shape
from mhlab.compiler.primitives import PRIMITIVES, Primitive, WholeArrays, flat
from mhlab.compiler.routine import Pointer
from mhlab.compiler.symbol import Symbol, cast


def on_whole(function: Any, shape: Shape, *operands: Any) -> Any:
    nodes = tuple(cast(operand, FLOAT).node for operand in operands)
    return Symbol(graph.make(PRIMITIVES[function], nodes, shape, FLOAT))


def _define(function: Any, routine: Any, *rules: Any) -> None:
    PRIMITIVES[function] = Primitive(function, WholeArrays(routine), rules)


def running_sum(matrix: Any) -> Any:
    return np.cumsum(matrix, axis=1)


def _running_sum(
    _: int, a: Pointer, _b: Pointer, shapes: Pointer, out: Pointer, _s: Pointer
) -> None:
    length = int(shapes[1])
    for row in range(int(shapes[0])):
        total = 0.0
        for i in range(row * length, (row + 1) * length):
            out[i] = total = total + a[i]


def running_product(matrix: Any) -> Any:
    return np.cumprod(matrix, axis=1)


def _running_product(
    _: int, a: Pointer, _b: Pointer, shapes: Pointer, out: Pointer, _s: Pointer
) -> None:
    length = int(shapes[1])
    for row in range(int(shapes[0])):
        total = 1.0
        for i in range(row * length, (row + 1) * length):
            out[i] = total = total * a[i]


def _sum_from_the_end(matrix: Any) -> Any:
    return np.cumsum(matrix[:, ::-1], axis=1)[:, ::-1]


def count_up_to(table: Any, values: Any) -> Any:
    return np.searchsorted(table[0], values, "right")


def _count_up_to(
    _: int, table: Pointer, values: Pointer, shapes: Pointer, out: Pointer, _s: Pointer
) -> None:
    for i in range(int(shapes[2] * shapes[3])):
        low, high = 0, int(shapes[1])
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if values[i] < table[middle] else (middle + 1, high)
        out[i] = low


@register_jitable(fastmath={"reassoc", "contract"})
def _dot(a: Pointer, i: int, b: Pointer, j: int, length: int) -> float:
    total = 0.0
    for k in range(length):
        total += a[np.uint64(i + k)] * b[np.uint64(j + k)]
    return total


@register_jitable(fastmath={"contract"})
def _subtract_row(matrix: Pointer, target: int, source: int, factor: float, length: int) -> None:
    for k in range(length):
        matrix[np.uint64(target + k)] -= factor * matrix[np.uint64(source + k)]


def _cholesky(_: int, a: Pointer, _b: Pointer, shapes: Pointer, out: Pointer, _s: Pointer) -> None:
    n = int(shapes[0])
    for j in range(n):
        pivot = a[j * n + j] - _dot(out, j * n, out, j * n, j)
        out[j * n + j] = math.sqrt(pivot) if pivot > 0 else math.nan
        scale = 1 / out[j * n + j]
        for i in range(j + 1, n):
            out[i * n + j] = (a[i * n + j] - _dot(out, i * n, out, j * n, j)) * scale
            out[j * n + i] = 0.0


def _cholesky_rule(gradient: Any, factor: Any, _matrix: Any) -> Any:
    """Murray (2016), for a function that reads only the lower triangle."""
    half = np.tri(len(factor)) - np.eye(len(factor)) / 2
    inner = factor.T @ gradient * half
    full = _transposed_solve(factor, _transposed_solve(factor, inner).T)
    return (full + full.T) * half


def solve_lower(factor: Any, right: Any) -> Any:
    from scipy.linalg import solve_triangular

    return solve_triangular(factor, right, lower=True, check_finite=False)


def _solve_lower(
    _: int, a: Pointer, b: Pointer, shapes: Pointer, out: Pointer, _s: Pointer
) -> None:
    n, width = int(shapes[0]), int(shapes[3])
    for i in range(n):
        scale = 1 / a[i * n + i] if a[i * n + i] != 0 else math.nan
        if width == 1:
            out[i] = (b[i] - _dot(a, i * n, out, 0, i)) * scale
            continue
        for k in range(i * width, (i + 1) * width):
            out[k] = b[k]
        for j in range(i):
            _subtract_row(out, i * width, j * width, a[i * n + j], width)
        for k in range(i * width, (i + 1) * width):
            out[k] *= scale


def _transposed_solve(factor: Any, right: Any) -> Any:
    """With rows and columns reversed, an upper triangle is a lower one."""
    return on_whole(solve_lower, right.shape, factor.T[::-1, ::-1], right[::-1])[::-1]


@register_jitable
def _eliminate(a: Pointer, upper: Pointer, n: int, right: Pointer, width: int) -> float:
    """Gaussian elimination with row pivots, applied to `right` too. Returns the pivots' sign."""
    for k in range(n * n):
        upper[k] = a[k]
    sign = 1.0
    for j in range(n):
        pivot = j
        for i in range(j + 1, n):
            pivot = i if abs(upper[i * n + j]) > abs(upper[pivot * n + j]) else pivot
        if pivot != j:
            sign = -sign
            for matrix, size in ((upper, n), (right, width)):
                for k in range(size):
                    first, second = j * size + k, pivot * size + k
                    matrix[first], matrix[second] = matrix[second], matrix[first]
        for i in range(j + 1, n):
            factor = upper[i * n + j] / upper[j * n + j]
            _subtract_row(upper, i * n + j + 1, j * n + j + 1, factor, n - j - 1)
            _subtract_row(right, i * width, j * width, factor, width)
    return sign


def _solve(_: int, a: Pointer, b: Pointer, shapes: Pointer, out: Pointer, upper: Pointer) -> None:
    n, width = int(shapes[0]), int(shapes[3])
    for k in range(n * width):
        out[k] = b[k]
    _eliminate(a, upper, n, out, width)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            _subtract_row(out, i * width, j * width, upper[i * n + j], width)
        for k in range(i * width, (i + 1) * width):
            out[k] = out[k] / upper[i * n + i] if upper[i * n + i] != 0 else math.nan


def sign_and_log_determinant(matrix: Any) -> Any:
    return np.array(np.linalg.slogdet(matrix))


def _determinant(
    _: int, a: Pointer, _b: Pointer, shapes: Pointer, out: Pointer, upper: Pointer
) -> None:
    n = int(shapes[0])
    out[0], out[1] = _eliminate(a, upper, n, out, 0), 0.0
    for i in range(n):
        out[0] *= math.copysign(1.0, upper[i * n + i])
        out[1] += math.log(abs(upper[i * n + i]))


_define(running_sum, _running_sum, lambda gradient, out, a: _sum_from_the_end(gradient))
_define(running_product, _running_product, lambda g, out, a: _sum_from_the_end(g * out) / a)
_define(count_up_to, _count_up_to, flat, flat)
_define(np.linalg.cholesky, _cholesky, _cholesky_rule)
_define(
    solve_lower,
    _solve_lower,
    lambda gradient, out, a, b: -(_transposed_solve(a, gradient) @ out.T) * np.tri(len(a)),
    lambda gradient, out, a, b: _transposed_solve(a, gradient),
)
_define(
    np.linalg.solve,
    _solve,
    lambda gradient, out, a, b: -on_whole(np.linalg.solve, b.shape, a.T, gradient) @ out.T,
    lambda gradient, out, a, b: on_whole(np.linalg.solve, b.shape, a.T, gradient),
)
_define(
    sign_and_log_determinant,
    _determinant,
    lambda g, out, a: g[1] * on_whole(np.linalg.solve, a.shape, a.T, np.eye(len(a))),
)
