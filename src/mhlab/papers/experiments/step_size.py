"""Exact IATs over a sweep of step sizes, for claims W6 and W11."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mhlab.analysis.exact import ExactAnalysis
from mhlab.locations import WORKFLOW_ROOT
from mhlab.study.building import build
from mhlab.study.spec import Study, Variant

NATURAL_REACHES = (0.03, 0.05, 0.08, 0.12, 0.15, 0.18, 0.22, 0.3, 0.5, 1.0, 3.0, 8.0)
LOGIT_REACHES = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0, 1.4, 2.5, 5.0, 10.0)
BEST_NORMAL_STEP = 2.4  # In posterior sds.


def run(studies: Mapping[str, Study], columns: Mapping[str | None, Any]) -> dict[str, pd.DataFrame]:
    def analyse(variant: Variant, **step: Any) -> ExactAnalysis:
        changed = replace(variant, proposal=variant.proposal | {"step": step})
        return ExactAnalysis(build(changed, columns[variant.data_digest]))

    chen, wang = studies["chen2018"].variants, studies["wang2016"].variants
    sweep = []
    for scale, variant, reaches in (
        ("natural", wang["walk_a1"], NATURAL_REACHES),
        ("logit", wang["logit_b1"], LOGIT_REACHES),
    ):
        for reach in reaches:
            exact = analyse(variant, distribution="uniform", loc=-reach, scale=2 * reach)
            sweep.append(
                {"scale": scale, "reach": reach, "acceptance": exact.acceptance, "iat": exact.iat}
            )

    normal = replace(
        chen["walk_normal"], model=WORKFLOW_ROOT / "config/models/standard_normal.py", data=None
    )
    unit = []
    for name, variant in {
        "N(0, 1)": normal,
        "chen2018": chen["walk_normal"],
        "wang2016": wang["walk_a1"],
    }.items():
        default = analyse(variant, distribution="norm", scale=1.0)
        tuned = analyse(
            variant, distribution="norm", scale=np.round(BEST_NORMAL_STEP * default.sd, 3)
        )
        row = {
            "target": name,
            "sd": default.sd,
            "unit_step_iat": default.iat,
            "tuned_iat": tuned.iat,
        }
        unit.append(row | {"relative_efficiency": tuned.iat / default.iat})
    return {"w6_step_size": pd.DataFrame(sweep), "w11_unit_step": pd.DataFrame(unit)}
