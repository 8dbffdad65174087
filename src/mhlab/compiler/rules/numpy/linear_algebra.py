"""Products, factorisations, running sums and searches."""

import string
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from mhlab.compiler.graph import BOOL, FLOAT, INT, SHORT, Untraceable, aligned
from mhlab.compiler.graph.primitives import IDENTITIES, held_fixed
from mhlab.compiler.rules.numpy import whole_arrays
from mhlab.compiler.rules.numpy.operations import array_of, named, reduced
from mhlab.compiler.rules.numpy.whole_arrays import on_whole
from mhlab.compiler.tracing.functional import scan
from mhlab.compiler.tracing.indexing import added_at
from mhlab.compiler.tracing.registry import replaces
from mhlab.compiler.tracing.symbol import Symbol, cast, defer_if, is_pandas, lift

_LONGEST_SORT = 500  # Each element is compared with every other.


def _operand(value: Any) -> Symbol:
    return lift(array_of(value))


def _sum_of_products(a: Any, b: Any, axis: Any) -> Any:
    product = a * b
    return reduced(np.logical_or if product.dtype == BOOL else np.add, product, axis)


@replaces(np.matmul)
def _matmul(left: Any, right: Any) -> Any:
    """The product of all pairs is only ever a loop, never an array."""
    if hasattr(left, "tocoo"):
        return _sparse_product(left.tocoo(), _operand(right))
    labelled = [v for v in (left, right) if is_pandas(v) or getattr(v, "rows", None) is not None]
    a, b = _operand(left), _operand(right)
    if len(labelled) == 2 and a.ndim == b.ndim == 1:
        return _sum_of_products(lift(left), lift(right), 0)
    if len(labelled) == 2 or not a.ndim or not b.ndim:
        raise Untraceable("it multiplies matrices that pandas would align, or numbers")
    if b.rows is not None or a.full_shape[-1] != b.full_shape[-min(b.ndim, 2)]:
        raise ValueError(f"shapes {a.full_shape} and {b.full_shape} do not match")
    if a.ndim == b.ndim == 2 and min(*a.full_shape, *b.shape) > whole_arrays.LARGE // 2:
        product = on_whole(whole_arrays.large_product, (len(a), b.shape[1]), a, b)
        product = cast(product, np.result_type(a.dtype, b.dtype))
    elif b.ndim == 1:
        product = _sum_of_products(a, b, -1)
    elif a.ndim == 1:
        product = _sum_of_products(a[:, None], b, -2)
    else:
        product = _sum_of_products(a[..., None], b[..., None, :, :], -2)
    if not (labelled and is_pandas(labelled[0]) and labelled[0].ndim == 2):
        return product
    if product.ndim != 1:
        raise Untraceable("it makes a DataFrame of the parameters")
    return Symbol(product.node, rows=left.index if is_pandas(left) else right.columns)


def _sparse_product(matrix: Any, vector: Symbol) -> Symbol:
    if matrix.ndim != 2 or vector.shape != matrix.shape[1:]:
        raise Untraceable("it multiplies a sparse matrix by other than a vector")
    return added_at(matrix.shape[0], matrix.row, matrix.data * vector[matrix.col] * 1.0)


@named("dot")
def _dot(left: Any, right: Any) -> Any:
    if hasattr(left, "tocoo"):
        return _matmul(left, right)
    a, b = _operand(left), _operand(right)
    if b.ndim > 2 and a.ndim > 1:
        return _tensordot(a, b, (-1, -2))
    return _matmul(left, right) if a.ndim and b.ndim else a * b


@replaces(np.tensordot)
def _tensordot(left: Any, right: Any, axes: Any = 2) -> Any:
    a, b = _operand(left), _operand(right)
    pairs = (range(-axes, 0), range(axes)) if np.ndim(axes) == 0 else map(np.atleast_1d, axes)
    first, second = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    for i, j in zip(*pairs, strict=True):
        second[j] = first[i]
    kept = [letter for letter in first + second if (first + second).count(letter) == 1]
    return _einsum(f"{''.join(first)},{''.join(second)}->{''.join(kept)}", a, b)


