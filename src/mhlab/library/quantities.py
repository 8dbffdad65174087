"""Draws by name: what a run and a prediction have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mhlab.analysis.verdict import Verdict
from mhlab.arrays import Floats
from mhlab.errors import suggestion
from mhlab.model.variables import Variable, names_of

if TYPE_CHECKING:
    import pandas as pd


class Quantities(ABC):
    verdict: Verdict

    @property
    @abstractmethod
    def _variables(self) -> tuple[Variable, ...]: ...

    @property
    @abstractmethod
    def _values(self) -> Floats:
        """(chain, draw, column)."""

    @property
    def _column_names(self) -> Sequence[str]:
        return names_of(self._variables)

    def __getitem__(self, name: str) -> Floats:
        """A quantity as (chain, draw), with more axes for an array. An entry is "B[0, 1]"."""
        for variable in self._variables:
            if variable.name == name:
                return variable.take(self._values)
        for variable in self._variables:
            if name in (entries := variable.entry_names):
                place: Any = np.unravel_index(entries.index(name), variable.shape)
                return variable.take(self._values)[..., *place]
        known = self.keys()
        raise KeyError(f"There is {', '.join(known)}; not {name!r}.{suggestion(str(name), known)}")

    def keys(self) -> list[str]:
        """The names of the quantities."""
        return [variable.name for variable in self._variables]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def summary(self, interval: float = 0.95) -> "pd.DataFrame":
        """A row per quantity: moments, quantiles, Monte Carlo error, ESS and R-hat.

        It prints the central interval of probability `interval`, whose ends are named as the
        other quantiles are: 0.8 gives the columns `q10` and `q90`.
        """
        from mhlab.analysis.diagnostics import summarise

        table = summarise(self._values, self._column_names, verdict=self.verdict, interval=interval)
        table.attrs["notes"] = self._notes()
        return table

    def _notes(self) -> list[str]:
        return [] if self.verdict.converged else [self.verdict.message]


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Quantities):
    """What `Run.predict` returns. As on a run, use `new["name"]` and `new.summary()`."""

    _predicted: Floats
    _declared: tuple[Variable, ...]
    verdict: Verdict
    """That of the run."""

    @classmethod
    def of(cls, values: Floats, variables: tuple[Variable, ...], verdict: Verdict) -> "Prediction":
        no_parameters = np.zeros(0, dtype=bool)
        return cls(values, variables, replace(verdict, stuck=no_parameters, runaway=no_parameters))

    @property
    def _variables(self) -> tuple[Variable, ...]:
        return self._declared

    @property
    def _values(self) -> Floats:
        return self._predicted

    def __repr__(self) -> str:
        chains, draws, _ = self._values.shape
        head = f"Prediction({chains} chains x {draws:,} draws of {', '.join(self)})"
        return "\n".join([head, *self._notes()])
