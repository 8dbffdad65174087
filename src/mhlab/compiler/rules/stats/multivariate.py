"""Log densities of vectors and matrices, under SciPy's names for the arguments.

Where SciPy raises or warns, they leave the point to SciPy.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from mhlab.compiler.rules.stats.formulas import numbers, times
from mhlab.compiler.tracing.sandbox import may_be_caught
from mhlab.compiler.tracing.symbol import call, defer_if, is_traced

_EPSILON = float(np.finfo(float).eps)
_SINGULAR = 1e6 * _EPSILON  # SciPy's limit on the ratio of a matrix's eigenvalues.


class _Ellipse(NamedTuple):
    size: int
    squared_distance: Any
    log_determinant: Any


def _ellipse(x: Any, centre: Any, spread: Any, allow_singular: bool = False) -> _Ellipse:
    spread = getattr(spread, "covariance", spread) if not is_traced(spread) else spread
    x, spread = numbers(x), numbers(1 if spread is None else spread)
    default = np.zeros(len(spread) if spread.ndim == 2 else 1)
    centre = default if centre is None else numbers(centre)
    if (size := centre.size) == 1:
        centre, spread = centre.reshape(1), spread.reshape(1)
    if centre.shape != (size,) or spread.shape not in ((), (size,), (size, size)):
        raise ValueError("the mean and the covariance do not fit")
    gaps = (x.reshape(-1, 1) if size == 1 and x.ndim < 2 else x) - centre
    if spread.ndim < 2:
        pivots = diagonal = spread * np.ones(size)
        white = gaps / np.sqrt(pivots)
    else:
        factor, rows = np.linalg.cholesky(spread), gaps.reshape(-1, size)
        pivots, diagonal = np.square(np.diag(factor)), np.diag(spread)
        if len(rows) > size or not is_traced(spread):  # Invert once, and multiply the rows.
            white = gaps @ _solve(factor, np.eye(size)).T
        else:
            white = _solve(factor, rows.T).T.reshape(gaps.shape)
    # SciPy raises on a sound matrix whose sds differ greatly. We go on, unless the model has its
    # own answer to that.
    has_answer = allow_singular or may_be_caught()
    defer_if(pivots <= _SINGULAR * (np.sum(diagonal) if has_answer else diagonal))
    return _Ellipse(size, np.squeeze(np.sum(np.square(white), axis=-1))[()], np.sum(np.log(pivots)))


def _solve(factor: Any, right: Any) -> Any:
    return call(linalg.solve_triangular, factor, right, lower=True)


def normal(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    size, squared_distance, log_determinant = _ellipse(x, mean, cov, allow_singular)
    return -0.5 * squared_distance - 0.5 * (size * np.log(2 * np.pi) + log_determinant)


def student(x: Any, loc: Any = None, shape: Any = 1, df: Any = 1) -> Any:
    (size, squared_distance, log_determinant), df = _ellipse(x, loc, shape), numbers(df)
    defer_if(df <= 0)
    height = special.gammaln((df + size) / 2) - special.gammaln(df / 2)
    constant = height - 0.5 * (size * np.log(df * np.pi) + log_determinant)
    return constant - (df + size) / 2 * np.log1p(squared_distance / df)


def wishart(x: Any, df: Any, scale: Any, inverse: bool = False) -> Any:
    df, size = numbers(df), len(numbers(scale))
    if numbers(x).shape != (size, size) or numbers(scale).ndim != 2:
        raise NotImplementedError("one whole matrix at a time")
    own, given = np.linalg.cholesky(numbers(x)), np.linalg.cholesky(numbers(scale))
    above, below = (given, own) if inverse else (own, given)
    ratio = np.sum(np.log(np.diag(above) / np.diag(below)))
    constant = df * size / 2 * np.log(2) + call(special.multigammaln, df / 2, size)
    trace = np.sum(np.square(_solve(below, above)))
    return df * ratio - (size + 1) * np.sum(np.log(np.diag(own))) - trace / 2 - constant


def dirichlet(x: Any, alpha: Any) -> Any:
    x, alpha = numbers(x), numbers(alpha)
    if alpha.ndim != 1 or x.ndim not in (1, 2) or len(alpha) - len(x) not in (0, 1):
        raise ValueError("the point and the concentrations do not fit")
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
    for broken in (alpha <= 0, x < 0, x > 1, (x.T == 0) & (alpha < 1)):
        defer_if(broken)
    defer_if(np.abs(np.sum(x, axis=0) - 1) > 1e-9)
    constant = special.gammaln(np.sum(alpha)) - np.sum(special.gammaln(alpha))
    return np.squeeze(np.sum(times(alpha - 1, np.log(x.T)), axis=-1) + constant)[()]


def dirichlet_multinomial(x: Any, alpha: Any, n: Any) -> Any:
    x, alpha, n = numbers(x), numbers(alpha), numbers(n)
    for broken in (x < 0, x != np.floor(x), alpha <= 0, n < 0, n != np.floor(n)):
        defer_if(broken)
    total = np.sum(alpha, axis=-1)
    ways = special.gammaln(n + 1) + special.gammaln(total) - special.gammaln(n + total)
    terms = special.gammaln(x + alpha) - special.gammaln(alpha) - special.gammaln(x + 1)
    return np.where(np.sum(x, axis=-1) == n, ways + np.sum(terms, axis=-1), -np.inf)[()]


def multinomial(x: Any, n: Any, p: Any) -> Any:
    x, n, p = numbers(x), np.trunc(numbers(n)), numbers(p)
    if x.shape[-1] != p.shape[-1]:
        raise ValueError("the counts and the probabilities do not fit")
    # Where the probabilities do not sum to one, SciPy changes the last, and warns.
    for broken in (np.abs(1 - np.sum(p, axis=-1)) > 10 * _EPSILON, p < 0, p > 1, n < 0):
        defer_if(broken)
    impossible = np.any((x < 0) | (x != np.floor(x)), axis=-1) | (np.sum(x, axis=-1) != n)
    ways = special.gammaln(n + 1) - np.sum(special.gammaln(x + 1), axis=-1)
    return np.where(impossible, -np.inf, ways + np.sum(times(x, np.log(p)), axis=-1))[()]
