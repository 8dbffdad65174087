"""What `curves` returns at one draw."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats, as_floats
from mhlab.errors import InputError, located
from mhlab.model.over_draws import as_mapping

_EXTRAS = ("observed", "xlabel", "ylabel")
_EXAMPLE = "{'survival': {'months': grid, 'surviving': values}}"


class Curve(NamedTuple):
    x: Floats
    y: Floats  # (unit, grid)
    axes: Sequence[str]  # The keys of x and y, which may be data columns.
    labels: Sequence[str]
    observed: Any = None


def read_curves(result: Any) -> dict[str, Curve]:
    """A dict of curves; or one curve alone; or a dict of a grid and then values along it."""
    given = None if getattr(result, "ndim", 0) == 1 else as_mapping(result)
    if given is None:
        given = {"curve": result}
    elif len(given) > 1 and not any(_parts("", given[key]) for key in given.keys() - _EXTRAS):
        grid, *names = (key for key in given if key not in _EXTRAS)
        extras = {key: given[key] for key in given.keys() & _EXTRAS}
        given = {name: {grid: given[grid], name: given[name], **extras} for name in names}
    curves = {}
    for name, curve in given.items():
        with located(f"curves: {name!r}"):
            curves[str(name)] = _curve(_parts(str(name), curve))
    return curves


def _parts(name: str, curve: Any) -> dict[Any, Any]:
    """Of a Series, a pair such as (grid, values), or a dict. Empty for anything else."""
    if hasattr(curve, "items") and getattr(curve, "ndim", 0) == 1:
        return {curve.index.name or "": curve.index, curve.name or name: curve}
    if type(curve) in (tuple, list) and len(curve) in (2, 3) and np.ndim(curve[0]):
        return dict(zip(("", name, "observed"), curve, strict=False))
    return dict(as_mapping(curve) or {})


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
    labels = [str(parts.get("xlabel", axes[0])), str(parts.get("ylabel", axes[1]))]
    return Curve(x, np.atleast_2d(y), axes, labels, parts.get("observed"))
