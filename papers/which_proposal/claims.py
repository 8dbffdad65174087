"""Our own comparison of the proposals. It judges no claim of a paper, and ends in advice."""

import pandas as pd

from mhlab.study.results import Results, only
from papers.estimates import Estimate, average, in_row
from papers.which_proposal.measuring import (
    MIN_ESS,
    STUDY,
    TIE_ERRORS,
    efficiencies,
    tuned_setting,
    worst,
)


def _race(results: Results) -> pd.DataFrame:
    rows = []
    for name, variant in results.side_studies[STUDY].variants.items():
        outcome, (target, _, method) = results.outcome(STUDY, name), name.partition(".")
        moments, setting = efficiencies(outcome, target), tuned_setting(variant)
        per_cost = worst(moments.values())
        most_per_cost = per_cost.value + TIE_ERRORS * per_cost.mcse
        rows.append(
            {"target": target, "method": method, "dimension": len(outcome.quantities)}
            | {"scale": variant.proposal[setting]["scale"] if setting else None}
            | {"steps": variant.steps, "seeds": variant.seeds}
            | average(outcome.acceptance[0]).columns("acceptance")
            | moments["mean"].columns("for_mean")
            | moments["square"].columns("for_square")
            | per_cost.columns("ess_per_cost")
            | {"explored": most_per_cost * outcome.cost.mean() >= MIN_ESS}
        )
    return pd.DataFrame(rows)


def _best(rows: pd.DataFrame) -> tuple[str, Estimate]:
    """The best method with any that cannot be told from it, and the best efficiency."""
    found = {row["method"]: in_row(row, "ess_per_cost") for _, row in rows.iterrows()}
    best = max(found.values(), key=lambda estimate: estimate.value)
    gaps = {method: (best / estimate).log() for method, estimate in found.items()}
    return " ".join(m for m, gap in gaps.items() if gap.value <= TIE_ERRORS * gap.mcse), best


def _advice(target: str, rows: pd.DataFrame) -> dict[str, object]:
    ranked = rows[rows["explored"]]
    use, best = _best(ranked)
    of_papers, best_of_papers = _best(ranked.dropna(subset="scale"))
    walk = in_row(only(rows, method="walk"), "ess_per_cost")
    return {
        "target": target,
        "use": use,
        **best.columns("ess_per_cost"),
        **(best / walk).columns("gain_over_walk"),
        "best_of_papers": of_papers,
        **best_of_papers.columns("papers_ess_per_cost"),
    }


def tables(results: Results) -> dict[str, pd.DataFrame]:
    table = _race(results)
    advice = [_advice(target, rows) for target, rows in table.groupby("target", sort=False)]
    return {"which_proposal": table, "advice": pd.DataFrame(advice)}
