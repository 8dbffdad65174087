"""What the workflow's rules call. To add a table or a figure, add it here."""

from collections.abc import Iterable, Mapping

import pandas as pd

from mhlab.analysis.checks import assessment
from mhlab.errors import InputError
from mhlab.reports.figures.study import drawings
from mhlab.reports.findings import Findings
from mhlab.reports.study import report as report
from mhlab.reports.tables.exact import exact_rows, exact_tables
from mhlab.reports.tables.ranking import rank, stack, study_tables
from mhlab.reports.tables.ranking import seeds_table as seeds_table
from mhlab.reports.tables.summarising import summarise_variant
from mhlab.study.building import bind
from mhlab.study.results import Drawing, Results
from mhlab.study.spec import Study

exact, summarise = exact_rows, summarise_variant


def assess(study: Study, posterior: str, results: Results) -> assessment.Assessment | None:
    """From the draws of the best variant, if any has converged."""
    best = rank(study, posterior, results).iloc[0]
    if not best["converged"]:
        return None
    variant = study.variants[best["variant"]]
    dataset = results.data(study.name, variant.name)
    model = bind(variant, dataset.columns if dataset else None)
    draws = results.outcome(study.name, variant.name).kept_chains
    try:
        return assessment.assess(model, draws, variant.base_seed)
    except InputError as error:  # To leave out the draws that fail would flatter the model.
        cause = f"variant {variant.name}, of {variant.model}: {str(error).removesuffix('.')}"
        raise InputError(f"{cause}. Mend it for all the draws, which are in draws/.") from error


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
    return {name: pd.concat(found, ignore_index=len(found) > 1) for name, found in named.items()}


def figures(results: Results) -> dict[str, Drawing]:
    return drawings(Findings(results))
