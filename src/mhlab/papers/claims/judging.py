"""Applies every claim's rule."""

from collections.abc import Mapping, Sequence

import pandas as pd

from mhlab.papers import catalogue
from mhlab.papers.claims import chen2018, wang2016_advice, wang2016_example
from mhlab.papers.claims.base import Evidence
from mhlab.papers.claims.judged import Judged
from mhlab.pipeline.results import Results
from mhlab.study.outcome import Outcome
from mhlab.study.spec import Study

CLAIMS = (*chen2018.CLAIMS, *wang2016_example.CLAIMS, *wang2016_advice.CLAIMS)


def judge_claims(
    results: Results,
    side_studies: Sequence[Study],
    side_outcomes: Mapping[str, Mapping[str, Outcome]],
    experiments: Mapping[str, pd.DataFrame],
) -> Judged:
    evidence = Evidence(
        results, {study.name: study for study in side_studies}, side_outcomes, experiments
    )
    findings = {claim: claim.judge(evidence) for claim in CLAIMS}
    rows = [
        {
            "study": claim.study,
            "claim": claim.name,
            "verdict": finding.verdict,
            "evidence": finding.evidence,
            "section": claim.section,
            "statement": claim.statement,
            "rule": claim.rule,
            "parts": ", ".join("met" if part else "not met" for part in finding.parts),
            "reading": claim.reading,
        }
        for claim, finding in findings.items()
    ]
    data = pd.concat(
        {name: results.data(name)[["y"]] for name in catalogue.PAPERS}, names=["study"]
    )
    prior_columns = [
        "variant",
        "seeds",
        "exact_mean",
        "exact_sd",
        "mean",
        "mean_mcse",
        "sd",
        "sd_mcse",
    ]
    tables = {
        "claims": pd.DataFrame(rows),
        "data": data.reset_index(level=0),
        "sensitivity_chain_length": experiments["sensitivity_chain_length"],
        "sensitivity_prior_location": evidence.side_summary("prior_location")[prior_columns],
        **{name: table for finding in findings.values() for name, table in finding.tables.items()},
    }
    own_tables = {claim.name: list(finding.tables) for claim, finding in findings.items()}
    return Judged(tables, own_tables, {claim.name: claim.see for claim in CLAIMS})
