"""SciPy's continuous distributions as increments and candidates.

The commonest families are drawn straight from NumPy's generator. That is several times faster
than SciPy's `rvs` and `logpdf`, and spares a pipeline job the second that importing SciPy takes.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mhlab.arrays import Floats, as_floats
from mhlab.compiler.lowering import compile_traced
from mhlab.compiler.routine import Routine, Sizes
from mhlab.compiler.rules.scipy.insides import has_hook
from mhlab.compiler.rules.stats.families import COMMON_FAMILIES, FAMILIES, is_scipys_own
from mhlab.compiler.rules.stats.univariate import Univariate
from mhlab.errors import InputError, suggestion
from mhlab.proposals.distributions.base import Distribution, Product, Recipe
from mhlab.proposals.distributions.checks import Trial
from mhlab.proposals.distributions.normals import fill_with_normals, standard_normals

_SYMMETRIC = "cauchy dgamma dweibull gennorm hypsecant laplace logistic norm t".split()
# The first shows a density that is off by a quarter. The second is for a distribution that SciPy
# draws from by solving for each value, at milliseconds apiece.
_TRIAL_DRAWS, _SLOW_TRIAL_DRAWS = 8_000, 400
_MULTIVARIATE = ("multivariate_normal", "multivariate_t")


def _fill_with_betas(
    rngs: Sequence[np.random.Generator], out: Floats, a: float = 1, b: float = 1
) -> None:
    for rng, own in zip(rngs, out, strict=True):
        own[:] = rng.random(own.shape) if a == b == 1 else rng.beta(a, b, own.shape)


# At loc 0 and scale 1.
_OWN_DRAWS: dict[str, Callable[..., None]] = {
    "norm": fill_with_normals,
    "uniform": _fill_with_betas,
    "beta": _fill_with_betas,
}


class _Foreign(Distribution):
    """SciPy draws, and SciPy gives the density. Nothing but a trial says that the two agree.

    `variable` is frozen, as `stats.t(3)` is, or of SciPy's newer classes, as `stats.Mixture` is.
    """

    separable = True

    def __init__(self, variable: Any, label: str, dimension: int, ends: Any, trials: int) -> None:
        self._variable, self.label, self.dimension = variable, label, dimension
        self._batch = np.broadcast_shapes(*map(np.shape, ends))
        if self._batch not in ((), (1,), (dimension,)):
            raise InputError(f"{label} does not fit {dimension} parameters.")
        if not np.less(*ends).all():
            raise _invalid(label)
        self._ends = tuple(np.broadcast_to(end, self._batch or 1) for end in ends)
        if trials:
            with np.errstate(all="ignore"):
                draws = self._sample(np.random.default_rng(0), (trials, len(self._ends[0])))
                trial = Trial(np.sort(draws, axis=0), self.log_terms)
                if objection := trial.objection():
                    raise InputError(f"{label} cannot serve as a proposal: {objection}.")
                self._ends, self.gaps = trial.reach(*self._ends), trial.gaps(dimension)

    def _sample(self, rng: np.random.Generator, size: tuple[int, int]) -> Any:
        if hasattr(self._variable, "rvs"):
            return self._variable.rvs(size=size, random_state=rng)
        shape = size[:1] if self._batch == size[1:] else size
        return self._variable.sample(shape, rng=rng).reshape(size)

    def covers(self) -> tuple[Floats, Floats]:
        return np.full(self.dimension, self._ends[0]), np.full(self.dimension, self._ends[1])

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return np.ascontiguousarray(self._sample(rng, (count, self.dimension)), dtype=float)

    def log_terms(self, values: Floats) -> Floats:
        outside = (values < self._ends[0]) | (values > self._ends[1])
        return np.where(outside, -np.inf, self._variable.logpdf(values))

    def tails(self, values: Floats) -> tuple[Floats, Floats]:
        """Counted from its ends, since SciPy's von Mises distribution goes on beyond them."""
        variable, (lower, upper) = self._variable, self._ends
        below, above = variable.cdf, getattr(variable, "sf", None) or variable.ccdf
        # A walk's increments recur all over an even grid, and SciPy may integrate anew for each.
        inside, places = np.unique(np.clip(values, lower, upper), return_inverse=True)
        places = places.reshape(values.shape)
        return (below(inside) - below(lower))[places], (above(inside) - above(upper))[places]


class _Own(Distribution):
    """A family that is drawn here, with its density from the table that models use."""

    separable = True

    def __init__(self, name: str, given: Mapping[str, Any], label: str, dimension: int) -> None:
        self._name, self._given, self.label, self.dimension = name, given, label, dimension
        shapes = tuple(float(given[shape]) for shape in FAMILIES[name].shapes.split())
        self._law = Univariate(
            FAMILIES[name], shapes, given.get("loc", 0.0), given.get("scale", 1.0)
        )
        self._shifted = np.any(self._law.loc)
        if not np.isfinite(self._law.nan_unless(self._law.scale > 0) + sum(shapes)).all():
            raise _invalid(label)

    def covers(self) -> tuple[Floats, Floats]:
        law = self._law
        lower, upper = (law.loc + law.scale * end for end in law.family.support(*law.shapes))
        return np.full(self.dimension, lower, float), np.full(self.dimension, upper, float)

    def fill(self, rngs: Sequence[np.random.Generator], out: Floats) -> None:
        _OWN_DRAWS[self._name](rngs, out, *self._law.shapes)
        out *= self._law.scale
        if self._shifted:
            out += self._law.loc

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        self.fill([rng], values := np.empty((1, count, self.dimension)))
        return values[0]

    @cached_property
    def _log_density(self) -> Routine:
        sizes = Sizes(self.dimension, 0, self.dimension)
        return compile_traced(lambda law, x, _: (0.0, law.log_density(x)), (self._law,), sizes)

    def log_terms(self, values: Floats) -> Floats:
        return self._log_density(values, vector_size=self.dimension)[:, :-1]

    def tails(self, values: Floats) -> tuple[Floats, Floats]:
        frozen = _freeze(self._name, self._given)
        return frozen.cdf(values), frozen.sf(values)


