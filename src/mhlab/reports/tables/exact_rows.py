"""The exact analysis of a study's one-parameter variants, as tables."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mhlab.analysis.exact.one_parameter import ExactAnalysis
from mhlab.errors import InputError, SlowModelWarning
from mhlab.study.building import build
from mhlab.study.spec import Variant

STEPS = (1, 3, 10, 30, 100, 300, 1_000, 3_000, 10_000, 100_000, 1_000_000)


def _error(value: float, size: float) -> float:
    """Rounded up to one digit, and no lower than the table's own rounding. The rest is noise."""
    value = max(value, 1e-6 * abs(size))
    if not 0 < value < np.inf:
        return value
    unit = 10 ** np.floor(np.log10(value))
    return float(np.ceil(value / unit) * unit)


def exact_tables(
    study: str, variants: Sequence[Variant], columns: Mapping[str | None, Any]
) -> dict[str, pd.DataFrame]:
    rows, approaches = [], []
    for variant in variants:
        try:
            with warnings.catch_warnings(action="ignore", category=SlowModelWarning):
                exact = ExactAnalysis(build(variant, columns[variant.data_digest]))
        except InputError:  # A proposal with no density. Any other mistake stops the chains too.
            continue
        key = {"study": study, "variant": variant.name}
        values = {name: getattr(exact, name) for name in ("mean", "sd", "acceptance", "iat")}
        values["mean"] *= not abs(exact.mean) < 1e-9 * exact.sd
        errors = {
            "moment_error": _error(exact.moment_error, exact.sd),
            "acceptance_error": _error(exact.acceptance_error, exact.acceptance),
            "iat_error": _error(exact.iat_error, exact.iat),
        }
        rows.append(key | values | errors | {"cells": exact.cells})
        approach = exact.approach(STEPS)
        for index, start in enumerate(variant.starts):
            columns_of_start = {
                "distance": approach.distance[:, index].round(4),
                "error": approach.error[:, index].round(4),
                "mean": approach.mean[:, index],
            }
            table = pd.DataFrame(key | {"start": start, "steps": STEPS} | columns_of_start)
            approaches += table.to_dict("records")
    return {"exact": pd.DataFrame(rows), "approach": pd.DataFrame(approaches)}
