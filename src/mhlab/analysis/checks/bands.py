"""Credible bands of a model's curves, and the data to draw under them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from mhlab.arrays import Floats, as_floats
from mhlab.errors import InputError, located
from mhlab.model.binding import BoundModel
from mhlab.model.curves import Curve, read_curves, share_a_grid
from mhlab.model.data import arrays_of
from mhlab.model.labelling import labelled
from mhlab.model.over_draws import as_mapping
from mhlab.model.variables import Axis, Variable, counted

LEVELS = {"q2.5": 0.025, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q97.5": 0.975}
_HELD_VALUES = 2**24  # 128 MB of curves at once.
_FEWEST_DRAWS = 100
_MOST_POINTS = 5_000  # Of data under one curve. More would hide it.

_Reader = Callable[[Floats, np.random.Generator], dict[str, Curve]]


def band(values: Floats) -> dict[str, Any]:
    """Over the first axis. Each is one of the values, so that an infinite one does no harm."""
    quantiles = np.quantile(values, list(LEVELS.values()), axis=0, method="inverted_cdf")
    return dict(zip(LEVELS, quantiles, strict=True))


def curve_bands(model: BoundModel, rows: Floats, rng: np.random.Generator) -> dict[str, Any]:
    """The tables `curves` and `curve_data` of an Assessment."""
    if (call := model.call("curves")) is None:
        return {}
    is_shared = share_a_grid(*(call(rows[i], np.random.default_rng(0)) for i in (0, -1)))

    def read(point: Floats, rng: np.random.Generator) -> dict[str, Curve]:
        return read_curves(call(point, rng), is_shared)

    first = read(rows[0], rng)
    size = sum(curve.y.size for curve in first.values())
    if size * _FEWEST_DRAWS > _HELD_VALUES:
        raise InputError(
            f"curves returns {size:,} values, past the limit of {_HELD_VALUES // _FEWEST_DRAWS:,}. "
            "Use a coarser grid, or fewer units."
        )
    rows = rows[:: -(-len(rows) * size // _HELD_VALUES) or 1]
    values = {name: np.empty((len(rows), curve.y.size)) for name, curve in first.items()}
    for i, row in enumerate(rows):
        found = read(row, rng)
        for name, curve in first.items():
            if name not in found or not _same_grid(curve, found[name]):
                raise InputError(
                    f"curves: {name!r} must have the same grid at every draw. Make the grid from "
                    "the data or from fixed numbers, and give it before the values."
                )
            values[name][i] = found[name].y.ravel()
    bands, points = [pd.DataFrame()], [_no_points()]
    for name, curve in first.items():
        units = _units(model, read, name, curve, rows[0])
        groups = np.array(units.labels if len(curve.y) > 1 else [""]).astype(str)
        labels = dict(zip(("x_label", "y_label"), curve.labels, strict=True))
        grid = {"curve": name, "group": np.repeat(groups, curve.x.size), **labels}
        bands.append(pd.DataFrame(grid | {"x": np.tile(curve.x, len(groups))} | band(values[name])))
        with located(f"curves: {name!r}"):
            points.append(_points(model, name, curve, groups, units))
    parts = {"curves": bands, "curve_data": points}
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}


def _same_grid(one: Curve, other: Curve) -> bool:
    return one.y.shape == other.y.shape and np.array_equal(one.x, other.x)


def _units(model: BoundModel, read: _Reader, name: str, curve: Curve, point: Floats) -> Axis:
    """The axis of a curve's rows."""
    whole = Variable(name, range(curve.y.size), counted(curve.y.shape))

    def values(x: Floats, rng: np.random.Generator) -> Floats:
        return read(x, rng)[name].y.ravel()

    (found,) = labelled([whole], values, model.variables, point, model.support, model.data)
    return found.axes[0]


def _no_points() -> pd.DataFrame:
    kinds = {"curve": str, "group": str, "x": float, "y": float}
    return pd.DataFrame(columns=list(kinds)).astype(kinds)


def _points(model: BoundModel, name: str, curve: Curve, groups: Any, units: Axis) -> pd.DataFrame:
    data, given = model.data, curve.observed
    if given is None:
        columns = {key.casefold(): column for key, column in arrays_of(data).items()}
        given = [columns.get(axis.casefold()) for axis in curve.axes]
        if any(column is None for column in given) or given[0].shape[-1:] != given[1].shape[-1:]:
            return _no_points()
    parts = list((as_mapping(given) or dict(enumerate(given))).values())
    arrays = [data[part] if data and isinstance(part, str) else part for part in parts]
    try:
        x, y = np.broadcast_arrays(*(as_floats(array, "observed") for array in arrays))
    except ValueError as error:
        raise InputError("observed must be a pair (xs, ys) of one length.") from error
    if len(groups) == 1:
        group = np.full(y.size, groups[0])
    elif y.ndim == 2 and len(y) == len(groups):
        group = np.repeat(groups, y.shape[1])
    elif data and units.column and np.shape(data[units.column]) == y.shape:
        group = groups[data[f"{units.column}_index"]]
    elif curve.observed is None:
        return _no_points()
    else:
        raise InputError("observed needs a row per unit, or units labelled by a data column.")
    table = pd.DataFrame({"curve": name, "group": group, "x": x.ravel(), "y": y.ravel()}).dropna()
    return table.sample(min(len(table), _MOST_POINTS), random_state=0).sort_index()
