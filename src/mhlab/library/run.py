"""What `mhlab.sample` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mhlab.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    draws: Floats
    """(chain, draw, parameter), after burn-in, on the natural scale."""
    acceptance_rate: Floats
    """Per chain, after burn-in."""
    evaluations: NDArray[np.int64]
    """Density evaluations per chain, with burn-in and tuning."""
    names: Sequence[str]
    seed: int
    compiled: bool
    """False if the density ran as plain Python."""

    @property
    def stuck(self) -> NDArray[np.bool_]:
        """Per chain: it never moved after burn-in."""
        # A step too small to change a float is accepted, and is still no move.
        unmoved = (self.draws[:, 0] == self.draws[:, -1]).all(axis=1) & (self.draws.shape[1] > 2)
        return np.asarray(unmoved | (self.acceptance_rate == 0))

    def summary(self) -> "pd.DataFrame":
        """A row per parameter: moments, quantiles, MCSE, ESS, R-hat and `converged`."""
        from mhlab.analysis.diagnostics import summarise

        return summarise(self.draws, self.names)

    def to_arviz(self) -> "xr.DataTree":
        """The draws, as the `posterior` group that ArviZ's functions take."""
        from mhlab.analysis.export import to_datatree

        return to_datatree(self.draws, self.names)

    def save(self, path: str | Path) -> None:
        """Write the draws as netCDF, for `arviz.from_netcdf`."""
        from mhlab.analysis.export import save

        save(self.to_arviz(), path)

    def __repr__(self) -> str:
        chains, draws, parameters = self.draws.shape
        return (
            f"Run({chains} chains x {draws:,} draws x {parameters} parameters, "
            f"acceptance {self.acceptance_rate.mean():.3f}, seed {self.seed})"
        )
