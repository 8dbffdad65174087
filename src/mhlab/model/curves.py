"""What `curves` returns at one draw."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats, as_floats
from mhlab.errors import InputError, located
from mhlab.model.over_draws import as_mapping

# The keys beside a curve's grid and values, and what each means.
_EXTRAS = {"observed": "observed", "data": "observed"}
_EXTRAS |= {"xlabel": "x", "x_label": "x", "ylabel": "y", "y_label": "y"}
_EXAMPLE = "{'survival': {'months': grid, 'surviving': values}}"


class Curve(NamedTuple):
    x: Floats
    y: Floats  # (unit, grid)
    axes: Sequence[str]  # The keys of x and y, which may be data columns.
    labels: Sequence[str]
    observed: Any = None


def read_curves(result: Any, may_share_a_grid: bool = True) -> dict[str, Curve]:
    """A dict of curves; or one curve alone; or a dict of a grid and then values along it."""
    given = _named(result)
    if may_share_a_grid and (grid := _shared_grid(given)) is not None:
        extras = {key: given[key] for key in given.keys() & _EXTRAS}
        names = [key for key in given if key != grid and key not in _EXTRAS]
        given = {name: {grid: given[grid], name: given[name], **extras} for name in names}
    curves = {}
    for name, curve in given.items():
        with located(f"curves: {name!r}"):
            curves[str(name)] = _curve(_parts(str(name), curve) or _counted(str(name), curve))
    return curves


def share_a_grid(one: Any, another: Any) -> bool:
    """From the results at two draws. A first array that differs is a curve of its own."""
    grid = _shared_grid(_named(one))
    return grid is not None and np.array_equal(_named(one)[grid], _named(another).get(grid, ()))


def _named(result: Any) -> Mapping[Any, Any]:
    given = None if getattr(result, "ndim", 0) == 1 else as_mapping(result)
    return {"curve": result} if given is None else given


def _shared_grid(given: Mapping[Any, Any]) -> Any:
    """The first key, if others follow and it holds a bare array."""
    keys = [key for key in given if key not in _EXTRAS]
    return keys[0] if len(keys) > 1 and not _parts("", given[keys[0]]) else None


def _parts(name: str, curve: Any) -> dict[Any, Any]:
    """Of a Series, a pair such as (grid, values), or a dict. Empty for bare values."""
    if hasattr(curve, "items") and getattr(curve, "ndim", 0) == 1:
        return {curve.index.name or "": curve.index, curve.name or name: curve}
    if type(curve) in (tuple, list) and len(curve) in (2, 3) and np.ndim(curve[0]):
        is_three_rows = len(curve) == 3 and isinstance(next(iter(curve[2])), Real)
        return {} if is_three_rows else dict(zip(("", name, "observed"), curve, strict=False))
    return dict(as_mapping(curve) or {})


def _counted(name: str, values: Any) -> dict[Any, Any]:
    """Bare values have the grid 0, 1, 2 and so on."""
    return {"": np.arange(np.shape(values)[-1]), name: values} if np.ndim(values) else {}


def _curve(parts: dict[Any, Any]) -> Curve:
    keys = [key for key in parts if key not in _EXTRAS]
    keys = ["x", "y"] if keys == ["y", "x"] else keys
    if len(keys) != 2:
        raise InputError(f"a grid and then its values make a curve, as in {_EXAMPLE}.")
    x, y = (as_floats(parts[key], "A curve") for key in keys)
    x = x.ravel() if x.size == max(x.shape, default=0) else x
    if y.ndim == 2 and y.shape[1] != x.size:
        y = y.T
    if x.ndim != 1 or y.ndim not in (1, 2) or y.shape[-1] != x.size or not x.size:
        raise InputError(
            f"a grid of shape {x.shape} does not go with values of shape {y.shape}. Give a value "
            f"for each point of the grid, or a row of them for each unit, as in {_EXAMPLE}."
        )
    axes = [str(key) for key in keys]
    extras = {_EXTRAS[key]: parts[key] for key in parts if key in _EXTRAS}
    labels = [str(extras.get("x", axes[0])), str(extras.get("y", axes[1]))]
    return Curve(x, np.atleast_2d(y), axes, labels, extras.get("observed"))
