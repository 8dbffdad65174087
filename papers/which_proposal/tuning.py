"""Finds the best scale for each of the papers' proposals in studies/proposals.yaml.

Run `python -m papers.which_proposal.tuning` in a checkout. It uses random numbers of its own, so
the study does not report the luckiest of several tries.
"""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from mhlab.study.loading import load_study
from mhlab.study.simulation import simulate
from mhlab.study.spec import Variant
from papers.estimates import Estimate
from papers.which_proposal.measuring import efficiencies, target_of, tuned_setting, worst

# An independence proposal is far more sensitive to its scale than a step is.
FACTORS = {
    "step": (0.35, 0.5, 0.7, 1, 1.4, 2, 2.8),
    "candidate": (0.6, 0.8, 0.9, 1, 1.1, 1.25, 1.6),
}


def tuned_variants() -> dict[str, Variant]:
    study = load_study(Path(__file__).with_name("studies") / "proposals.yaml")
    return {name: v for name, v in study.variants.items() if tuned_setting(v)}


def rescaled(variant: Variant, factor: float, seeds: int) -> Estimate:
    """The efficiency with the variant's scale multiplied by `factor`."""
    key = tuned_setting(variant)
    scaled = variant.proposal[key] | {"scale": factor * variant.proposal[key]["scale"]}
    trial = replace(variant, name="tuning", proposal=variant.proposal | {key: scaled})
    outcome = simulate(trial, None, range(seeds), threads=1)
    return worst(efficiencies(outcome, target_of(variant)).values())


def sweep(variant: Variant) -> pd.DataFrame:
    key = tuned_setting(variant)
    return pd.DataFrame(
        {"scale": factor * variant.proposal[key]["scale"]}
        | rescaled(variant, factor, 2 * variant.seeds).columns("efficiency")
        for factor in FACTORS[key]
    )


if __name__ == "__main__":
    for name, variant in tuned_variants().items():
        print(
            name, sweep(variant).to_string(index=False, float_format="%.3g"), sep="\n", flush=True
        )
