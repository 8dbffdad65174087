"""All that the tables, the figures and the report need to know about one study's chains."""

from dataclasses import dataclass

import pandas as pd

from mhlab.analysis.posterior import Posterior
from mhlab.arrays import Floats
from mhlab.study.spec import Study


@dataclass(frozen=True)
class Glimpse:
    """Enough of a variant's draws to plot, of a size that does not grow with the run."""

    quantities: tuple[str, ...]
    trace_steps: Floats
    traces: Floats  # (start, step, parameter): seed 0, with its burn-in.
    draws: Floats  # (start, seed, draw, quantity)
    autocorrelation: Floats  # (start, lag, parameter), averaged over the kept seeds.
    posterior: Posterior | None
    notes: list[str]


@dataclass(frozen=True)
class StudySummary:
    study: Study
    seeds: pd.DataFrame
    diagnostics: pd.DataFrame  # A row per variant and quantity, converged or not.
    tables: dict[str, pd.DataFrame]
    glimpses: dict[str, Glimpse]


def combine(summaries: list[StudySummary], name: str) -> pd.DataFrame:
    """One table for all the studies, which are named in its first column."""
    tables = {summary.study.name: summary.tables[name] for summary in summaries}
    filled = {key: table for key, table in tables.items() if len(table)} or tables
    return pd.concat(filled, names=["study"]).reset_index(level=0).reset_index(drop=True)
