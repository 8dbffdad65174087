"""Derived quantities: functions of each draw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.model.calls import Call
from mhlab.model.labelling import labelled
from mhlab.model.over_draws import Keys, OverDraws, as_mapping
from mhlab.model.variables import Axis, Variable, as_labels, counted, names_of


def _read(result: Any, role: str) -> tuple[list[Variable], list[Keys]]:
    """The quantities in one result of the function, and the keys that lead to their values."""
    named = as_mapping(result)
    variables: list[Variable] = []
    parts: list[Keys] = []
    end = 0
    for key, value in ({"derived": result} if named is None else named).items():
        name, entries = str(key), as_mapping(value)
        try:
            array = np.asarray(value if entries is None else list(entries.values()))
        except ValueError:
            array = np.asarray(None)
        if array.dtype.kind not in "biuf" or not array.size or (entries and array.ndim > 1):
            raise InputError(
                f"{role} must return a dict of numbers or arrays of them, such as "
                f"{{'ratio': a / b}}; but {name!r} is {value!r}."
            )
        first, end = end, end + array.size
        axes = (Axis(as_labels(entries)),) if entries else counted(array.shape)
        variables.append(Variable(name, range(first, end), axes))
        keys = () if named is None else (key,)
        parts += [(*keys, label) for label in entries or ()] or [keys]
    return variables, parts


class Derived:
    """The columns of its `variables` count from its own first."""

    def __init__(self, call: Call | None, parameters: Sequence[Variable], point: Floats) -> None:
        self.is_random = call is not None and call.is_random
        self.variables: tuple[Variable, ...] = ()
        if call is not None:
            variables, parts = _read(call(point, np.random.default_rng(0)), call.role)
            self.function = OverDraws(call, len(names_of(variables)), tuple(parts))
            self.variables = labelled(
                variables, self.function.plain, parameters, point, call.support, call.data
            )
            taken = {*names_of(parameters), *(parameter.name for parameter in parameters)}
            for name in (variable.name for variable in variables):
                if name in taken and call.role == "derived":  # A prediction is kept apart.
                    raise InputError(f"the derived quantity {name!r} has the name of a parameter.")
        self.names = names_of(self.variables)

    def after(self, count: int) -> tuple[Variable, ...]:
        """Its variables, where they follow so many other columns."""
        return tuple(
            replace(v, columns=range(count + v.columns[0], count + v.columns[-1] + 1))
            for v in self.variables
        )

    def audit(self, rows: Floats) -> bool:
        """Compiles the function if need be. If it is wrong at these points, it must be run anew."""
        return self.is_random or not self.names or self.function.audit(rows)

    def append_to(self, draws: Floats, rngs: Sequence[np.random.Generator] = ()) -> Floats:
        """(chain, draw, parameter), with a further column for each derived quantity."""
        if not self.names:
            return draws
        size = draws.shape[2]
        quantities = np.empty((*draws.shape[:2], size + len(self.names)))
        quantities[..., :size] = draws
        failure = self.fill(quantities[..., size:], draws, rngs)
        if failure:
            raise failure
        return quantities

    def fill(
        self, out: Floats, draws: Floats, rngs: Sequence[np.random.Generator]
    ) -> InputError | None:
        """A draw at which the function fails gets NaN, and the first such error is returned.

        If the function takes `rng`, each chain's draws use that chain's generator, in order.
        """
        failure = None

        def or_nan(point: Floats, rng: np.random.Generator | None = None) -> Floats:
            nonlocal failure
            try:
                return self.function.plain(point, rng)
            except InputError as error:
                failure = failure or error
                return np.full(len(self.names), np.nan)

        if self.is_random:
            for values, chain, rng in zip(out, draws, rngs, strict=True):
                for i, point in enumerate(chain):
                    values[i] = or_nan(point, rng)
            return failure
        rows, values = draws.reshape(-1, draws.shape[2]), out.reshape(-1, out.shape[2], copy=False)
        # A rejected step repeats its draw, which need not be worked out again.
        moves = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
        edges = np.append(moves, len(rows))
        for block in self.function.blocks(rows[moves], or_nan):
            own, edges = edges[: len(block) + 1], edges[len(block) :]
            values[own[0] : own[-1]] = np.repeat(block, np.diff(own), axis=0)
        return failure