@replaces(np.einsum)
def _einsum(subscripts: str, *values: Any, optimize: Any = False) -> Any:
    symbols = list(map(_operand, values))
    terms, arrow, result = subscripts.replace(" ", "").partition("->")
    inputs = terms.split(",")
    extra = [s.ndim - len(term.replace("...", "")) for s, term in zip(symbols, inputs, strict=True)]
    dots = string.digits[: max(extra)]
    inputs = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(inputs, extra, strict=True)]
    once = sorted(letter for letter in terms if letter.isalpha() and terms.count(letter) == 1)
    result = result.replace("...", dots) if arrow else dots + "".join(once)
    letters = list(dict.fromkeys("".join(inputs)))
    factors = []
    for symbol, term in zip(symbols, inputs, strict=True):
        own = "".join(letter for letter in letters if letter in term)
        # With nothing to sum, NumPy's einsum gives a view: it transposes, and takes diagonals.
        spelt = str.maketrans(
            dots, "".join(sorted(set(string.ascii_letters) - set(terms)))[: len(dots)]
        )
        view = symbol.viewed(partial(np.einsum, f"{term}->{own}".translate(spelt)))
        factors.append(view[tuple(slice(None) if letter in own else None for letter in letters)])
    summed = tuple(axis for axis, letter in enumerate(letters) if letter not in result)
    total = _sum_of_products(reduce(np.multiply, factors[:-1], True), factors[-1], summed)
    kept = [letter for letter in letters if letter in result]
    return np.transpose(total, [kept.index(letter) for letter in result])


