"""Products of vectors and matrices, each as a sum of elementwise products."""

import string
from functools import partial, reduce
from typing import Any

import numpy as np

from mhlab.compiler.graph import Untraceable, aligned
from mhlab.compiler.rules.numpy import named, symbol_of, whole_arrays
from mhlab.compiler.rules.numpy.reductions import reduced
from mhlab.compiler.tracing.indexing import added_at
from mhlab.compiler.tracing.registry import replaces
from mhlab.compiler.tracing.symbol import Symbol, cast, is_pandas, lift


def _sum_of_products(a: Any, b: Any, axis: Any) -> Any:
    product = a * b
    return reduced(np.add, product, axis, product.dtype)


@replaces(np.matmul)
def _matmul(left: Any, right: Any) -> Any:
    """The product of all pairs is only ever a loop, never an array."""
    if hasattr(left, "tocoo"):
        return _sparse_product(left.tocoo(), symbol_of(right))
    labelled = [v for v in (left, right) if is_pandas(v) or getattr(v, "rows", None) is not None]
    a, b = symbol_of(left), symbol_of(right)
    if len(labelled) == 2 and a.ndim == b.ndim == 1:
        return _sum_of_products(lift(left), lift(right), 0)
    if len(labelled) == 2 or not a.ndim or not b.ndim:
        raise Untraceable("it multiplies matrices that pandas would align, or numbers")
    if b.rows is not None or a.full_shape[-1] != b.full_shape[-min(b.ndim, 2)]:
        raise ValueError(f"shapes {a.full_shape} and {b.full_shape} do not match")
    if a.ndim == b.ndim == 2 and min(*a.full_shape, *b.shape) > whole_arrays.LARGE // 2:
        product = whole_arrays.product(a, b, shape=(len(a), b.shape[1]))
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
    a, b = symbol_of(left), symbol_of(right)
    if b.ndim > 2 and a.ndim > 1:
        return _tensordot(a, b, (-1, -2))
    return _matmul(left, right) if a.ndim and b.ndim else a * b


@replaces(np.tensordot)
def _tensordot(left: Any, right: Any, axes: Any = 2) -> Any:
    a, b = symbol_of(left), symbol_of(right)
    pairs = (range(-axes, 0), range(axes)) if np.ndim(axes) == 0 else map(np.atleast_1d, axes)
    first, second = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    for i, j in zip(*pairs, strict=True):
        if a.shape[i] != b.shape[j]:  # `einsum` would broadcast a length of 1.
            raise ValueError(f"shapes {a.shape} and {b.shape} do not match")
        second[j] = first[i]
    kept = [letter for letter in first + second if (first + second).count(letter) == 1]
    return _einsum(f"{''.join(first)},{''.join(second)}->{''.join(kept)}", a, b)


@replaces(np.einsum)
def _einsum(subscripts: str, *values: Any, optimize: Any = False) -> Any:
    symbols = list(map(symbol_of, values))
    terms, arrow, result = subscripts.replace(" ", "").partition("->")
    inputs = terms.split(",")
    extra = [s.ndim - len(term.replace("...", "")) for s, term in zip(symbols, inputs, strict=True)]
    # The axes that the dots stand for get letters that are not in use.
    dots = "".join(sorted(set(string.ascii_letters) - set(subscripts)))[: max(extra)]
    inputs = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(inputs, extra, strict=True)]
    once = sorted(letter for letter in terms if letter.isalpha() and terms.count(letter) == 1)
    result = result.replace("...", dots) if arrow else dots + "".join(once)
    letters = list(dict.fromkeys("".join(inputs)))
    factors = []
    for symbol, term in zip(symbols, inputs, strict=True):
        own = "".join(letter for letter in letters if letter in term)
        # With nothing to sum, NumPy's einsum gives a view: it transposes, and takes diagonals.
        view = symbol.viewed(partial(np.einsum, f"{term}->{own}"))
        factors.append(view[tuple(slice(None) if letter in own else None for letter in letters)])
    summed = tuple(axis for axis, letter in enumerate(letters) if letter not in result)
    total = _sum_of_products(reduce(np.multiply, factors[:-1], True), factors[-1], summed)
    kept = [letter for letter in letters if letter in result]
    return np.transpose(total, [kept.index(letter) for letter in result])


@replaces(np.convolve)
def _convolve(first: Any, second: Any, mode: Any = "full") -> Any:
    short, long = sorted(map(symbol_of, (first, second)), key=len)
    width = len(short)
    skipped = {"full": 0, "same": (width - 1) // 2, "valid": width - 1}[mode]
    count = len(np.convolve(long.example(), short.example(), mode))
    padded = lift(np.pad(long, width - 1))[skipped : skipped + count + width - 1]
    return padded.viewed(np.lib.stride_tricks.sliding_window_view, width) @ short[::-1]


@replaces(np.kron)
def _kron(left: Any, right: Any) -> Any:
    a, b = symbol_of(left), symbol_of(right)
    count = max(a.ndim, b.ndim)
    shapes = np.array([aligned(a.shape, count), aligned(b.shape, count)], int).T
    a = a.reshape([n for length, _ in shapes.tolist() for n in (length, 1)])
    b = b.reshape([n for _, length in shapes.tolist() for n in (1, length)])
    return np.copy(np.reshape(a * b, shapes.prod(axis=1).tolist()))


replaces(np.outer)(lambda a, b: np.ravel(symbol_of(a))[:, None] * np.ravel(symbol_of(b)))
replaces(np.vecdot)(lambda a, b: np.matvec(symbol_of(a)[..., None, :], symbol_of(b))[..., 0])
replaces(np.matvec)(lambda a, b: _matmul(symbol_of(a), symbol_of(b)[..., None])[..., 0])
replaces(np.inner)(lambda a, b: _tensordot(a, b, (-1, -1)))
replaces(np.vdot)(lambda a, b: _matmul(np.ravel(symbol_of(a)), np.ravel(symbol_of(b))))
