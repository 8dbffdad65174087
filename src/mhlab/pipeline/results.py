"""A finished run's work files, as the figures, the claims and the report read them."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from mhlab.pipeline.job import load
from mhlab.reports.tables.comparison import comparison_tables
from mhlab.reports.tables.study_summary import StudySummary, combine


class Results:
    def __init__(self, inputs: Any) -> None:
        """`inputs` is a rule's named input: summaries, exact, and perhaps data and claims."""
        self._inputs = inputs
        summaries: list[StudySummary] = [load(path) for path in inputs.summaries]
        self.studies = {summary.study.name: summary for summary in summaries}
        self.tables = {name: combine(summaries, name) for name in summaries[0].tables}
        self.tables |= comparison_tables(summaries, [load(path) for path in inputs.exact])

    @cached_property
    def claims(self) -> Any:
        return load(self._inputs.claims[0])

    def data(self, study: str) -> pd.DataFrame:
        """The table behind a study's first variant."""
        wanted = next(iter(self.studies[study].study.variants.values())).data_digest
        (path,) = (path for path in self._inputs.data if Path(path).stem == wanted)
        return pd.DataFrame(load(path)["table"])


def select(table: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows with these values. A list allows any of its items."""
    for column, value in wanted.items():
        table = table[table[column].isin(value if isinstance(value, list) else [value])]
    return table


def only(table: pd.DataFrame, **wanted: Any) -> pd.Series:
    ((_, row),) = select(table, **wanted).iterrows()
    return row
