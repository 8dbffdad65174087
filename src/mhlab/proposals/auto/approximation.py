"""A mixture that approximates the posterior, and what the chains may use it for."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.proposals.auto.fitted import FittedKernel, Normal
from mhlab.proposals.auto.mode import Mode

_WORTH_REPORTING = 1e-3  # A mode's weight: 36 draws of a usual run.


class Weighed(NamedTuple):
    normal: Normal  # The mode's heaviest component.
    weight: float  # Of the whole mode.


@dataclass(frozen=True)
class Approximation:
    kernel: FittedKernel
    draw_cost: float  # Of an effective draw by that kernel, as a trial with wide draws found.
    modes: list[Weighed]  # The heaviest first.
    covariance_factor: Floats | None  # Of the heaviest mode, if it is better than no guess.

    def modes_to_report(self) -> tuple[Mode, ...]:
        """None if there is but one."""
        modes = [mode for mode in self.modes if mode.weight > _WORTH_REPORTING]
        return tuple(map(self._on_natural_scale, modes)) if len(modes) > 1 else ()

    def _on_natural_scale(self, mode: Weighed) -> Mode:
        (centre, factor), support = mode.normal, self.kernel.support
        points = support.to_points(np.vstack([centre, centre + factor.T]))
        of_rounding = np.where(support.integers, 12**-0.5, np.spacing(np.abs(points[0])))
        sd = np.maximum(np.linalg.norm(points[1:] - points[0], axis=0), of_rounding)
        return Mode(tuple(points[0].tolist()), tuple(sd.tolist()), mode.weight)
