"""Functions of a run's draws: its derived quantities, and the questions that are asked later."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mhlab import limits
from mhlab.analysis.convergence.verdict import Verdict
from mhlab.arrays import Floats
from mhlab.errors import InputError, located
from mhlab.library.quantities import Quantities
from mhlab.model.binding import BoundModel, indexed
from mhlab.model.data import Data, as_data
from mhlab.model.derived import Derived
from mhlab.model.gaps import check_gaps
from mhlab.model.over_draws import OverDraws
from mhlab.model.variables import Variable
from mhlab.sampler.chain import generator


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Quantities):
    """What `Run.predict` returns. As on a run, use `new["name"]` and `new.summary()`."""

    _values: Floats
    _variables: tuple[Variable, ...]
    verdict: Verdict

    def __repr__(self) -> str:
        chains, draws, _ = self._values.shape
        head = f"Prediction({chains} chains x {draws:,} draws of {', '.join(self)})"
        return "\n".join([head, *self._notes()])


def predict(
    model: BoundModel, draws: Floats, verdict: Verdict, function: Any, data: Any, seed: int
) -> Prediction:
    asked = _question(model, function, data, draws[0, 0])
    size = 8 * draws[..., 0].size * len(asked.names)
    limits.check_memory(size, "The prediction", "Predict fewer values at a time.")
    values = np.empty((*draws.shape[:2], len(asked.names)))
    fill(values, asked, draws, seed, "predict")
    none = np.zeros(0, dtype=bool)  # Of its quantities are parameters.
    return Prediction(values, asked.variables, replace(verdict, stuck=none, runaway=none))


def _question(model: BoundModel, function: Any, table: Any, point: Floats) -> Derived:
    if not all(map(callable, function.values() if isinstance(function, Mapping) else [function])):
        raise InputError(f"predict takes a function, not a {type(function).__name__}.")
    if table is not None:
        data = as_data(table)
        with located("In the new data"):
            model = replace(model, data=indexed(data, model.variables))
    call = replace(model, functions={**model.functions, "derived": function}).call("derived")
    assert call is not None
    call.function.__name__ = "predict"  # As a warning calls it.
    asked = Derived(replace(call, role="predict"), model.variables, point)
    if not asked.names:
        raise InputError("predict's function returns an empty dict.")
    if table is not None:
        _refuse_hidden_gaps(asked.function, point)
    return asked


def _refuse_hidden_gaps(function: OverDraws, point: Floats) -> None:
    """New data are checked as the fit's were. A gap that gives NaN only warns, as any NaN does."""
    is_finite = np.isfinite(function.plain(point, np.random.default_rng(0)))

    def finite_values(x: Floats, data: Data, _rng: Any) -> Floats:
        return function.plain(x, np.random.default_rng(0), data)[is_finite]

    check_gaps(replace(function.call, function=finite_values), point, is_finite=True)


def fill(values: Floats, derived: Derived, draws: Floats, seed: int, purpose: str) -> None:
    """A failure only warns, since the draws may have taken hours, and are sound."""
    rngs = [generator(seed, start=purpose, index=chain) for chain in range(len(draws))]
    failure = derived.fill(values, draws, rngs)
    has_nan = np.isnan(values.max(axis=(0, 1)))
    if not has_nan.any():
        return
    column = int(has_nan.argmax())
    gaps = np.isnan(values[..., column])
    where = derived.function.call.support.describe(draws[gaps][0])
    message = (
        f"{derived.names[column]!r} is nan at {where}, and at {gaps.sum():,} draws in all. "
        "A quantity with a nan has no summary."
    )
    cause = f" All are nan where {failure}" if failure else ""
    warnings.warn(message + cause, RuntimeWarning, stacklevel=4)
