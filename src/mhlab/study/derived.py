"""A model file's derived quantities: functions of each draw."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mhlab.arrays import Floats, read_only
from mhlab.errors import InputError
from mhlab.model.row_function import RowFunction
from mhlab.model.target import Target
from mhlab.study.user_code import blaming, load_module


def _call(function: Any, data: Any, x: Any) -> Any:
    return function(x) if data is None else function(x, data)


def _as_vector(
    function: Any, data: Any, keys: tuple[Any, ...], x: Any, _noise: Any
) -> tuple[Any, Any]:
    values = _call(function, data, x)
    return 0.0, np.hstack([np.ravel(values[key]) for key in keys]) * 1.0


class Derived:
    def __init__(self, model: Path, target: Target) -> None:
        self._model, self._target = model, target
        self._function = getattr(load_module(model), "derived", None)
        values = self._at(target.check_points[0]) if self._function else {}
        self._keys = tuple(values)
        self.names = tuple(
            f"{key}[{i}]" if np.ndim(value) else str(key)
            for key, value in values.items()
            for i in range(np.size(value))
        )
        for name in set(self.names) & set(target.support.names):
            raise InputError(f"{model}: the derived quantity {name!r} has the name of a parameter.")

    def _at(self, point: Floats) -> Mapping[Any, Any]:
        with blaming(self._model), np.errstate(all="ignore"):
            values = _call(self._function, self._target.data, read_only(point))
        if not isinstance(values, Mapping) or any(
            np.asarray(v).dtype.kind not in "biuf" for v in values.values()
        ):
            raise InputError(
                f"{self._model}: derived must return a dict of numbers or arrays of them."
            )
        return values

    @cached_property
    def compiled(self) -> RowFunction:
        parts = (self._function, self._target.data, self._keys)
        return RowFunction(_as_vector, parts, self._target.check_points, len(self.names))

    def append_to(self, draws: Floats) -> Floats:
        """(chain, step, parameter), with a further column for each derived quantity."""
        if not self.names:
            return draws
        rows = draws.reshape(-1, draws.shape[2])
        moved = np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
        values = self.compiled(rows[moved])
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            self._at(point := rows[moved][row])
            raise InputError(
                f"{self._model}: the derived quantity {self.names[column]!r} is "
                f"{values[row, column]} at {self._target.support.describe(point)}."
            )
        return np.dstack([draws, values[np.cumsum(moved) - 1].reshape(*draws.shape[:2], -1)])
