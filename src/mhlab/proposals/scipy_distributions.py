"""SciPy's continuous distributions as steps and candidates.

The commonest families are drawn straight from NumPy's generator. That is several times faster
than SciPy's `rvs` and `logpdf`, and spares a pipeline job the second that importing SciPy takes.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mhlab.arrays import Floats, as_floats
from mhlab.errors import InputError, suggestion
from mhlab.proposals.distributions import Distribution, Recipe, Separable
from mhlab.proposals.normals import standard_normals

_SYMMETRIC = {
    "cauchy",
    "dgamma",
    "dweibull",
    "gennorm",
    "hypsecant",
    "laplace",
    "logistic",
    "norm",
    "t",
}
_MULTIVARIATE = ("multivariate_normal", "multivariate_t")


@dataclass(frozen=True)
class _Shortcut:
    """A family at loc 0 and scale 1. All its shape parameters must be positive."""

    shapes: tuple[str, ...]
    covers: tuple[float, float]
    draw: Callable[..., Any]
    logpdf: Callable[..., Any]


def _draw_beta(rng: np.random.Generator, size: Any, a: float, b: float) -> Any:
    return rng.random(size) if a == b == 1 else rng.beta(a, b, size)


def _beta_logpdf(v: Floats, a: float, b: float) -> Any:
    total = np.full(v.shape, math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b))
    for power, base in ((a - 1, v), (b - 1, 1 - v)):
        if power:
            total += power * np.log(base)
    return total


_SHORTCUTS = {
    "norm": _Shortcut(
        (),
        (-np.inf, np.inf),
        standard_normals,
        lambda v: -0.5 * v * v - 0.5 * math.log(2 * math.pi),
    ),
    "uniform": _Shortcut((), (0, 1), lambda rng, size: rng.random(size), np.zeros_like),
    "beta": _Shortcut(("a", "b"), (0, 1), _draw_beta, _beta_logpdf),
}


class _Family(Separable):
    """A named univariate family on each coordinate. Parameters may be vectors."""

    def __init__(
        self, name: str, given: Mapping[str, Any], dimension: int, frozen: Any = None
    ) -> None:
        self.name, self.dimension, self._frozen = name, dimension, frozen
        self._given = {key: as_floats(value, f"{name}'s {key}") for key, value in given.items()}
        self.label = f"{name}({', '.join(f'{k}={v.tolist()}' for k, v in self._given.items())})"
        if any(value.shape not in ((), (1,), (dimension,)) for value in self._given.values()):
            raise InputError(f"{self.label} does not fit {dimension} parameters.")
        shapes = dict(self._given)
        self._loc, self._scale = (
            shapes.pop("loc", np.float64(0)),
            shapes.pop("scale", np.float64(1)),
        )
        shortcut = _SHORTCUTS.get(name)
        fits = shortcut and set(shapes) == set(shortcut.shapes)
        usable = fits and all(v.ndim == 0 and 0 < v < np.inf for v in shapes.values())
        self._shortcut = shortcut if usable else None
        self._shapes = (
            [float(shapes[key]) for key in self._shortcut.shapes] if self._shortcut else []
        )
        lower, upper = self.covers()
        if not (np.isfinite(self._loc + self._scale) & (self._scale > 0) & (lower < upper)).all():
            raise InputError(
                f"{self.label} has invalid parameters: its scale must be positive, and its shapes "
                "in range."
            )
        self._shifted = self._loc.any()
        even = name in _SYMMETRIC and not self._shifted
        self.symmetric = bool(even or (name == "uniform" and (lower == -upper).all()))

    @cached_property
    def _scipy(self) -> Any:
        return self._frozen or _freeze(self.name, self._given)

    @cached_property
    def _covers(self) -> tuple[Floats, Floats]:
        if self._shortcut:
            ends = [self._loc + self._scale * end for end in self._shortcut.covers]
        else:
            ends = self._scipy.support()
        return np.full(self.dimension, ends[0]), np.full(self.dimension, ends[1])

    def covers(self) -> tuple[Floats, Floats]:
        return self._covers

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        size = (count, self.dimension)
        if not self._shortcut:
            return np.ascontiguousarray(self._scipy.rvs(size=size, random_state=rng), dtype=float)
        values: Floats = self._shortcut.draw(rng, size, *self._shapes)
        values *= self._scale
        if self._shifted:
            values += self._loc
        return values

    def logpdf_by_coordinate(self, values: Floats) -> Floats:
        if not self._shortcut:
            return np.asarray(self._scipy.logpdf(values))
        each: Floats = self._shortcut.logpdf((values - self._loc) / self._scale, *self._shapes)
        lower, upper = self._covers
        each[(values < lower) | (values > upper)] = -np.inf
        each -= np.log(self._scale)
        return each

    def cdf(self, values: Floats) -> Floats:
        return np.asarray(self._scipy.cdf(values))

    def sf(self, values: Floats) -> Floats:
        return np.asarray(self._scipy.sf(values))


class _RandomVariable(Separable):
    """SciPy's newer classes, such as `stats.Normal(mu=0, sigma=1)` and `stats.Mixture`."""

    def __init__(self, variable: Any, dimension: int) -> None:
        self._variable, self.dimension, self.label = variable, dimension, str(variable)
        self._batch = np.shape(variable.support()[0])
        if self._batch not in ((), (dimension,)) or not np.less(*self.covers()).all():
            raise InputError(f"{self.label} is invalid, or does not fit {dimension} parameters.")
        if hasattr(variable, "pmf") and np.any(variable.pmf(variable.median())):
            raise InputError(f"{self.label} is discrete. A proposal must be continuous.")

    def covers(self) -> tuple[Floats, Floats]:
        lower, upper = self._variable.support()
        return np.full(self.dimension, lower), np.full(self.dimension, upper)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        shape = (count,) if self._batch else (count, self.dimension)
        return np.ascontiguousarray(self._variable.sample(shape, rng=rng), dtype=float)

    def logpdf_by_coordinate(self, values: Floats) -> Floats:
        return np.asarray(self._variable.logpdf(values))

    def cdf(self, values: Floats) -> Floats:
        return np.asarray(self._variable.cdf(values))


