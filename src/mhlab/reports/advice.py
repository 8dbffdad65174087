"""Why a variant cannot be trusted, and what to try."""

from itertools import combinations

import numpy as np
import pandas as pd

from mhlab.analysis.thresholds import MAX_R_HAT, MIN_ESS
from mhlab.reports.tables.study_summary import StudySummary
from mhlab.study.results import select
from mhlab.study.spec import Variant

_DISAGREEMENT = 6  # In combined Monte Carlo errors. High, because many pairs are compared.
_ROUGHLY_MIXED = 1.2


def diagnosis(summary: StudySummary, row: pd.Series) -> tuple[str, str]:
    """For a row of the ranking that has not converged."""
    variant = summary.study.variants[row["variant"]]
    own = select(summary.diagnostics, variant=variant.name, kind="parameter")
    ess = min(row["ess_bulk"], row["ess_tail"])
    if own["runaway"].any():
        return (
            "the draws ran to the limits of a float",
            "The posterior is improper. Give each parameter a proper prior.",
        )
    reasons = []
    if own["stuck"].any():
        reasons.append("some chains never moved")
    if row["r_hat"] > MAX_R_HAT:
        reasons.append(
            f"R-hat is {row['r_hat']:.3f} for {own.loc[own['r_hat'].idxmax(), 'parameter']}"
        )
    if ess < MIN_ESS:
        reasons.append(f"the ESS is only {ess:.0f}")
    return "; ".join(reasons) or "there are too few draws to judge", _remedy(
        summary, variant, row, ess
    )


def _remedy(summary: StudySummary, variant: Variant, row: pd.Series, ess: float) -> str:
    kind = variant.proposal["proposal"]
    each_mixes = select(summary.tables["summary"], variant=variant.name)["ess"].min() > MIN_ESS / 4
    if each_mixes and row["r_hat"] > _ROUGHLY_MIXED:
        return (
            "Each chain mixes, but they settle in different places, so the posterior has several "
            "modes. More steps will not help. If labels can switch, order them with a constraint."
        )
    if kind == "independence":
        return (
            "Centre the candidate on the posterior and give it heavier tails, or use proposal: "
            "auto."
        )
    if kind != "auto" and row["acceptance"] > 0.6:
        return (
            "Nearly every step is accepted, so the steps are too small. Enlarge them, or use "
            "proposal: auto."
        )
    if kind != "auto" and row["acceptance"] < 0.1:
        return "Few steps are accepted, so they are too large. Shrink them, or use proposal: auto."
    factor = int(np.clip(np.ceil(3 * MIN_ESS / max(ess, 1)), 2, 20))
    longer = (
        f"Try steps: {factor * variant.steps} and burn_in: {max(factor * variant.burn_in, 1000)}"
    )
    if kind == "auto":
        return (
            f"{longer}. If that fails, check that the posterior is proper, and write any "
            "hierarchy in non-centred form."
        )
    return f"{longer}, or use proposal: auto."


def disagreements(summary: StudySummary) -> list[str]:
    """Converged variants of one posterior must agree. If not, each may have found its own mode."""
    table, variants = summary.tables["posterior"], summary.study.variants
    found = []
    for a, b in combinations(dict.fromkeys(table["variant"]), 2):
        if len({v.posterior_digest for v in (variants[a], variants[b])}) > 1:
            continue
        first, second = (
            select(table, variant=name, kind="parameter").set_index("parameter") for name in (a, b)
        )
        gaps = (first["mean"] - second["mean"]).abs() / np.hypot(
            first["mcse_mean"], second["mcse_mean"]
        )
        if gaps.max() > _DISAGREEMENT:
            found.append(
                f"{a} and {b} disagree about {gaps.idxmax()} by {gaps.max():.0f} Monte Carlo errors"
            )
    return found
