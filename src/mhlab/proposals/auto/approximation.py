"""A mixture that approximates the posterior, and what the chains may use it for."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.model.support import Support
from mhlab.proposals.auto.fitted import FittedKernel, Normal
from mhlab.proposals.auto.mode import Mode

_WORTH_REPORTING = 1e-3  # A mode's weight: 36 draws of a usual run.


class Weighed(NamedTuple):
    normal: Normal  # The mode's heaviest component.
    weight: float  # Of the whole mode.


@dataclass(frozen=True)
class Approximation:
    support: Support
    modes: list[Weighed]  # The heaviest first.
    normals: list[Normal]  # The components,
    shares: Floats  # the share of the draws that each makes,
    freedom: float  # and their degrees of freedom.
    misfit: float  # The sd of log(target / normal), with one normal law to each heavy mode.
    draw_cost: float  # Of an effective draw by the fitted move, as its trial with wide draws found.
    covariance_factor: Floats | None  # Of the heaviest mode, if it is better than no guess.

    def kernel(self, walks: bool) -> FittedKernel:
        # Only a walk leads into a tail that the mixture misses. It takes 1 step in 25 to 1 in 5.
        walk_share = 0.04 + 0.1 * min(self.misfit, 1.5) if walks else 0.0
        return FittedKernel(self.support, self.normals, self.shares, self.freedom, walk_share)

    def modes_to_report(self) -> tuple[Mode, ...]:
        """None if there is but one."""
        modes = [mode for mode in self.modes if mode.weight > _WORTH_REPORTING]
        return tuple(map(self._on_natural_scale, modes)) if len(modes) > 1 else ()

    def _on_natural_scale(self, mode: Weighed) -> Mode:
        centre, factor = mode.normal
        points = self.support.to_points(np.vstack([centre, centre + factor.T]))
        of_rounding = np.where(self.support.integers, 12**-0.5, np.spacing(np.abs(points[0])))
        sd = np.maximum(np.linalg.norm(points[1:] - points[0], axis=0), of_rounding)
        return Mode(tuple(points[0].tolist()), tuple(sd.tolist()), mode.weight)
