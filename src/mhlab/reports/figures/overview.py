"""One run on one sheet, from the panels of a study's report."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from mhlab.analysis.convergence import mixing
from mhlab.arrays import Floats
from mhlab.reports.figures import chains, estimates, fit
from mhlab.reports.figures.sheet import Block, compose

if TYPE_CHECKING:
    from mhlab.analysis.checks.assessment import Assessment

_TRACES, _FORESTS = 4, 8
_JUDGED_CHAINS, _JUDGED_DRAWS = 8, 5_000  # Enough to tell which quantities mix worst.


def plot(
    draws: Floats,
    names: Sequence[str],
    assessment: "Assessment | None" = None,
    steps: Floats | None = None,
    figure: Figure | None = None,
) -> Figure:
    """Estimates, curves, predictive checks, and traces of the quantities that mix worst.

    `draws` is (chain, draw, quantity), and `steps` has the step at which each draw was made.
    `figure` is an empty one to draw on, such as pyplot's.
    """
    priors = {"": assessment.prior} if assessment else {}
    variables = estimates.by_variable({"": (draws, names)}, priors)
    vectors = [samples for samples in variables if samples[0].variable.shape]
    blocks = [estimates.histograms(variables), *map(estimates.forest, vectors[-_FORESTS:])]
    if assessment is not None:
        for name in dict.fromkeys(assessment.curves.get("curve", ())):
            blocks.append(fit.curve(name, {"": assessment.curves}, {"": assessment.curve_data}))
        blocks.append(fit.predictive({"": assessment.predictive}))
    steps = np.arange(1.0, draws.shape[1] + 1) if steps is None else steps
    with np.errstate(all="ignore"):
        some = mixing.in_blocks(draws[:_JUDGED_CHAINS, :: 1 + draws.shape[1] // _JUDGED_DRAWS])
        sizes = np.concatenate([mixing.ess_of_means(mixing.standardised(b)[0]) for b in some])
    worst = sorted(np.argsort(sizes, kind="stable")[:_TRACES])
    traces = [partial(chains.trace, names[index], draws[..., index], steps) for index in worst]
    return compose(*blocks, Block(traces), figure=figure)
