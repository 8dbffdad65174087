"""A variant's ESS per cost, for the parameter that mixes worst."""

from collections.abc import Iterable

import numpy as np

from mhlab.study.outcome import Outcome
from mhlab.study.spec import Variant
from papers.estimates import Estimate, efficiency

STUDY = "proposals"
MIN_ESS = 10  # Per chain. A run clearly below that has not explored its target, and is not ranked.
TIE_ERRORS = 3  # Two efficiencies within so many Monte Carlo errors are a tie.


def tuned_setting(variant: Variant) -> str:
    """Which of its settings has the scale that we tuned. Empty if the proposal tunes itself."""
    return next((key for key in ("step", "candidate") if key in variant.proposal), "")


def efficiencies(outcome: Outcome) -> dict[str, Estimate]:
    """For the mean and for the mean square, each of the worst parameter.

    A chain that hugs the centre has a good mean, but not a good mean square. The true values are 0
    and 1, and the square of a standard normal has variance 2. A vector counts as one parameter.
    """
    mean, sd = outcome.mean[0], outcome.sd[0]
    parameters = np.array([name.partition("[")[0] for name in outcome.quantities])
    return {
        moment: worst(
            efficiency(errors[:, parameters == n], outcome) for n in np.unique(parameters)
        )
        for moment, errors in {"mean": mean, "square": (mean**2 + sd**2 - 1) / np.sqrt(2)}.items()
    }


def worst(estimates: Iterable[Estimate]) -> Estimate:
    return min(estimates, key=lambda estimate: estimate.value)
