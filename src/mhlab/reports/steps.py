"""What the workflow's rules call. To add a table or a figure, add it here."""

from collections.abc import Iterable, Mapping

import pandas as pd

from mhlab.analysis.checks import assessment
from mhlab.reports.figures.study import drawings
from mhlab.reports.findings import Findings
from mhlab.reports.study import write
from mhlab.reports.tables import ranking
from mhlab.reports.tables.exact import exact_rows, exact_tables
from mhlab.reports.tables.ranking import rank, stack, study_tables
from mhlab.reports.tables.summarising import summarise_variant
from mhlab.study.building import bind
from mhlab.study.results import Drawing, Report, Results
from mhlab.study.spec import Study

exact, summarise, seeds_table = exact_rows, summarise_variant, ranking.seeds_table


def assess(study: Study, posterior: str, results: Results) -> assessment.Assessment | None:
    """From the draws of the best variant, if any has converged."""
    best = rank(study, posterior, results).iloc[0]
    if not best["converged"]:
        return None
    variant = study.variants[best["variant"]]
    dataset = results.data(study.name, variant.name)
    model = bind(variant, dataset.columns if dataset else None)
    draws = results.outcome(study.name, variant.name).kept_chains
    return assessment.assess(model, draws, variant.base_seed)


def chain_tables(results: Results) -> dict[str, pd.DataFrame]:
    parts = {name: study_tables(study, results) for name, study in results.studies.items()}
    return {
        name: stack({study: part[name] for study, part in parts.items()}, "study")
        for name in next(iter(parts.values()))
    }


def tables(results: Results) -> dict[str, pd.DataFrame]:
    found = exact_tables(results)
    if not results.papers:
        findings = Findings(results)
        own = {name: findings.stacked(name) for name in ("checks", "sensitivity", "curves")}
        for name, table in {"models": findings.compare_models(), **own}.items():
            if len(table):
                found[name] = stack({findings.study.name: table}, "study")
    return found


def join(parts: Iterable[Mapping[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """Where several papers give a table of one name, they become one."""
    named: dict[str, list[pd.DataFrame]] = {}
    for part in parts:
        for name, table in part.items():
            named.setdefault(name, []).append(table)
    return {
        name: pd.concat(found, ignore_index=True) if len(found) > 1 else found[0]
        for name, found in named.items()
    }


def figures(results: Results) -> dict[str, Drawing]:
    return drawings(Findings(results))


def report(results: Results) -> Report:
    return write(Findings(results))
