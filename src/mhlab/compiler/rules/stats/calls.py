"""`scipy.stats` while tracing: a call on the parameters is answered from the table of families."""

import sys
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
from scipy import stats
from scipy.stats.distributions import rv_frozen

from mhlab.compiler.graph import Untraceable
from mhlab.compiler.rules.stats import multivariate
from mhlab.compiler.rules.stats.families import FAMILIES, Family, all_positive, is_scipys_own
from mhlab.compiler.rules.stats.terms import Tail, numbers
from mhlab.compiler.rules.stats.univariate import Univariate
from mhlab.compiler.tracing.symbol import call, replaces

_TAILS = {
    "cdf": Tail(upper=False, logarithm=False),
    "sf": Tail(upper=True, logarithm=False),
    "logcdf": Tail(upper=False, logarithm=True),
    "logsf": Tail(upper=True, logarithm=True),
}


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
    value, loc, scale, *shapes = given = [numbers(v) for v in (value, loc, scale, *shapes)]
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


def _register_multivariate(scipys: Any, log_density: Callable[..., Any], fields: str) -> None:
    def on_family(finish: Callable[[Any], Any], _: Any, *args: Any, **options: Any) -> Any:
        return finish(log_density(*args, **options))

    def on_frozen(finish: Callable[[Any], Any], frozen: Any, x: Any) -> Any:
        return finish(log_density(x, *(getattr(frozen, field) for field in fields.split())))

    family, method = type(scipys), "pmf" if hasattr(scipys, "pmf") else "pdf"
    frozen = getattr(sys.modules[family.__module__], family.__name__.replace("_gen", "_frozen"))
    replaces(family.__call__)(_Frozen)
    for name, finish in ((f"log{method}", np.positive), (method, np.exp)):
        replaces(getattr(family, name))(partial(on_family, finish))
        replaces(getattr(frozen, name))(partial(on_frozen, finish))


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
_register_multivariate(stats.multivariate_normal, multivariate.normal, "mean cov")
_register_multivariate(stats.multivariate_t, multivariate.student, "loc shape df")
_register_multivariate(stats.wishart, multivariate.wishart, "df scale")
_register_multivariate(stats.invwishart, partial(multivariate.wishart, inverse=True), "df scale")
_register_multivariate(stats.dirichlet, multivariate.dirichlet, "alpha")
_register_multivariate(stats.multinomial, multivariate.multinomial, "n p")
