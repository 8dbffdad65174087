"""What `curves` returns at one draw, in each of the forms that it may take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mhlab.arrays import Floats, as_floats
from mhlab.errors import InputError, located
from mhlab.model.calls import Call
from mhlab.model.over_draws import as_mapping

_OBSERVED = ("observed", "data")
_LABELS = {"x_label": 0, "xlabel": 0, "y_label": 1, "ylabel": 1}
_EXAMPLE = "{'survival': {'months': grid, 'surviving': values}}"


@dataclass(frozen=True)
class Curve:
    x: Floats
    y: Floats  # (unit, grid)
    axes: Sequence[str]  # The keys of x and y, which may be data columns.
    labels: Sequence[str]
    observed: Any = None


class Curves:
    def __init__(self, call: Call, one: Floats, another: Floats) -> None:
        """The two points tell a grid, which is the same at both, from a curve."""
        self._call, self._grid = call, None
        first, second = (as_mapping(call(x, np.random.default_rng(0))) for x in (one, another))
        if first and second and len(arrays := _arrays(first)) > 1:
            key = next(iter(arrays))
            if not _is_whole_curve(first[key]) and np.array_equal(first[key], second.get(key, ())):
                self._grid = key

    def __call__(self, point: Floats, rng: np.random.Generator) -> dict[str, Curve]:
        result = self._call(point, rng)
        given = None if getattr(result, "ndim", 0) == 1 else as_mapping(result)
        if given is None:
            given = {"curve": result}
        elif self._grid is not None:  # One grid, and a curve for each further key.
            extras = {key: given[key] for key in given.keys() - _arrays(given).keys()}
            given = {
                key: {self._grid: given[self._grid], key: values, **extras}
                for key, values in _arrays(given).items()
                if key != self._grid
            }
        curves = {}
        for name, curve in given.items():
            with located(f"curves: {name!r}"):
                curves[str(name)] = _curve(str(name), curve)
        return curves


def _arrays(parts: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: v for key, v in parts.items() if key not in _OBSERVED and key not in _LABELS}


def _is_whole_curve(value: Any) -> bool:
    is_pair = isinstance(value, tuple | list) and len(value) in (2, 3) and np.ndim(value[0]) == 1
    return is_pair or hasattr(value, "items")


def _curve(name: str, given: Any) -> Curve:
    parts: Mapping[Any, Any]
    if hasattr(given, "items") and getattr(given, "ndim", 0) == 1:  # A Series, along its index.
        parts = {given.index.name or "": given.index, given.name or name: given}
    elif (named := as_mapping(given)) is not None:
        parts = named
    elif _is_whole_curve(given) and not (len(given) == 3 and np.isscalar(given[2][0])):
        parts = dict(zip(("", name, "observed"), given, strict=False))
    else:
        parts = {"": np.arange(np.shape(given)[-1]) if np.ndim(given) else None, name: given}
    arrays = _arrays(parts)
    if arrays.keys() == {"x", "y"}:
        arrays = {"x": arrays["x"], "y": arrays["y"]}
    if len(arrays) != 2:
        raise InputError(f"give a grid and then its values, as in {_EXAMPLE}; not {list(arrays)}.")
    x, y = (as_floats(array, "A curve") for array in arrays.values())
    x = x.ravel() if x.size == max(x.shape, default=0) else x
    if y.ndim == 2 and y.shape[1] != x.size:
        y = y.T
    if x.ndim != 1 or y.ndim not in (1, 2) or y.shape[-1] != x.size or not x.size:
        raise InputError(
            f"a grid of shape {x.shape} does not go with values of shape {y.shape}. Give a value "
            f"for each point of the grid, or a row of them for each unit, as in {_EXAMPLE}."
        )
    axes = [str(key) for key in arrays]
    labels = axes.copy()
    for key in _LABELS.keys() & parts.keys():
        labels[_LABELS[key]] = str(parts[key])
    observed = next((parts[key] for key in _OBSERVED if key in parts), None)
    return Curve(x, np.atleast_2d(y), axes, labels, observed)
