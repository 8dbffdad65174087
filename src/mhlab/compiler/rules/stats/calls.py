"""`scipy.stats` while tracing: a call on the parameters is answered from the table of families."""

from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
from scipy import stats

from mhlab.compiler.graph import Untraceable
from mhlab.compiler.rules.scipy.insides import frozen_class, has_hook, hook, shapes_loc_scale
from mhlab.compiler.rules.stats import multivariate
from mhlab.compiler.rules.stats.families import FAMILIES, Family, all_positive, is_scipys_own
from mhlab.compiler.rules.stats.summaries import MOMENTS, QUANTILES
from mhlab.compiler.rules.stats.terms import Tail, numbers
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


def _family(scipys: Any, method: str) -> Family:
    """From the table, or else from the hooks that SciPy's own class defines, if those trace."""
    if not is_scipys_own(scipys):
        raise Untraceable(f"it applies the custom distribution {scipys.name} to the parameters")
    family = FAMILIES.get(scipys.name)
    if family and (family.tail or method not in _TAILS):
        return family
    discrete = isinstance(scipys, stats.rv_discrete)
    density = hook(scipys, "logpmf" if discrete else "logpdf")
    return Family(
        scipys.shapes or "",
        lambda v, *shapes: density(v.ratio, *shapes),
        lambda wanted, v, *shapes: _tail_by_hooks(scipys, method, wanted, v.ratio, shapes),
        hook(scipys, "get_support"),
        (lambda *shapes: [hook(scipys, "argcheck")(*shapes)])
        if has_hook(scipys, "argcheck")
        else all_positive,
        open_below=has_hook(scipys, "support_mask"),
        discrete=discrete,
    )


def _own_hook(scipys: Any, name: str, method: str) -> Callable[..., Any]:
    if not has_hook(scipys, name):
        raise Untraceable(
            f"SciPy finds {scipys.name}.{method} by summing, integrating or searching"
        )
    return hook(scipys, name)


def _tail_by_hooks(scipys: Any, method: str, wanted: Tail, z: Any, shapes: Any) -> Any:
    cdf = _own_hook(scipys, "cdf", method)
    if wanted.logarithm and not has_hook(scipys, method):
        return wanted.from_both(cdf(z, *shapes), hook(scipys, "sf")(z, *shapes))
    return hook(scipys, method)(z, *shapes)


def _quantile(scipys: Any, law: Univariate, share: Any, upper: bool = False) -> Any:
    below, above = (1 - share, share) if upper else (share, 1 - share)
    if scipys.name in QUANTILES:
        inside = QUANTILES[scipys.name](below, above, *law.shapes)
    elif upper and has_hook(scipys, "isf"):
        inside = hook(scipys, "isf")(above, *law.shapes)
    else:
        inside = _own_hook(scipys, "ppf", "ppf")(below, *law.shapes)
    lowest, highest = law.family.support(*law.shapes)
    lowest = lowest - 1 if law.family.discrete else lowest
    ends = (highest, lowest) if upper else (lowest, highest)
    cases = [(share > 0) & (share < 1), share == 0, share == 1]
    return np.select(cases, [inside, *ends], np.nan) * law.scale + law.loc


def _summary(scipys: Any, law: Univariate, method: str) -> Any:
    if method == "median":
        return _quantile(scipys, law, np.float64(0.5))
    if method == "entropy":
        return _own_hook(scipys, "entropy", method)(*law.shapes) + np.log(law.scale)
    moments: Callable[..., Any] = MOMENTS.get(scipys.name) or hook(scipys, "stats")
    mean, variance, *_ = moments(*law.shapes)
    if mean is None:
        mean = _own_hook(scipys, "munp", method)(1, *law.shapes)
    if method == "mean":
        return mean * law.scale + law.loc
    if variance is None:
        square = _own_hook(scipys, "munp", method)(2, *law.shapes)
        variance = np.where(np.isinf(mean), np.inf, square - np.square(mean))
    return np.sqrt(variance) * law.scale if method == "std" else variance * np.square(law.scale)


def _univariate(method: str, scipys: Any, *args: Any, **options: Any) -> Any:
    value = 0.0
    if method in _OF_VALUES:
        named = [options.pop(key) for key in ("x", "k", "q", "confidence") if key in options]
        value, *args = *named, *args  # type: ignore[assignment]
    if method == "interval":
        shares = (1 - numbers(value)) / 2, (1 + numbers(value)) / 2
        return tuple(_univariate("ppf", scipys, share, *args, **options) for share in shares)
    shapes, loc, scale = shapes_loc_scale(scipys, *args, **options)
    value, loc, scale, *shapes = given = [numbers(v) for v in (value, loc, scale, *shapes)]
    law = Univariate(_family(scipys, method), tuple(shapes), loc, scale)
    rounded = method.startswith("log") and not has_hook(scipys, method)
    if method in _TAILS:
        result = law.tail(value, _TAILS[method], rounded)
    elif method in _DENSITIES:
        result = law.log_density(value, rounded)
        result = result if method.startswith("log") else np.exp(result)
    elif method in _SUMMARIES:
        result = _summary(scipys, law, method) + law.nan_unless(scale > 0)
    else:
        result = _quantile(scipys, law, value, method == "isf") + law.nan_unless(scale > 0)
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
        if method not in (*_OF_VALUES, *_SUMMARIES):
            raise Untraceable(f"it asks a distribution of the parameters for its {method}")
        function = getattr(self._scipys, method)
        return MethodType(
            lambda _, *v, **named: call(
                function, *v, *named.values(), *self._args, **self._options
            ),
            self,
        )


def _register_univariate(base: Any, frozen: type) -> None:
    replaces(base.__call__, base.freeze)(_Frozen)
    for method in (*_OF_VALUES, *_SUMMARIES):
        if hasattr(base, method):
            replaces(getattr(base, method))(partial(_univariate, method))
            replaces(getattr(frozen, method))(partial(_on_frozen, method))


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
