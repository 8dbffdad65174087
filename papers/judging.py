"""What a claim is, and how it gets its verdict.

A rule is a list of parts, and a part sets one number against one threshold. A simulated number
decides nothing unless it is well clear of its threshold, so that noise cannot give a verdict.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from mhlab.study.results import Results
from papers.estimates import ERRORS, Estimate

# The papers say "close", "poor" and "well". These are our numbers for those words.
CLOSE = 0.05  # In total variation: no event's probability is off by more.
WORSE = 2  # Times the steps.
ACCURATE = 0.1  # The RMSE of a run's mean, in posterior sds: what 100 independent draws give.

RUN, STATED = "run in the paper", "only stated"
UNCOUNTED = "true by algebra"


@dataclass(frozen=True)
class Part:
    test: str
    found: Estimate
    relation: Literal["above", "below"]
    threshold: float
    case: str = ""  # Where the paper can be read in two ways, each gets its own verdict.

    @property
    def rule(self) -> str:
        case = f" ({self.case})" if self.case else ""
        return f"{self.test}{case}: {self.relation} {self.threshold:g}."

    @property
    def outcome(self) -> str:
        margin = self.found.value - self.threshold
        if not abs(margin) > ERRORS * self.found.mcse:
            return "undecided"
        return "met" if (margin > 0) == (self.relation == "above") else "not met"


def above(test: str, found: Estimate | float, threshold: float, case: str = "") -> Part:
    return Part(test, _as_estimate(found), "above", threshold, case)


def below(test: str, found: Estimate | float, threshold: float, case: str = "") -> Part:
    return Part(test, _as_estimate(found), "below", threshold, case)


def _as_estimate(found: Estimate | float) -> Estimate:
    return found if isinstance(found, Estimate) else Estimate(found)


def verdict(parts: Sequence[Part]) -> str:
    outcomes = {part.outcome for part in parts}
    if not outcomes:
        return UNCOUNTED
    if "undecided" in outcomes:
        return "undecided"
    return "partly" if len(outcomes) > 1 else "holds" if "met" in outcomes else "fails"


@dataclass(frozen=True)
class Finding:
    parts: Sequence[Part]  # Only what could go against the paper, and no test of our own code.
    evidence: str
    further: str  # How far the claim carries. It has no say in the verdict.
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    caveat: str = ""  # One sentence that a reader of the verdict alone must not miss.


@dataclass(frozen=True)
class Claim:
    name: str
    basis: str  # RUN or STATED.
    section: str
    title: str
    statement: str  # In our words, with the paper's hedges and numbers.
    reading: str  # What we had to decide in order to test it.
    judge: Callable[[Results], Finding]


def claim(
    name: str, basis: str, *, section: str, title: str, statement: str, reading: str = ""
) -> Callable[[Callable[[Results], Finding]], Claim]:
    return lambda judge: Claim(name, basis, section, title, statement, reading, judge)


def judge_claims(study: str, claims: Sequence[Claim], results: Results) -> dict[str, pd.DataFrame]:
    """The tables `claims` and `claim_parts`, and the evidence that the claims bring."""
    verdicts: list[dict[str, Any]] = []
    parts: list[dict[str, Any]] = []
    evidence: dict[str, pd.DataFrame] = {}
    for each in claims:
        finding, key = each.judge(results), {"study": study, "claim": each.name}
        evidence |= finding.tables
        cases = dict.fromkeys(part.case for part in finding.parts if part.case)
        by_case = {case: verdict([p for p in finding.parts if p.case == case]) for case in cases}
        verdicts.append(
            key
            | {"verdict": verdict(finding.parts)}
            | {"by_reading": "; ".join(f"{found} ({case})" for case, found in by_case.items())}
            | {name: getattr(each, name) for name in ("basis", "section", "title", "statement")}
            | {"rule": " ".join(part.rule for part in finding.parts)}
            | {"parts": ", ".join(part.outcome for part in finding.parts)}
            | {"caveat": finding.caveat, "evidence": finding.evidence, "further": finding.further}
            | {"reading": each.reading, "tables": " ".join(finding.tables)}
        )
        parts += [
            key
            | {"case": part.case, "test": part.test}
            | {"found": part.found.value, "found_mcse": part.found.mcse or np.nan}
            | {"relation": part.relation, "threshold": part.threshold, "outcome": part.outcome}
            for part in finding.parts
        ]
    return {"claims": pd.DataFrame(verdicts), "claim_parts": pd.DataFrame(parts), **evidence}
