"""What a claim is, and the thresholds that the rules share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from mhlab.pipeline.results import Results, only
from mhlab.reports.tables.seeds import over_seeds, per_seed
from mhlab.study.outcome import Outcome
from mhlab.study.spec import Study

ERRORS = 4  # A difference counts once it exceeds so many Monte Carlo errors.
CLOSE = 0.05  # Two laws are close within this total variation distance.
WORSE = 2  # A method does badly if it needs so many times the steps.
USABLE = 3  # A rule of thumb is fair if it costs at most so many times the steps.
SAFE_BAND = (0.15, 0.5)  # Of acceptance rates, as wang2016 advises.


@dataclass(frozen=True)
class Evidence:
    results: Results
    side_studies: Mapping[str, Study]
    side_outcomes: Mapping[str, Mapping[str, Outcome]]
    experiments: Mapping[str, pd.DataFrame]

    def exact(self, variant: str) -> pd.Series:
        return only(self.results.tables["exact"], variant=variant)

    def simulated(self, variant: str, start: str) -> pd.Series:
        return only(self.results.tables["summary"], variant=variant, start=start)

    def side_seeds(self, study: str) -> pd.DataFrame:
        variants = self.side_studies[study].variants
        return pd.concat(
            [per_seed(variants[name], o) for name, o in self.side_outcomes[study].items()],
            ignore_index=True,
        )

    def side_summary(self, study: str) -> pd.DataFrame:
        return over_seeds(self.side_seeds(study))


@dataclass(frozen=True)
class Finding:
    parts: Sequence[object]  # The truth of each part of the rule.
    evidence: str
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        return "holds" if all(self.parts) else "partly" if any(self.parts) else "fails"


@dataclass(frozen=True)
class Claim:
    name: str
    section: str
    statement: str
    rule: str
    judge: Callable[[Evidence], Finding]
    reading: str = ""  # Where our reading of the paper decides the verdict.
    see: tuple[str, ...] = ()  # Figures and general tables that show it.

    @property
    def study(self) -> str:
        return "chen2018" if self.name.startswith("C") else "wang2016"


def claim(
    name: str, section: str, statement: str, rule: str, reading: str = "", see: tuple[str, ...] = ()
) -> Callable[[Callable[[Evidence], Finding]], Claim]:
    return lambda judge: Claim(name, section, statement, rule, judge, reading, see)


def agrees(value: float, expected: float, mcse: float) -> bool:
    return bool(abs(value - expected) <= ERRORS * mcse)


def exceeds(first: pd.Series, second: pd.Series, column: str) -> bool:
    mcse = (first[f"{column}_mcse"] ** 2 + second[f"{column}_mcse"] ** 2) ** 0.5
    return bool(first[column] - second[column] > ERRORS * mcse)
