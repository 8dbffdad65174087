"""`scipy.stats` while tracing: a call on the parameters is answered from the table of families."""

from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.linalg import solve_triangular
from scipy.stats.distributions import rv_frozen

from mhlab.compiler.families.table import FAMILIES, Family, all_positive, is_scipys_own
from mhlab.compiler.families.terms import Tail, times
from mhlab.compiler.families.univariate import Univariate
from mhlab.compiler.graph import Untraceable
from mhlab.compiler.symbol import call, defer_if, is_traced, lift, replaces

_TAILS = {
    "cdf": Tail(upper=False, logarithm=False),
    "sf": Tail(upper=True, logarithm=False),
    "logcdf": Tail(upper=False, logarithm=True),
    "logsf": Tail(upper=True, logarithm=True),
}
_EPSILON = float(np.finfo(float).eps)


def _numbers(value: Any) -> Any:
    if not is_traced(value):
        return np.asarray(value, dtype=float)
    symbol = lift(value)
    return symbol if symbol.dtype == float else symbol.astype(float)


def _family(scipys: Any, method: str) -> Family:
    """From the table, or else from the hooks that SciPy's own class defines, if those trace."""
    if not is_scipys_own(scipys):
        raise Untraceable(f"it applies the custom distribution {scipys.name} to the parameters")
    family = FAMILIES.get(scipys.name)
    if family and (family.tail or method not in _TAILS):
        return family
    discrete = isinstance(scipys, stats.rv_discrete)
    density = scipys._logpmf if discrete else scipys._logpdf
    if method in _TAILS and not _overrides(scipys, "_cdf"):
        raise Untraceable(f"SciPy finds {scipys.name}.{method} by summing or integrating")
    return Family(
        scipys.shapes or "",
        lambda v, *shapes: density(v.ratio, *shapes),
        lambda wanted, v, *shapes: _tail_by_hooks(scipys, method, wanted, v.ratio, shapes),
        scipys._get_support,
        (lambda *shapes: [scipys._argcheck(*shapes)])
        if _overrides(scipys, "_argcheck")
        else all_positive,
        open_below=_overrides(scipys, "_support_mask"),
        discrete=discrete,
    )


def _tail_by_hooks(scipys: Any, method: str, wanted: Tail, z: Any, shapes: Any) -> Any:
    if wanted.logarithm and not _overrides(scipys, f"_{method}"):
        return wanted.from_both(scipys._cdf(z, *shapes), scipys._sf(z, *shapes))
    return getattr(scipys, f"_{method}")(z, *shapes)


def _overrides(scipys: Any, hook: str) -> bool:
    base = stats.rv_discrete if isinstance(scipys, stats.rv_discrete) else stats.rv_continuous
    return getattr(type(scipys), hook) is not getattr(base, hook)


def _univariate(method: str, scipys: Any, *args: Any, **options: Any) -> Any:
    value, *args = args or [options.pop(next(key for key in "xkq" if key in options))]  # type: ignore[assignment]
    shapes, loc, scale = scipys._parse_args(*args, **options)
    value, loc, scale, *shapes = given = [_numbers(v) for v in (value, loc, scale, *shapes)]
    law = Univariate(_family(scipys, method), tuple(shapes), loc, scale)
    rounded = method.startswith("log") and not _overrides(scipys, f"_{method}")
    if method in _TAILS:
        result = law.tail(value, _TAILS[method], rounded)
    elif method in ("ppf", "isf"):
        quantile = getattr(scipys, f"_{method}")(value, *shapes) * scale + loc
        result = np.where((value > 0) & (value < 1), quantile, np.nan) + law.nan_unless(scale > 0)
    else:
        result = law.log_density(value, rounded)
        result = result if method.startswith("log") else np.exp(result)
    shape = np.broadcast_shapes(*(v.shape for v in given))
    return result if np.shape(result) == shape else result + np.zeros(shape)


