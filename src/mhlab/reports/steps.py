"""What the workflow's rules call. To add a table or a figure, add it here."""

from typing import Any

import pandas as pd

from mhlab.reports.figures.study import drawings
from mhlab.reports.study import write
from mhlab.reports.tables.comparison import comparison_tables
from mhlab.reports.tables.exact_rows import exact_tables
from mhlab.reports.tables.study_summary import StudySummary, combine
from mhlab.reports.tables.summarising import summarise_study, summarise_variant
from mhlab.study.outcome import Outcome
from mhlab.study.results import Drawing, Report, Results
from mhlab.study.spec import Study, Variant


def _summaries(results: Results) -> list[StudySummary]:
    return [summarise_study(study, results) for study in results.studies.values()]


def summarise(variant: Variant, outcome: Outcome, threads: int) -> Any:
    return summarise_variant(variant, outcome, threads)


def exact(study: Study, results: Results) -> Any:
    fixed = [v for v in study.variants.values() if v.proposal["proposal"] != "auto"]
    variants = [variant for variant in fixed if len(variant.parameters) == 1]
    data = {v.data_digest: results.data(study.name, v.name) for v in variants}
    return exact_tables(study.name, variants, {key: d and d.columns for key, d in data.items()})


def assess(study: Study, posterior: str, results: Results) -> Any:
    return None


def chain_tables(results: Results) -> dict[str, pd.DataFrame]:
    summaries = _summaries(results)
    return {name: combine(summaries, name) for name in summaries[0].tables}


def seeds_table(study: Study, results: Results) -> pd.DataFrame:
    return summarise_study(study, results).seeds


def tables(results: Results) -> dict[str, pd.DataFrame]:
    return comparison_tables(_summaries(results), list(map(results.exact, results.studies)))


def figures(results: Results) -> dict[str, Drawing]:
    (summary,) = _summaries(results)
    return {name: Drawing(draw, name.rpartition(".")[2]) for name, draw in drawings(summary)}


def report(results: Results) -> Report:
    (summary,) = _summaries(results)
    return write(summary, results)