class _Multivariate(Distribution):
    def __init__(self, name: str, frozen: Any, dimension: int) -> None:
        self._frozen, self.dimension, self.label = frozen, dimension, name
        if frozen.dim != dimension:
            raise InputError(
                f"{name} has {frozen.dim} dimensions, but there are {dimension} parameters."
            )
        normal = name == "multivariate_normal"
        self._centre, spread = (frozen.mean, frozen.cov) if normal else (frozen.loc, frozen.shape)
        self._df = np.inf if normal else frozen.df
        self.symmetric = not self._centre.any()
        try:
            self._factor = np.linalg.cholesky(spread).T
        except np.linalg.LinAlgError as error:
            raise InputError(f"{name} is singular, so it cannot reach every direction.") from error

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        values = standard_normals(rng, (count, self.dimension)) @ self._factor
        if self._df < np.inf:
            values /= np.sqrt(rng.chisquare(self._df, (count, 1)) / self._df)
        return np.asarray(values if self.symmetric else values + self._centre)

    def logpdf(self, values: Floats) -> Floats:
        return np.atleast_1d(self._frozen.logpdf(values))


def _freeze(name: str, parameters: Mapping[str, Any]) -> Any:
    from scipy import stats

    family = getattr(stats, name, None)
    if name in _MULTIVARIATE:
        allowed = ["mean", "cov"] if name == "multivariate_normal" else ["loc", "shape", "df"]
    elif isinstance(family, stats.rv_continuous):
        allowed = _parameter_names(family)
    else:
        known = [n for n, v in vars(stats).items() if isinstance(v, stats.rv_continuous)]
        raise InputError(
            f"{name!r} is not a continuous distribution.{suggestion(name, known)} Allowed: those "
            "of scipy.stats (norm, t, uniform, beta, lognorm, ...), multivariate_normal, "
            "multivariate_t, ball and sphere."
        )
    if unknown := [key for key in parameters if key not in allowed]:
        raise InputError(f"{name} has no parameter {unknown[0]!r}. Allowed: {', '.join(allowed)}.")
    try:
        return getattr(stats, name)(**parameters)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} takes {', '.join(allowed)}: {error}") from error


def _parameter_names(family: Any) -> list[str]:
    return [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]


@dataclass(frozen=True)
class Named(Recipe):
    """A SciPy distribution as a study file gives it: by name."""

    name: str
    parameters: Mapping[str, Any]

    def for_dimension(self, dimension: int) -> Distribution:
        if self.name in _MULTIVARIATE:
            return _Multivariate(self.name, _freeze(self.name, self.parameters), dimension)
        return _Family(self.name, self.parameters, dimension)


def from_scipy(given: Any, dimension: int) -> Distribution:
    from scipy import stats

    if isinstance(given, stats.rv_continuous) and not given.shapes:
        given = given()
    if isinstance(family := getattr(given, "dist", None), stats.rv_continuous):
        parameters = dict(zip(_parameter_names(family), given.args, strict=False)) | given.kwds
        # A user's own family may reuse a name, and must not be taken for SciPy's.
        genuine = type(family) is type(getattr(stats, family.name, None))
        name = family.name if genuine else f"custom {type(family).__name__}"
        return _Family(name, parameters, dimension, given)
    if (name := type(given).__name__.removesuffix("_frozen")) in _MULTIVARIATE:
        return _Multivariate(name, given, dimension)
    if not isinstance(given, type) and all(
        hasattr(given, m) for m in ("sample", "logpdf", "support")
    ):
        return _RandomVariable(given, dimension)
    what = f"the discrete {family.name}" if isinstance(family, stats.rv_discrete) else repr(given)
    raise InputError(
        "A proposal needs a continuous SciPy distribution with its parameters, such as "
        f"stats.norm(0, 1) or stats.multivariate_t(...), or a list of them; not {what}."
    )
