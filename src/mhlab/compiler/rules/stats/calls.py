"""Takes a call of `scipy.stats` apart, and has the table of families or SciPy's hooks answer it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from mhlab.compiler.graph import Untraceable
from mhlab.compiler.rules.scipy.insides import frozen_class, has_hook, shapes_loc_scale
from mhlab.compiler.rules.stats import hooks, multivariate
from mhlab.compiler.rules.stats.families import FAMILIES, is_scipys_own
from mhlab.compiler.rules.stats.formulas import Tail, numbers
from mhlab.compiler.rules.stats.univariate import Univariate
from mhlab.compiler.tracing.registry import replaces
from mhlab.compiler.tracing.symbol import call

_TAILS = {
    "cdf": Tail(upper=False, logarithm=False),
    "sf": Tail(upper=True, logarithm=False),
    "logcdf": Tail(upper=False, logarithm=True),
    "logsf": Tail(upper=True, logarithm=True),
}
_DENSITIES = ("logpdf", "pdf", "logpmf", "pmf")
_OF_VALUES = (*_TAILS, *_DENSITIES, "ppf", "isf", "interval")
_SUMMARIES = ("mean", "var", "std", "median", "entropy")


def _univariate(method: str, scipys: Any, *args: Any, **options: Any) -> Any:
    if not is_scipys_own(scipys):
        raise Untraceable(f"it applies the custom distribution {scipys.name} to the parameters")
    family = FAMILIES.get(scipys.name) or hooks.family_from_hooks(scipys, method)
    value = 0.0
    if method in _OF_VALUES:
        named = [options.pop(key) for key in ("x", "k", "q", "confidence") if key in options]
        value, *args = *named, *args  # type: ignore[assignment]
    if method == "interval":
        shares = (1 - numbers(value)) / 2, (1 + numbers(value)) / 2
        return tuple(_univariate("ppf", scipys, share, *args, **options) for share in shares)
    shapes, loc, scale = shapes_loc_scale(scipys, *args, **options)
    value, loc, scale, *shapes = given = [numbers(v) for v in (value, loc, scale, *shapes)]
    law = Univariate(family, tuple(shapes), loc, scale)
    rounded = method.startswith("log") and not has_hook(scipys, method)
    if method in _TAILS:
        result = law.tail(value, _TAILS[method], rounded)
    elif method in _DENSITIES:
        result = law.log_density(value, rounded)
        result = result if method.startswith("log") else np.exp(result)
    elif method in _SUMMARIES:
        result = hooks.summary(scipys, law, method) + law.nan_unless(scale > 0)
    else:
        result = hooks.quantile(scipys, law, value, method == "isf") + law.nan_unless(scale > 0)
    shape = np.broadcast_shapes(*(v.shape for v in given))
    return result if np.shape(result) == shape else result + np.zeros(shape)


def _on_frozen(method: str, frozen: Any, *value: Any, **named: Any) -> Any:
    return call(getattr(frozen.dist, method), *value, *named.values(), *frozen.args, **frozen.kwds)


class _Frozen:
    """A distribution whose parameters are traced. Its attributes are those of SciPy's own."""

    def __init__(self, dist: Any, *args: Any, seed: Any = None, **kwds: Any) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        if method not in (*_OF_VALUES, *_SUMMARIES):
            raise Untraceable(f"it asks a distribution of the parameters for its {method}")
        return lambda *value, **named: _on_frozen(method, self, *value, **named)


def _register_univariate(base: Any, frozen: type) -> None:
    replaces(base.__call__, base.freeze)(_Frozen)
    for method in (*_OF_VALUES, *_SUMMARIES):
        if hasattr(base, method):
            replaces(getattr(base, method))(partial(_univariate, method))
            replaces(getattr(frozen, method))(partial(_on_frozen, method))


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
    replaces(family.__call__)(_Frozen)
    for name, finish in ((f"log{method}", np.positive), (method, np.exp)):
        replaces(getattr(family, name))(partial(on_family, finish))
        replaces(getattr(frozen_class(scipys), name))(partial(on_frozen, finish))


_register_univariate(stats.rv_continuous, type(stats.norm()))
_register_univariate(stats.rv_discrete, type(stats.poisson(1)))
replaces(stats.Normal)(lambda *, mu=0.0, sigma=1.0: _Frozen(stats.norm, mu, sigma))
for _method in ("logpdf", "pdf", "logcdf", "cdf"):
    replaces(getattr(stats.Normal, _method))(partial(_on_variable, _method))
_register_multivariate(stats.multivariate_normal, multivariate.normal, "mean cov")
_register_multivariate(stats.multivariate_t, multivariate.student, "loc shape df")
_register_multivariate(stats.wishart, multivariate.wishart, "df scale")
_register_multivariate(stats.invwishart, partial(multivariate.wishart, inverse=True), "df scale")
_register_multivariate(stats.dirichlet, multivariate.dirichlet, "alpha")
_register_multivariate(stats.dirichlet_multinomial, multivariate.dirichlet_multinomial, "alpha n")
_register_multivariate(stats.multinomial, multivariate.multinomial, "n p")
