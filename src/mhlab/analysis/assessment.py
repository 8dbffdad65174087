"""Is the model any good? Everything that is learnt from one posterior's draws."""

import hashlib
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mhlab.analysis.bands import curve_bands
from mhlab.arrays import Floats
from mhlab.errors import SlowModelWarning
from mhlab.model.binding import BoundModel
from mhlab.model.data import arrays_of
from mhlab.model.over_draws import OverDraws

PARTS = ("loo", "sensitivity", "predictive", "curves")
# How many draws each part uses: the most, or fewer on large data, down to the fewest.
_LOO_DRAWS, _REPLICATES, _CURVE_DRAWS = (400, 4_000), (100, 500), 1_000
# From 4,000 draws a Pareto k of 0.6 often reads above 0.7. On small data, more cost little.
_SMALL_LOO_DRAWS, _SMALL_LOO_VALUES = 40_000, 2_000_000
_VALUES_PER_DRAW = 100_000  # Of data. Past this, fewer draws keep the time the same.


@dataclass(frozen=True, eq=False)
class Assessment:
    """A table is empty where the model lacks the function for it."""

    pointwise: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Per observation: elpd, p_loo, pareto_k, unreliable."""
    observations: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Per data column that the likelihood reads: column, digest, simulated."""
    sensitivity: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Per quantity: parameter, prior, likelihood, leans_on_prior, diagnosis."""
    checks: pd.DataFrame = field(default_factory=pd.DataFrame)
    """outcome, statistic, observed, the replicates' quantiles, p, fits."""
    predictive: pd.DataFrame = field(default_factory=pd.DataFrame)
    """outcome, value, and the share at or below it: observed, and the replicates' quantiles."""
    curves: pd.DataFrame = field(default_factory=pd.DataFrame)
    """curve, group, x_label, y_label, x, and quantiles."""
    curve_data: pd.DataFrame = field(default_factory=pd.DataFrame)
    """curve, group, x, y."""


def assess(
    model: BoundModel, draws: Floats, seed: int, parts: Collection[str] = PARTS
) -> Assessment:
    """`draws` is (chain, draw, quantity): the parameters, and then any derived quantities."""
    with warnings.catch_warnings(action="ignore", category=SlowModelWarning):  # Said when sampling.
        return Assessment(**_tables(model, draws, seed, parts))


def _tables(model: BoundModel, draws: Floats, seed: int, parts: Collection[str]) -> dict[str, Any]:
    size, tables = model.support.dimension, {}
    point = np.array(draws[0, 0, :size])
    likelihood, replicates = model.term("log_likelihood", point), model.replicates(point)
    checks_rng, curves_rng = np.random.default_rng(seed).spawn(2)
    # The imports are late, because arviz-stats takes a second that many models have no use for.
    if likelihood and {"loo", "sensitivity"} & set(parts):
        from mhlab.analysis.loo import leave_one_out
        from mhlab.analysis.sensitivity import sensitivity

        rows = spread(draws, _count(likelihood.width, *_LOO_DRAWS))
        points = np.ascontiguousarray(rows[:, :size])
        if "loo" in parts and likelihood.width > 1:
            more = min(_SMALL_LOO_VALUES // likelihood.width, _SMALL_LOO_DRAWS)
            if more > len(points) and likelihood.compile(points).code.compiled:
                tables["pointwise"] = leave_one_out(likelihood, spread(draws[..., :size], more))
            else:
                tables["pointwise"] = leave_one_out(likelihood, points)
            outcomes = replicates.observed if replicates else ()
            tables["observations"] = _observations(likelihood, point, outcomes)
        if "sensitivity" in parts and (prior := model.term("log_prior", point)):
            names = (*model.names, *(model.derived(point).names if rows.shape[1] > size else ()))
            totals = prior.totals(points), likelihood.totals(points)
            tables["sensitivity"] = sensitivity(rows, names, *totals)
    if replicates and "predictive" in parts:
        from mhlab.analysis.predictive import check

        count = _count(sum(column.size for column in replicates.observed.values()), *_REPLICATES)
        rows = spread(draws[..., :size], count)
        found = check(replicates, likelihood, rows, checks_rng)
        tables["checks"], tables["predictive"] = found
    if "curves" in parts:
        rows = spread(draws[..., :size], _CURVE_DRAWS)
        tables["curves"], tables["curve_data"] = curve_bands(model, rows, curves_rng)
    return tables


def spread(draws: Floats, count: int) -> Floats:
    """At most so many rows, evenly spaced along all the chains."""
    total = draws.shape[0] * draws.shape[1]
    places = np.linspace(0, total - 1, min(count, total)).round().astype(int)
    return np.asarray(draws[np.divmod(places, draws.shape[1])])


def _count(values: int, fewest: int, most: int) -> int:
    return int(np.clip(most * _VALUES_PER_DRAW // values, fewest, most))


def _observations(likelihood: OverDraws, point: Floats, outcomes: Collection[str]) -> pd.DataFrame:
    arrays = arrays_of(likelihood.call.data)
    names = [n for n in likelihood.call.columns_read(point) if n in arrays]
    return pd.DataFrame(
        {"column": name, "digest": _digest(arrays[name]), "simulated": name in outcomes}
        for name in names
    )


def _digest(column: Any) -> str:
    values = column.astype(np.float64 if column.dtype.kind in "biuf" else str)
    return hashlib.sha256(values.tobytes()).hexdigest()[:16]
