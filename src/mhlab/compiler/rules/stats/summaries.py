"""Quantiles and moments of a family's standard form, where SciPy's own formulas do not trace."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from mhlab.compiler.rules.stats.families import FAMILIES, log_normal_mass
from mhlab.compiler.rules.stats.terms import Standard


def _truncated_quantile(below: Any, above: Any, a: Any, b: Any) -> Any:
    """From the end that is in the lower tail, where the normal's cdf keeps its digits."""
    before = special.log_ndtr(np.where(a < 0, a, -b))
    within = np.log(np.where(a < 0, below, above)) + log_normal_mass(a, b)
    return np.where(a < 0, 1.0, -1.0) * special.ndtri_exp(np.logaddexp(before, within))


def _beta_quantile(below: Any, above: Any, a: Any, b: Any) -> Any:
    upper = special.betainccinv(a, b, above)
    return np.where(below < above, special.betaincinv(a, b, below), upper)


def _fisher_quantile(below: Any, above: Any, n: Any, m: Any) -> Any:
    share = _beta_quantile(below, above, n / 2, m / 2)
    return m / n * share / _beta_quantile(above, below, m / 2, n / 2)


# Each takes the probabilities below and above, since the smaller has more digits, and the shapes.
QUANTILES: dict[str, Callable[..., Any]] = {
    "truncnorm": _truncated_quantile,
    "beta": _beta_quantile,
    "f": _fisher_quantile,
    "cauchy": lambda p, q: np.where(p < q, -1.0, 1.0) / np.tan(np.pi * np.minimum(p, q)),
    "chi2": lambda p, q, df: (
        2 * np.where(p < q, special.gammaincinv(df / 2, p), special.gammainccinv(df / 2, q))
    ),
}


def _truncated_moments(a: Any, b: Any) -> tuple[Any, Any]:
    low, high = (np.exp(FAMILIES["truncnorm"].log_density(Standard(v, 1), a, b)) for v in (a, b))
    mean = low - high
    ends = np.where(low > 0, low * (a - mean), 0.0) - np.where(high > 0, high * (b - mean), 0.0)
    return mean, 1 + ends


def _from_raw(first: Any, second: Any) -> tuple[Any, Any]:
    return first, second - np.square(first)


def _fisk_moment(order: int, c: Any) -> Any:
    return np.where(c > order, 1 / np.sinc(order / c), np.nan)


def _pareto_moments(b: Any, start: float) -> tuple[Any, Any]:
    variance = np.where(b > 2, b / (b - 2) / np.square(b - 1), np.inf)
    return np.where(b > 1, start + 1 / (b - 1), np.inf), variance


# The mean and the variance, of the shapes.
MOMENTS: dict[str, Callable[..., tuple[Any, Any]]] = {
    "truncnorm": _truncated_moments,
    "fisk": lambda c: _from_raw(_fisk_moment(1, c), _fisk_moment(2, c)),
    "pareto": lambda b: _pareto_moments(b, 1.0),
    "lomax": lambda c: _pareto_moments(c, 0.0),
    "loguniform": lambda a, b: _from_raw(*((b**n - a**n) / n / np.log(b / a) for n in (1, 2))),
    "bernoulli": lambda p: (p, p * (1 - p)),
    "binom": lambda n, p: (n * p, n * p * (1 - p)),
    "randint": lambda low, high: ((low + high - 1) / 2, (np.square(high - low) - 1) / 12),
    "poisson": lambda mu: (mu, mu),
    "nbinom": lambda n, p: (n * (1 - p) / p, n * (1 - p) / np.square(p)),
}