def _invalid(label: str) -> InputError:
    return InputError(
        f"{label} has invalid parameters: its scale must be positive, and its shapes in range."
    )


def _family(name: str, parameters: Mapping[str, Any], dimension: int, frozen: Any = None) -> Any:
    """A named univariate family on each coordinate. Parameters may be vectors."""
    given = {key: as_floats(value, f"{name}'s {key}") for key, value in parameters.items()}
    label = f"{name}({', '.join(f'{k}={v.tolist()}' for k, v in given.items())})"
    if any(value.shape not in ((), (1,), (dimension,)) for value in given.values()):
        raise InputError(f"{label} does not fit {dimension} parameters.")
    loc, scale = given.get("loc", 0.0), given.get("scale", 1.0)
    if not np.isfinite(loc + scale).all():
        raise _invalid(label)
    scalar_shapes = {key: v.ndim == 0 for key, v in given.items() if key not in ("loc", "scale")}
    made: Distribution
    if name in _OWN_DRAWS and scalar_shapes == dict.fromkeys(FAMILIES[name].shapes.split(), True):
        made = _Own(name, given, label, dimension)
    else:
        frozen = frozen or _freeze(name, given)
        ends: Any = np.broadcast_arrays(*frozen.support(), *given.values())[:2]
        is_quick = has_hook(frozen.dist, "rvs") or has_hook(frozen.dist, "ppf")
        trials = _TRIAL_DRAWS if is_quick else _SLOW_TRIAL_DRAWS
        if name == "vonmises":  # Its density repeats for ever, but its draws lie within one turn.
            centre = np.where(scale == 1, 0.0, loc)
            ends = np.clip(ends, centre - np.pi * scale, centre + np.pi * scale)
        elif name in COMMON_FAMILIES:  # These are known to pass.
            trials = 0
        made = _Foreign(frozen, label, dimension, ends, trials)
    lower, upper = made.covers()
    even = name in _SYMMETRIC and not np.any(loc)
    made.symmetric = bool(even or (name == "uniform" and (lower == -upper).all()))
    return made


class _Multivariate(Distribution):
    def __init__(self, name: str, frozen: Any, dimension: int) -> None:
        self.dimension, self.label = dimension, name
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

    def log_terms(self, values: Floats) -> Floats:
        """From the factor that draws. SciPy's density leaves out axes that are relatively short."""
        from scipy.linalg import solve_triangular

        df, half = self._df, self.dimension / 2
        offsets = (values - self._centre).T
        standard = solve_triangular(self._factor, offsets, trans="T", check_finite=False)
        squares = np.square(standard).sum(axis=0)[:, None]
        log_volume = np.log(np.diag(self._factor)).sum() + half * math.log(2 * math.pi)
        if df == np.inf:
            return np.asarray(-squares / 2 - log_volume)
        log_peak = math.lgamma(df / 2 + half) - math.lgamma(df / 2) - half * math.log(df / 2)
        return np.asarray(log_peak - (df / 2 + half) * np.log1p(squares / df) - log_volume)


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
        return _family(self.name, self.parameters, dimension)


def as_distribution(given: Any, dimension: int) -> Distribution:
    """A one-dimensional distribution applies to each coordinate, a multivariate one to all."""
    if isinstance(given, list | tuple):
        if len(given) != dimension:
            raise InputError(f"There are {len(given)} distributions for {dimension} parameters.")
        parts = [as_distribution(part, 1) for part in given]
        return parts[0] if dimension == 1 else Product(parts)
    if isinstance(given, Recipe):
        return given.for_dimension(dimension)
    return _from_scipy(given, dimension)


def _from_scipy(given: Any, dimension: int) -> Distribution:
    from scipy import stats

    if isinstance(given, stats.rv_continuous) and not given.shapes:
        given = given()
    if isinstance(family := getattr(given, "dist", None), stats.rv_continuous):
        parameters = dict(zip(_parameter_names(family), given.args, strict=False)) | given.kwds
        # A user's own family may reuse a name, and must not be taken for SciPy's.
        name = family.name if is_scipys_own(family) else f"custom {type(family).__name__}"
        return _family(name, parameters, dimension, given)
    if (name := type(given).__name__.removesuffix("_frozen")) in _MULTIVARIATE:
        return _Multivariate(name, given, dimension)
    if not isinstance(given, type) and all(
        hasattr(given, m) for m in ("sample", "logpdf", "support")
    ):
        return _Foreign(given, str(given), dimension, given.support(), _TRIAL_DRAWS)
    what = f"the discrete {family.name}" if isinstance(family, stats.rv_discrete) else repr(given)
    raise InputError(
        "A proposal needs a continuous SciPy distribution with its parameters, such as "
        f"stats.norm(0, 1) or stats.multivariate_t(...), or a list of them; not {what}."
    )
