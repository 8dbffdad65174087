"""Derived quantities: functions of each draw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.model.calls import Call
from mhlab.model.over_draws import OverDraws, Path, as_mapping, path_to
from mhlab.model.parameters import Axis, Variable, as_labels, counted, names_of

_NUDGE = 1e-3


def nudged(point: Floats, vector: Variable | None = None) -> Floats:
    """With a small step in a vector's last entry, or else in every parameter."""
    places = np.arange(point.size)
    moves = np.cos(places) if vector is None else places == vector.columns[-1]
    return np.asarray(point + _NUDGE * moves * np.where(point == 0, 1.0, np.abs(point)))


def answers_most(changes: Floats) -> bool:
    """Whether the last entry changed, and no other changed more."""
    return bool(0 < changes[-1] >= changes.max())


def _read(result: Any, parameters: Sequence[Variable]) -> tuple[list[Variable], list[Path]]:
    """The quantities in one result of `derived`, and the paths to their values."""
    named = as_mapping(result)
    taken = {*names_of(parameters), *(parameter.name for parameter in parameters)}
    variables: list[Variable] = []
    paths: list[Path] = []
    end = len(names_of(parameters))
    for key, value in ({"derived": result} if named is None else named).items():
        name, entries = str(key), as_mapping(value)
        try:
            array = np.asarray(value if entries is None else list(entries.values()))
        except ValueError:
            array = np.asarray(None)
        if array.dtype.kind not in "biuf" or not array.size or (entries and array.ndim > 1):
            raise InputError(
                "derived must return a dict of numbers or arrays of them, such as "
                f"{{'ratio': a / b}}; but {name!r} is {value!r}."
            )
        if name in taken:
            raise InputError(f"the derived quantity {name!r} has the name of a parameter.")
        columns = range(end, end := end + array.size)
        axes = (Axis(as_labels(entries)),) if entries else counted(array.shape)
        variables.append(Variable(name, columns, axes))
        path = () if named is None else path_to(result, key)
        paths += [path + path_to(value, label) for label in entries or ()] or [path]
    return variables, paths


class Derived:
    def __init__(self, call: Call | None, parameters: Sequence[Variable], point: Floats) -> None:
        self.is_random = call is not None and call.is_random
        self.variables: tuple[Variable, ...] = ()
        if call is not None:
            variables, paths = _read(call(point, np.random.default_rng(0)), parameters)
            self.function = OverDraws(call, len(names_of(variables)), tuple(paths))
            for parameter in parameters:
                if parameter.is_labelled and any(v.shape == parameter.shape for v in variables):
                    variables = self._labelled(variables, parameter, point)
            self.variables = tuple(variables)
        self.names = names_of(self.variables)

    def _labelled(
        self, variables: list[Variable], parameter: Variable, point: Floats
    ) -> list[Variable]:
        """A vector takes the labels if its last entry answers most to the parameter's last.

        An equal length alone may be chance. It must do only for an entry that no small step
        changes, such as a yes or no.
        """
        try:
            before, one_moved, all_moved = (
                self.function.plain(x, np.random.default_rng(0))
                for x in (point, nudged(point, parameter), nudged(point))
            )
        except InputError:
            return variables
        with np.errstate(all="ignore"):
            change, is_blind = (
                np.nan_to_num(abs(one_moved - before)),
                ~(abs(all_moved - before) > 0),
            )

        def follows(variable: Variable) -> bool:
            own = np.array(variable.columns) - point.size
            return bool(is_blind[own[-1]] or answers_most(change[own]))

        return [
            replace(variable, axes=parameter.axes)
            if variable.shape == parameter.shape and not variable.is_labelled and follows(variable)
            else variable
            for variable in variables
        ]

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