@replaces(np.linalg.norm)
def _norm(value: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    sizes = np.abs(cast(_operand(value), FLOAT))
    if ord == "fro" and sizes.ndim == 2 and axis is None:
        ord = None
    if ord is not None and not (isinstance(axis, int) or sizes.ndim == 1):
        raise Untraceable("it takes a matrix norm of the parameters")
    if ord == np.inf:
        return np.max(sizes, axis, keepdims=keepdims)
    power = 2 if ord is None else ord
    return np.sum(sizes**power, axis, keepdims=keepdims) ** (1 / power)


@replaces(np.convolve)
def _convolve(first: Any, second: Any, mode: Any = "full") -> Any:
    short, long = sorted(map(_operand, (first, second)), key=len)
    width = len(short)
    skipped = {"full": 0, "same": (width - 1) // 2, "valid": width - 1}[mode]
    count = len(np.convolve(long.example(), short.example(), mode))
    padded = lift(np.pad(long, width - 1))[skipped : skipped + count + width - 1]
    return padded.viewed(np.lib.stride_tricks.sliding_window_view, width) @ short[::-1]


@replaces(np.correlate)
def _correlate(first: Any, second: Any, mode: Any = "valid") -> Any:
    if len(first) < len(second):
        return _correlate(second, first, mode)[::-1]
    return _convolve(first, _operand(second)[::-1], mode)


@replaces(np.kron)
def _kron(left: Any, right: Any) -> Any:
    a, b = _operand(left), _operand(right)
    count = max(a.ndim, b.ndim)
    shapes = np.array([aligned(a.shape, count), aligned(b.shape, count)], int).T
    a = a.reshape([n for length, _ in shapes.tolist() for n in (length, 1)])
    b = b.reshape([n for _, length in shapes.tolist() for n in (1, length)])
    return np.copy(np.reshape(a * b, shapes.prod(axis=1).tolist()))


@replaces(np.cross)
def _cross(left: Any, right: Any) -> Any:
    a, b = _operand(left), _operand(right)
    if not a.shape[-1] == b.shape[-1] == 3:
        raise Untraceable("it takes a cross product in other than three dimensions")
    return np.roll(a * np.roll(b, -1, -1) - np.roll(a, -1, -1) * b, -1, -1)


@replaces(np.cov)
def _covariance(value: Any, y: Any = None, rowvar: bool = True, *, ddof: float = 1) -> Any:
    given = (_operand(v) for v in (value, y) if v is not None)
    rows = np.vstack([v if rowvar else v.T for v in given])
    centred = rows - np.mean(rows, axis=1, keepdims=True)
    return np.squeeze(centred @ centred.T / (rows.shape[1] - ddof))


@replaces(np.corrcoef)
def _correlation(value: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = _covariance(value, y, rowvar)
    sds = np.sqrt(np.diag(covariance))
    return np.clip(covariance / np.outer(sds, sds), -1, 1)


replaces(np.outer)(lambda a, b: np.ravel(_operand(a))[:, None] * np.ravel(_operand(b)))
replaces(np.vecdot)(lambda a, b: _sum_of_products(_operand(a), _operand(b), -1))
replaces(np.matvec)(lambda a, b: _sum_of_products(_operand(a), _operand(b)[..., None, :], -1))
replaces(np.inner)(lambda a, b: _tensordot(a, b, (-1, -1)))
replaces(np.vdot)(lambda a, b: _matmul(np.ravel(_operand(a)), np.ravel(_operand(b))))


def square(value: Any) -> Symbol:
    matrix = _operand(value)
    if matrix.ndim != 2:
        raise Untraceable("it factorises a stack of matrices")
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError("the matrix must be square")
    return matrix


def _also_on_stacks(rule: Callable[..., Any]) -> Callable[..., Any]:
    """One matrix after another. A vector among the other operands serves them all."""

    def on_each(value: Any, *others: Any, **options: Any) -> Any:
        stack = _operand(value)
        if stack.ndim <= 2:
            return rule(stack, *others, **options)

        def one(i: Any) -> list[Any]:
            own = (o[i] if o.ndim == stack.ndim else o for o in map(_operand, others))
            return [on_each(stack[i], *own, **options)]

        if any(np.ndim(o) > 1 and np.shape(o)[:-2] != stack.shape[:-2] for o in others):
            raise Untraceable("it broadcasts one stack of matrices against another")
        return np.copy(scan(lambda i, _: one(i + 1), one(0), len(stack) - 1).histories[0])

    return on_each


@replaces(np.linalg.cholesky)
@_also_on_stacks
def cholesky(value: Any, *, upper: bool = False) -> Any:
    matrix = square(value)
    factor = on_whole(np.linalg.cholesky, matrix.shape, matrix.T if upper else matrix)
    defer_if(~np.isfinite(factor[-1, -1]))
    return factor.T if upper else factor


def solved(function: Any, value: Any, right: Any) -> Any:
    matrix, right = square(value), _operand(right)
    if right.ndim > 2 or len(right) != len(matrix):
        raise ValueError("the right-hand side does not match the matrix")
    columns = right if right.ndim == 2 else right[:, None]
    solution = on_whole(function, columns.shape, matrix, columns)
    # A zero pivot spreads NaN to the end at which substitution finishes.
    defer_if(np.isnan(solution[0, 0] + solution[-1, 0]))
    return solution if right.ndim == 2 else solution[:, 0]


def solve_triangle(value: Any, right: Any, lower: bool) -> Any:
    if lower:
        return solved(whole_arrays.solve_lower, value, right)
    return solved(whole_arrays.solve_transposed, square(value).T, right)


@replaces(np.linalg.solve)
@_also_on_stacks
def solve(value: Any, right: Any) -> Any:
    matrix = square(value)
    for candidate, lower in ((matrix, True), (matrix.T, False)):
        if candidate.node.function is np.linalg.cholesky:
            return solve_triangle(matrix, right, lower)
    return solved(np.linalg.solve, matrix, right)


class _SignAndLog(NamedTuple):
    sign: Any
    logabsdet: Any


@replaces(np.linalg.slogdet)
def _slogdet(value: Any) -> _SignAndLog:
    sign, log = on_whole(whole_arrays.sign_and_log_determinant, (2,), square(value))
    defer_if(~np.isfinite(log))
    return _SignAndLog(held_fixed(sign), log)


@replaces(np.linalg.det)
@_also_on_stacks
def determinant(value: Any) -> Any:
    sign, log = _slogdet(value)
    return sign * np.exp(log)


@replaces(np.linalg.inv)
@_also_on_stacks
def inverse(value: Any) -> Any:
    return solve(value, np.eye(len(square(value))))


class Eigen(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


def eigen(function: Any, value: Any, lower: bool) -> Eigen:
    matrix = square(value) if lower else square(value).T
    defer_if(~np.isfinite(matrix))
    both = on_whole(function, (len(matrix) + 1, len(matrix)), matrix)
    return Eigen(both[0], both[1:])


@replaces(np.linalg.eigh)
def _eigh(value: Any, UPLO: str = "L") -> Eigen:  # noqa: N803
    return eigen(whole_arrays.eigenvalues_and_vectors, value, {"L": True, "U": False}[UPLO.upper()])


replaces(np.linalg.eigvalsh)(lambda *args, **options: _eigh(*args, **options).eigenvalues)


def _running(function: np.ufunc, value: Any, axis: Any = None, dtype: Any = None) -> Any:
    symbol: Any = np.ravel(lift(value)) if axis is None else np.moveaxis(lift(value), axis, -1)
    length = symbol.node.shape[-1]
    if dtype is None:
        dtype = FLOAT if symbol.dtype == FLOAT or function is np.logaddexp else INT
    symbol = cast(symbol, dtype)
    if length <= SHORT and function in IDENTITIES:
        terms = np.where(np.tri(length, dtype=bool), symbol[..., None, :], IDENTITIES[function])
        totals = reduced(function, terms, -1)
    elif function is np.add:  # A routine of its own makes its gradient 1.6 times as fast.
        rows = symbol.reshape(-1, length)
        totals = on_whole(whole_arrays.running_sum, rows.shape, rows).reshape(symbol.shape)
    else:
        rows = np.moveaxis(symbol, -1, 0)
        found = scan(lambda i, total: [function(total[0], rows[i + 1])], [rows[0]], length - 1)
        totals = np.moveaxis(found.histories[0], 0, -1)
    return cast(np.moveaxis(totals, -1, -1 if axis is None else axis), dtype)


named("cumsum")(partial(_running, np.add))
named("cumprod")(partial(_running, np.multiply))
for _ufunc in (np.add, np.multiply, np.maximum, np.minimum, np.logaddexp):
    replaces(_ufunc.accumulate)(lambda value, axis=0, f=_ufunc: _running(f, value, axis))


@named("searchsorted")
def _searchsorted(table: Any, values: Any, side: str = "left") -> Any:
    table, values = cast(_operand(table), FLOAT), cast(_operand(values), FLOAT)
    defer_if(~(table[1:] >= table[:-1]))
    defer_if(np.isnan(values))
    if {"left": True, "right": False}[side]:
        return len(table) - _searchsorted(-table[::-1], -values, "right")
    if len(table) <= SHORT:
        return np.sum(table <= values[..., None], -1)
    row = values.reshape(1, -1)
    counts = on_whole(whole_arrays.count_up_to, row.shape, table[None], row)
    return cast(counts.reshape(values.shape), INT)


@replaces(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = map(array_of, (x, xp, fp))
    if len(xp) != len(fp):
        raise ValueError("fp and xp are not of the same length")
    piece = np.clip(np.searchsorted(xp, x, "right") - 1, 0, len(xp) - 2)
    slopes = np.diff(fp * 1.0) / np.diff(xp * 1.0)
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
    vector = _operand(value)
    return cast(added_at(len(vector), _ranks(vector), vector), vector.dtype)


@named("argsort")
def _argsort(value: Any) -> Any:
    vector = _operand(value)
    order = cast(added_at(len(vector), _ranks(vector), np.arange(len(vector))), INT)
    defer_if(np.diff(vector[order]) == 0)  # NumPy leaves the order of ties open.
    return order


@replaces(np.quantile)
def _quantile(value: Any, q: Any) -> Any:
    ordered = _sort(np.ravel(_operand(value)))
    defer_if(np.less(q, 0) | np.greater(q, 1))
    return np.interp(q, np.linspace(0, 1, len(ordered)), ordered)


@replaces(np.median)
def _median(value: Any) -> Any:
    ordered = _sort(np.ravel(_operand(value)))
    return np.mean(ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1])


replaces(np.percentile)(lambda value, q: _quantile(value, np.divide(q, 100)))
replaces(np.digitize)(
    lambda v, bins, right=False: _searchsorted(bins, v, "left" if right else "right")
)


def less_peak(value: Any, axis: Any) -> tuple[Any, Any]:
    """`value` less its peak, which keeps `exp` in range, and that peak."""
    peak = held_fixed(cast(reduced(np.maximum, value, axis, keepdims=True), FLOAT))
    peak = np.where(np.isfinite(peak), peak, 0.0)
    return value - peak, peak


def log_sum_exp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    value = _operand(a)
    if b is not None:
        value = lift(np.where(array_of(b) == 0, -np.inf, value))
    shifted, peak = less_peak(value, axis)
    terms = np.exp(shifted) if b is None else array_of(b) * np.exp(shifted)
    total = np.sum(terms, axis, keepdims=keepdims)
    return np.log(total) + Symbol(peak.node).reshape(total.shape)


replaces(np.logaddexp.reduce)(
    lambda v, axis=0, keepdims=False: log_sum_exp(v, axis, None, keepdims)
)
