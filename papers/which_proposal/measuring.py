"""A variant's ESS per cost, for the parameter that mixes worst."""

from collections.abc import Iterable

import numpy as np

from mhlab.study.outcome import Outcome
from mhlab.study.spec import Variant
from papers.estimates import Estimate, efficiency
from papers.which_proposal.models import curved, heavy_tailed

STUDY = "proposals"
MIN_ESS = 10  # Per chain. A run clearly below that has not explored its target, and is not ranked.
TIE_ERRORS = 3  # Two efficiencies within so many Monte Carlo errors are a tie.
# By target and parameter. The others have a normal's 3, the hierarchy's nearly so.
_KURTOSIS = {("curved", "across"): curved.KURTOSIS, ("heavy_tailed", "x"): heavy_tailed.KURTOSIS}


def tuned_setting(variant: Variant) -> str:
    """Which of its settings has the scale that we tuned. Empty if the proposal tunes itself."""
    return next((key for key in ("step", "candidate") if key in variant.proposal), "")


def efficiencies(outcome: Outcome, target: str) -> dict[str, Estimate]:
    """For the mean and for the mean square, each of the worst parameter.

    A chain that hugs the centre has a good mean, but not a good mean square. The true values are 0
    and 1. A vector counts as one parameter, whose coordinates' errors are pooled.
    """
    mean, sd = outcome.mean[0], outcome.sd[0]
    parameters = np.array([name.partition("[")[0] for name in outcome.quantities])
    kurtosis = np.array([_KURTOSIS.get((target, name), 3) for name in parameters])
    errors = {"mean": mean, "square": (mean**2 + sd**2 - 1) / np.sqrt(kurtosis - 1)}
    return {
        moment: worst(efficiency(error[:, parameters == n], outcome) for n in np.unique(parameters))
        for moment, error in errors.items()
    }


def target_of(variant: Variant) -> str:
    return variant.name.partition(".")[0]


def worst(estimates: Iterable[Estimate]) -> Estimate:
    return min(estimates, key=lambda estimate: estimate.value)
