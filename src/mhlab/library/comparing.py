"""`mhlab.compare`: which model predicts best?"""

import warnings
from collections.abc import Mapping

import pandas as pd

from mhlab.analysis.checks import comparison
from mhlab.errors import ConvergenceWarning, InputError
from mhlab.library.run import Run
from mhlab.library.table import Table


def compare(runs: Mapping[str, Run]) -> pd.DataFrame:
    """Rank models of the same observations by leave-one-out cross-validation (PSIS-LOO).

    Returns a row per name, best first: `elpd` and its `se`; `elpd_diff`, the shortfall from the
    best, and its `dse`; `p_loo`; the count of `unreliable` observations, whose Pareto k is too
    high; and the `verdict`, which is "best", "tie" or "worse".
    """
    if not (isinstance(runs, Mapping) and runs and all(isinstance(r, Run) for r in runs.values())):
        raise InputError("compare takes runs by name, as in {'weibull': run, 'lognormal': other}.")
    table = comparison.compare({name: run._assessment("loo") for name, run in runs.items()})
    unreliable = table["unreliable"].to_dict()
    for name, run in runs.items():
        if not run.converged:
            message = f"The run {name!r} has not converged, so its elpd cannot be trusted."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        elif count := unreliable[name]:
            message = (
                f"Pareto k is too high for {count} observations under {name!r}, so its elpd is "
                "likely too good. Its run.loo() says which: they sway the fit on their own."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    return Table(table)
