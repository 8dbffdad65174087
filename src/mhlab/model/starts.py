"""Starts by name, and a random search for those that are left out."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.errors import InputError, suggestion
from mhlab.model.calls import Call
from mhlab.model.data import arrays_of
from mhlab.model.gaps import check_gaps
from mhlab.model.target import one_number
from mhlab.model.variables import Variable

_RADIUS = 2.0  # On the unconstrained scale, as in Stan.
_WIDER = (0.5, 2.0, 5.0, 10.0, 16.0)  # Natural logs of how far a search goes past zero density.
_BATCH = 16
_COMPARED = 4  # Taking the best of a few avoids absurd starts, and leaves them far apart.
_MILDEST_PENALTY = -100.0  # A flat density above this is taken to be meant.
_FAR_TOO_LOW = -1e9  # A log density. Nearer to -1e15, rounding hides which way is up.
_MOST_TRIES = 4_000
_MOST_CELLS = 2e8  # Of data, over all the tries: a few seconds' work.
# Where `odeint` fails it only warns, in these words, and returns whatever its memory held.
_ODEINT_FAILS = ".*Run with full_output"


def find_start(
    density: Call, variables: Sequence[Variable], given: Mapping[str, Any], rng: np.random.Generator
) -> Floats:
    fixed = _by_name(given, variables)
    if not np.isnan(fixed).any():
        check_start(density, fixed)
        return fixed
    cells = sum(column.size for column in arrays_of(density.data).values())
    tries = int(np.clip(_MOST_CELLS / (cells + 1), 4 * _BATCH, _MOST_TRIES))
    found: list[tuple[float, Floats]] = []
    errors: list[InputError] = []
    for tried, drawn in zip(range(tries), _candidates(density, variables, rng), strict=False):
        point = np.where(np.isnan(fixed), drawn, fixed)
        if not (objection := density.support.objection(point)):
            with warnings.catch_warnings():
                warnings.filterwarnings("error", _ODEINT_FAILS)
                value = _value(density, point, look_for_gaps=tried < _BATCH and not found)
            if isinstance(value, InputError):
                errors.append(value)
            elif math.isfinite(value) and not _is_penalty(value, point, found):
                found.append((value, point))
        if len(found) == _COMPARED or len(errors) == tried + 1 == 4 * _BATCH:
            break
    if found:
        parts = [list(variable.columns) for variable in variables]
        drawn_parts = [columns for columns in parts if np.isnan(fixed[columns]).any()]
        return _rescaled(density, drawn_parts, *max(found, key=lambda pair: pair[0]))
    if errors:
        raise errors[0]
    last = objection or f"has a log-density of {value}"
    raise InputError(
        f"None of {tries:,} random starts has any density. The last, "
        f"{density.support.describe(point)}, {last}. Declare bounds, or give a start."
    )


def _rescaled(density: Call, parts: list[list[int]], value: float, point: Floats) -> Floats:
    """For a flux of 1e-17 or a mass of 1e30: each part tenfold, while that gains 1% or more."""
    before = -math.inf
    while before < value < _FAR_TOO_LOW:
        before = value
        for columns, factor in product(parts, (0.1, 10.0)):
            trial = point.copy()
            trial[columns] *= factor
            if not density.support.objection(trial):
                found = _value(density, trial, look_for_gaps=False)
                if isinstance(found, float) and 0.99 * value < found < math.inf:
                    value, point = found, trial
    return point


def _is_penalty(value: float, point: Floats, found: list[tuple[float, Floats]]) -> bool:
    """A low value that comes at two points, such as -1e100, stands in for zero density."""
    repeated = any(value == other and (point != there).any() for other, there in found)
    return repeated and value < _MILDEST_PENALTY


def check_start(density: Call, point: Floats) -> None:
    """Explains a fault in the user's function, or a gap in the data."""
    if not density.support.objection(point):
        value = _value(density, point, look_for_gaps=True)
        if isinstance(value, InputError):
            raise value


def _value(density: Call, point: Floats, look_for_gaps: bool) -> float | InputError:
    """An error that another point may escape is returned. Any other is raised."""
    try:
        value = density(point)
    except InputError as error:
        if look_for_gaps:
            check_gaps(density, point, is_finite=False)
        return error
    number = one_number(value)
    if look_for_gaps:
        check_gaps(density, point, math.isfinite(number))
    return number


def _by_name(given: Mapping[str, Any], variables: Sequence[Variable]) -> Floats:
    """NaN where no value is given."""
    named = {variable.name: variable for variable in variables}
    point = np.full(sum(len(variable.columns) for variable in variables), np.nan)
    for name, value in given.items():
        if name not in named:
            raise InputError(
                f"The start has the unknown parameter {name!r}.{suggestion(str(name), named)} "
                f"Allowed: {', '.join(named)}."
            )
        variable = named[name]
        if variable.columns:  # A fixed value needs no start.
            point[list(variable.columns)] = variable.read(value, f"The start of {name}")
    return point


def _candidates(
    density: Call, variables: Sequence[Variable], rng: np.random.Generator
) -> Iterator[Floats]:
    support = density.support.on_scale(unconstrained=True)
    shape = (_BATCH, support.free_dimension)
    yield from support.to_points(rng.uniform(-_RADIUS, _RADIUS, shape))

    # Past zero density, a vector's entries move together: apart, one of them is always outside.
    owner = np.empty(support.dimension, dtype=int)
    for i, variable in enumerate(variables):
        owner[list(variable.columns)] = i
    owner = owner[support.has_coordinate]
    while True:
        size = (_BATCH, len(variables))
        centres = (rng.choice(_WIDER, size) * rng.uniform(-1, 1, size))[:, owner]
        states = centres + rng.choice([0.01, 0.1, 1.0], (_BATCH, 1)) * rng.uniform(-1, 1, shape)
        yield from support.to_points(np.where(support.logarithmic, states, np.sinh(states)))
