"""Aggregates a study's chains, diagnoses them and ranks its variants."""

from typing import Any

import numpy as np
import pandas as pd

from mhlab.analysis.diagnostics import autocorrelation, ess_of_mean, summarise
from mhlab.reports.tables.published import judge
from mhlab.reports.tables.seeds import KEYS, over_seeds, per_seed
from mhlab.reports.tables.study_summary import Glimpse, StudySummary
from mhlab.study.outcome import Outcome
from mhlab.study.results import Results
from mhlab.study.spec import Study, Variant

_PLOTTED_STEPS = 20_000
_PLOTTED_NUMBERS = 2_000_000
_LAGS = 100
_POSTERIOR_COLUMNS = (
    "variant parameter kind mean sd mcse_mean q2.5 q5 q50 q95 q97.5 ess_bulk ess_tail r_hat"
)


def summarise_variant(variant: Variant, outcome: Outcome, threads: int) -> dict[str, Any]:
    diagnostics = _diagnose(variant, outcome, threads)
    return {
        "seeds": per_seed(variant, outcome),
        "diagnostics": diagnostics,
        "efficiency": pd.DataFrame(_efficiency(variant, outcome)),
        "standing": pd.DataFrame([_assess(variant, outcome, diagnostics)]),
        "glimpse": _glimpse(variant, outcome),
    }


def summarise_study(study: Study, results: Results) -> StudySummary:
    parts = {name: results.summary(study.name, name) for name in study.variants}
    seeds, diagnostics, efficiency, standing = (
        pd.concat([part[key] for part in parts.values()], ignore_index=True)
        for key in ("seeds", "diagnostics", "efficiency", "standing")
    )
    summary = over_seeds(seeds).merge(efficiency, on=KEYS)
    summary = summary.merge(
        diagnostics[["variant", "parameter", "r_hat"]], on=["variant", "parameter"]
    )
    ranking = _rank(standing)
    trusted = ranking.loc[ranking["converged"], ["variant"]]
    tables = {
        "summary": summary,
        "published": judge(seeds, study.published),
        "ranking": ranking,
        "posterior": trusted.merge(diagnostics)[_POSTERIOR_COLUMNS.split()],
    }
    return StudySummary(
        study, seeds, diagnostics, tables, {name: part["glimpse"] for name, part in parts.items()}
    )


def _diagnose(variant: Variant, outcome: Outcome, threads: int) -> pd.DataFrame:
    table = summarise(outcome.kept_chains, outcome.quantities, threads).reset_index()
    kinds = np.where(table["parameter"].isin(variant.parameters), "parameter", "derived")
    return table.assign(variant=variant.name, kind=kinds)


def _efficiency(variant: Variant, outcome: Outcome) -> list[dict[str, Any]]:
    """Of one chain: the median over the kept seeds. A chain that never moves has no ESS."""
    rows = []
    for start, chains in zip(variant.starts, outcome.kept, strict=True):
        for index, name in enumerate(outcome.quantities):
            iats = variant.draws / pd.Series(
                [ess_of_mean(chain[None, :, index]) for chain in chains]
            )
            iat = iats.fillna(np.inf).median()
            row = {"variant": variant.name, "start": start, "parameter": name}
            mcse = np.sqrt(np.pi / 2) * iats.sem()  # That of a median.
            rows.append(row | {"ess": variant.draws / iat, "iat": iat, "iat_mcse": mcse})
    return rows


def _assess(variant: Variant, outcome: Outcome, diagnostics: pd.DataFrame) -> dict[str, Any]:
    own = diagnostics[
        (diagnostics["variant"] == variant.name) & (diagnostics["kind"] == "parameter")
    ]
    ess = own.set_index("parameter")["ess_bulk"].fillna(0.0)
    evaluations = outcome.evaluations[:, : outcome.kept.shape[1]].sum()
    return {
        "variant": variant.name,
        "converged": bool(own["converged"].all()),
        "ess_per_evaluation": ess.min() / evaluations,
        "worst_parameter": ess.idxmin(),
        "ess_bulk": ess.min(),
        "ess_tail": own["ess_tail"].fillna(0.0).min(),
        "r_hat": own["r_hat"].max(skipna=False),
        "acceptance": outcome.acceptance.mean(),
        "stuck_fraction": outcome.stuck.mean(),
    }


def _rank(table: pd.DataFrame) -> pd.DataFrame:
    scores = table["ess_per_evaluation"].where(table["converged"])
    table.insert(1, "rank", scores.rank(ascending=False, method="first").astype("Int64"))
    return table.sort_values("rank", kind="stable", ignore_index=True)


def _glimpse(variant: Variant, outcome: Outcome) -> Glimpse:
    stride = -(-variant.steps // _PLOTTED_STEPS)
    traces = np.array(
        [outcome.first_trace(start)[::stride] for start in range(len(variant.starts))]
    )
    lags = np.array(
        [
            [
                [autocorrelation(chain[:, i])[:_LAGS] for i in range(len(variant.parameters))]
                for chain in seeds
            ]
            for seeds in outcome.kept[:, :, :_PLOTTED_STEPS]
        ]
    )
    return Glimpse(
        quantities=outcome.quantities,
        trace_steps=np.arange(1.0, variant.steps + 1, stride),
        traces=traces,
        draws=outcome.kept[:, :, :: -(-outcome.kept.size // _PLOTTED_NUMBERS)].copy(),
        autocorrelation=lags.mean(axis=1).transpose(0, 2, 1),
        posterior=outcome.posterior,
        notes=outcome.notes,
    )
