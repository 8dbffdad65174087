"""The estimates as text: which of them make the answer, and how many digits each gets."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mhlab.analysis.convergence.verdict import to_within
from mhlab.reports.findings import Findings
from mhlab.reports.tables.formats import number, rounded

_QUANTITIES, _MODELS = 6, 3  # In the answer, at most. The tables have the rest.
# A longer vector is left to its forest plot. A derived one is the answer, and gets more room.
_LONGEST = {"answer": 12, "derived": 40, "parameter": 6}


class Estimate(NamedTuple):
    median: str
    interval: str = ""
    mean: str = ""

    def __str__(self) -> str:
        return f"{self.median} ({self.interval})" if self.interval else self.median


def _estimate(row: Any) -> Estimate:
    """With as many digits as its interval warrants."""
    if np.isnan(row["q50"]):
        return Estimate("undefined (NaN at some draws)")
    if row["yes_or_no"]:
        percent = 100 * row["mean"]  # Near 0 or 100 it gets decimals, so as not to look certain.
        return Estimate(f"{rounded(percent, min(percent, 100 - percent))}% likely")
    values = row["q2.5"], row["q50"], row["q97.5"]
    finite = [value for value in values if np.isfinite(value)]
    scale = (finite[-1] / 2 - finite[0] / 2) / max(len(finite) - 1, 1) if finite else 0.0

    def shown(value: float) -> str:
        # The low end of a long-tailed positive quantity would otherwise round to zero.
        return rounded(value, min(scale, value) if row["q2.5"] > 0 else scale)

    whole = all(abs(value) < 1e9 and value % 1 == 0 for value in values)
    low, median, high = (f"{value:,.0f}" if whole else shown(value) for value in values)
    return Estimate(median, f"{low} to {high}", shown(row["mean"]))


class Answer(NamedTuple):
    label: str
    unit: str
    by_model: dict[str, Estimate]


def answers(findings: Findings, longest: int) -> Iterator[Answer]:
    """What the user derived, or else the parameters.

    Of a vector past `longest`, only the lowest and the highest entry. A worse model is left out.
    """
    remarks: dict[str, str] = {}
    models = [model for model in findings.fits if model not in findings.worse][:_MODELS]
    tables = {}
    for model in models:
        under = f" under {model}" if len(models) > 1 else ""
        variables = findings.fits[model].rows("derived") or findings.fits[model].rows("parameter")
        tables[model] = pd.concat(variables.values())
        for rows in list(variables.values())[:_QUANTITIES]:
            order = rows["mean" if rows["yes_or_no"].all() else "q50"].sort_values().index
            ends = {order[0]: f" (the lowest{under})", order[-1]: f" (the highest{under})"}
            remarks |= dict.fromkeys(rows.index, "") if len(rows) <= longest else ends
    for name, remark in remarks.items():
        found = {
            m: _estimate(table.loc[name]) for m, table in tables.items() if name in table.index
        }
        yield Answer(findings.label(name) + remark, findings.unit(name), found)


def answer_table(findings: Findings) -> pd.DataFrame:
    """A row per quantity, and a column per model."""
    return pd.DataFrame(
        {"": f"{label} ({unit})" if unit else label} | {m: str(e) for m, e in by_model.items()}
        for label, unit, by_model in answers(findings, _LONGEST["answer"])
    )


def estimates_table(findings: Findings, kind: str) -> pd.DataFrame:
    """Of the "derived" quantities or each "parameter", with the models' rows for one together."""
    shown: dict[str, list[dict[str, Any]]] = {}
    for model in sorted(findings.fits, key=findings.worse.__contains__):
        label, fit = f"{model} (worse)" if model in findings.worse else model, findings.fits[model]
        short = [rows for rows in fit.rows(kind).values() if len(rows) <= _LONGEST[kind]]
        for name, row in (pair for rows in short for pair in rows.iterrows()):
            estimate, prior = _estimate(row), fit.assessment.prior.get(name)
            cells = {"parameter": findings.title(name), "model": label, **estimate._asdict()}
            if prior is not None and prior.notna().all() and estimate.interval:
                ends = np.quantile(prior, [0.025, 0.975], method="inverted_cdf")
                texts = (to_within(end, np.ptp(ends), least=2) for end in ends)
                cells["prior"] = " to ".join(number(float(end), max(len(end), 4)) for end in texts)
            shown.setdefault(name, []).append(cells)
    return pd.DataFrame([cells for group in shown.values() for cells in group])
