"""A mixture that approximates the posterior, and what the chains may use it for."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.proposals.auto.fitted import FittedKernel, Normal
from mhlab.proposals.auto.mode import Mode

_WORTH_REPORTING = 1e-3  # A mode's weight: 36 draws of a usual run.


class Weighed(NamedTuple):
    """A mode."""

    parts: list[tuple[Normal, float]]  # Its components with their weights, the heaviest first.

    @property
    def normal(self) -> Normal:
        return self.parts[0][0]

    @property
    def weight(self) -> float:
        return sum(weight for _, weight in self.parts)


@dataclass(frozen=True)
class Approximation:
    kernel: FittedKernel
    draw_cost: float  # Of an effective draw by that kernel, as a trial with wide draws found.
    modes: list[Weighed]  # The heaviest first.
    covariance_factor: Floats | None  # Of the heaviest mode, if it is better than no guess.

    @property
    def weighty_modes(self) -> list[Weighed]:
        return [mode for mode in self.modes if mode.weight > _WORTH_REPORTING]

    def modes_to_report(self, coverage: float) -> tuple[Mode, ...]:
        """With weights that sum to `coverage`. None if there is but one."""
        modes = self.weighty_modes
        if len(modes) == 1:
            return ()
        scale, reported = coverage / sum(mode.weight for mode in modes), []
        for mode in modes:
            parts = tuple(self._on_natural_scale(*part) for part in mode.parts)
            reported.append(replace(parts[0], weight=scale * mode.weight, parts=parts))
        return tuple(reported)

    def _on_natural_scale(self, normal: Normal, weight: float) -> Mode:
        (centre, factor), support = normal, self.kernel.support
        points = support.to_points(np.vstack([centre, centre + factor.T]))
        of_rounding = np.where(support.integers, 12**-0.5, np.spacing(np.abs(points[0])))
        sd = np.maximum(np.linalg.norm(points[1:] - points[0], axis=0), of_rounding)
        return Mode(tuple(points[0].tolist()), tuple(sd.tolist()), weight)