def _normal_log_density(x: Any, mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> Any:
    if isinstance(cov, stats.Covariance):
        cov = cov.covariance
    x, cov = _numbers(x), _numbers(1 if cov is None else cov)
    mean = np.zeros(len(cov) if cov.ndim == 2 else 1) if mean is None else _numbers(mean)
    size = mean.size
    if size == 1:
        mean, cov = mean.reshape(1), cov.reshape(1)
    if mean.shape != (size,) or cov.shape not in ((), (size,), (size, size)):
        raise ValueError("the mean and the covariance do not fit")
    gaps = (x.reshape(-1, 1) if size == 1 and x.ndim < 2 else x) - mean
    if cov.ndim < 2:
        pivots = diagonal = cov * np.ones(size)
        white = gaps * (1 / np.sqrt(pivots))
    else:
        factor = np.linalg.cholesky(cov)
        pivots, diagonal = np.square(np.diag(factor)), np.diag(cov)
        rows = gaps.reshape(-1, size)
        if len(rows) > size or not is_traced(cov):  # Invert once, and multiply the rows.
            white = gaps @ call(solve_triangular, factor, np.eye(size), lower=True).T
        else:
            white = call(solve_triangular, factor, rows.T, lower=True).T.reshape(gaps.shape)
    # SciPy calls a matrix singular whose eigenvalues differ by more than this factor.
    defer_if(np.min(pivots) <= 1e6 * _EPSILON * np.sum(diagonal))
    constant = size * np.log(2 * np.pi) + np.sum(np.log(pivots))
    return np.squeeze(-0.5 * np.sum(np.square(white), axis=-1) - 0.5 * constant)[()]


def _dirichlet_log_density(x: Any, alpha: Any) -> Any:
    x, alpha = _numbers(x), _numbers(alpha)
    if alpha.ndim != 1 or x.ndim not in (1, 2) or len(alpha) - len(x) not in (0, 1):
        raise ValueError("the point and the concentrations do not fit")
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
    for broken in (alpha <= 0, x < 0, x > 1, (x.T == 0) & (alpha < 1)):
        defer_if(broken)
    defer_if(np.abs(np.sum(x, axis=0) - 1) > 1e-9)
    constant = special.gammaln(np.sum(alpha)) - np.sum(special.gammaln(alpha))
    return np.squeeze(np.sum(times(alpha - 1, np.log(x.T)), axis=-1) + constant)[()]


def _multinomial_log_mass(x: Any, n: Any, p: Any) -> Any:
    x, n, p = _numbers(x), np.trunc(_numbers(n)), _numbers(p)
    if x.shape[-1] != p.shape[-1]:
        raise ValueError("the counts and the probabilities do not fit")
    # Where the probabilities do not sum to one, SciPy changes the last, and warns.
    for broken in (np.abs(1 - np.sum(p, axis=-1)) > 10 * _EPSILON, p < 0, p > 1, n < 0):
        defer_if(broken)
    impossible = np.any((x < 0) | (x != np.floor(x)), axis=-1) | (np.sum(x, axis=-1) != n)
    ways = special.gammaln(n + 1) - np.sum(special.gammaln(x + 1), axis=-1)
    return np.where(impossible, -np.inf, ways + np.sum(times(x, np.log(p)), axis=-1))[()]


class _Frozen:
    """A distribution whose parameters are traced."""

    def __init__(self, scipys: Any, *args: Any, **options: Any) -> None:
        options.pop("seed", None)
        self._scipys, self._args, self._options = scipys, args, options

    def __getattr__(self, method: str) -> Callable[[Any], Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        if method not in (*_TAILS, "logpdf", "pdf", "logpmf", "pmf", "ppf", "isf"):
            raise Untraceable(f"it asks a distribution of the parameters for its {method}")
        function = getattr(self._scipys, method)
        return MethodType(
            lambda _, *v, **named: call(
                function, *v, *named.values(), *self._args, **self._options
            ),
            self,
        )


def _register_univariate(base: type, methods: list[str]) -> None:
    replaces(base.__call__, base.freeze)(_Frozen)  # type: ignore[attr-defined]
    for method in methods:
        replaces(getattr(base, method))(partial(_univariate, method))


def _on_frozen(method: str, frozen: Any, *value: Any, **named: Any) -> Any:
    return call(getattr(frozen.dist, method), *value, *named.values(), *frozen.args, **frozen.kwds)


def _on_variable(method: str, variable: Any, value: Any) -> Any:
    if not isinstance(variable, stats.Normal):
        raise Untraceable(f"it applies {type(variable).__name__} to the parameters")
    return _univariate(method, stats.norm, value, variable.mu, variable.sigma)


def _register_multivariate(
    scipys: Any, method: str, function: Callable[..., Any], example: Any, *fields: str
) -> None:
    replaces(type(scipys).__call__)(_Frozen)
    for name, last_step in ((f"log{method}", lambda value: value), (method, np.exp)):
        replaces(getattr(type(scipys), name))(
            lambda _, *args, last_step=last_step, **options: last_step(function(*args, **options))
        )
        replaces(getattr(type(example), name))(
            lambda frozen, x, last_step=last_step: last_step(
                function(x, *(getattr(frozen, field) for field in fields))
            )
        )


_register_univariate(stats.rv_continuous, [*_TAILS, "logpdf", "pdf", "ppf", "isf"])
_register_univariate(stats.rv_discrete, [*_TAILS, "logpmf", "pmf"])
for _method in (*_TAILS, "ppf", "isf"):
    replaces(getattr(rv_frozen, _method))(partial(_on_frozen, _method))
for _example, _methods in ((stats.norm(), "logpdf pdf"), (stats.poisson(1), "logpmf pmf")):
    for _method in _methods.split():
        replaces(getattr(type(_example), _method))(partial(_on_frozen, _method))
replaces(stats.Normal)(lambda *, mu=0.0, sigma=1.0: _Frozen(stats.norm, mu, sigma))
for _method in ("logpdf", "pdf", "logcdf", "cdf"):
    replaces(getattr(stats.Normal, _method))(partial(_on_variable, _method))
_register_multivariate(
    stats.multivariate_normal,
    "pdf",
    _normal_log_density,
    stats.multivariate_normal(),
    "mean",
    "cov",
)
_register_multivariate(
    stats.dirichlet, "pdf", _dirichlet_log_density, stats.dirichlet([1, 1]), "alpha"
)
_register_multivariate(
    stats.multinomial, "pmf", _multinomial_log_mass, stats.multinomial(1, [0.5, 0.5]), "n", "p"
)
