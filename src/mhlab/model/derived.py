"""Derived quantities: functions of each draw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.model.calls import Call
from mhlab.model.over_draws import OverDraws, Path, as_mapping, path_to
from mhlab.model.parameters import Variable, as_labels, names_of


class Derived:
    def __init__(self, call: Call | None, parameters: Sequence[Variable], point: Floats) -> None:
        self._parameters, self._point = parameters, point
        self._paths: tuple[Path, ...] = ()
        self.is_random = call is not None and call.is_random
        self.variables: tuple[Variable, ...] = ()
        if call is not None:
            result = call(point, np.random.default_rng(0))
            if (values := as_mapping(result)) is None:
                self._add("derived", result, ())
            for key, value in (values or {}).items():
                self._add(str(key), value, path_to(result, key))
            self.function = OverDraws(call, len(names_of(self.variables)), self._paths)
            self.variables = tuple(map(self._labelled, self.variables))
        self.names = names_of(self.variables)

    def _add(self, name: str, value: Any, path: Path) -> None:
        entries = as_mapping(value)
        try:
            array = np.asarray(value if entries is None else list(entries.values()))
        except ValueError:
            array = np.asarray(None)
        if array.dtype.kind not in "biuf" or not array.size or (entries and array.ndim > 1):
            raise InputError(
                "derived must return a dict of numbers or arrays of them, such as "
                f"{{'ratio': a / b}}; but {name!r} is {value!r}."
            )
        earlier = (*self._parameters, *self.variables)
        if any(name in (variable.name, *variable.names) for variable in earlier):
            raise InputError(f"the derived quantity {name!r} has the name of a parameter.")
        first = sum(len(variable.columns) for variable in earlier)
        labels = as_labels(entries) if entries else None
        self.variables += (Variable(name, range(first, first + array.size), array.shape, labels),)
        self._paths += tuple(path + path_to(value, key) for key in entries or ()) or (path,)

    def _labelled(self, quantity: Variable) -> Variable:
        places = np.array(quantity.columns) - len(self._point)
        for parameter in self._parameters:
            alike = parameter.labels and parameter.shape == quantity.shape and not quantity.labels
            if alike and self._follows(places, parameter):
                return replace(quantity, labels=parameter.labels, axis=parameter.axis)
        return quantity

    def _follows(self, places: Any, parameter: Variable) -> bool:
        """Whether its last entry answers most to the parameter's. Equal lengths may be chance."""
        entry, moved = parameter.columns[-1], self._point.copy()
        before = self.function.plain(moved, np.random.default_rng(0))[places]
        moved[entry] += 1e-3 * (abs(moved[entry]) or 1.0)
        try:
            after = self.function.plain(moved, np.random.default_rng(0))[places]
        except InputError:
            return False
        if not np.isfinite(before[-1]) or (before % 1 == 0)[-1]:
            return True  # A yes or no, a count or a clipped value shows no small change.
        with np.errstate(all="ignore"):
            return bool(0 < abs(after - before)[-1] >= np.nanmax(abs(after - before)))

    def audit(self, rows: Floats) -> bool:
        """Compiles the function if need be. If it is wrong at these points, it must be run anew."""
        return self.is_random or not self.names or self.function.audit(rows)

    def append_to(self, draws: Floats, rngs: Sequence[np.random.Generator] = ()) -> Floats:
        """(chain, draw, parameter), with a further column for each derived quantity.

        If the function takes `rng`, each chain's draws use that chain's generator, in order.
        """
        if not self.names:
            return draws
        rows = draws.reshape(-1, draws.shape[2])
        if self.is_random:
            chains = zip(draws, rngs, strict=True)
            values = np.array([self.function.plain(x, rng) for chain, rng in chains for x in chain])
        else:
            moved = np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
            values = self.function(rows[moved])[np.cumsum(moved) - 1]
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise InputError(
                f"the derived quantity {self.names[column]!r} is {values[row, column]} at "
                f"{self.function.call.support.describe(rows[row])}."
            )
        return np.dstack([draws, values.reshape(*draws.shape[:2], -1)])
