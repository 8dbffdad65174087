"""The report on a user's study."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mhlab.analysis.convergence import thresholds
from mhlab.model.parameters import Parameter
from mhlab.model.variables import variables_of
from mhlab.reports import answer
from mhlab.reports.figures.study import drawings
from mhlab.reports.findings import Findings
from mhlab.reports.quoting import quote
from mhlab.reports.remarks import remarks
from mhlab.reports.rendering import environment
from mhlab.reports.tables.formats import number
from mhlab.study.results import Report, select
from mhlab.study.spec import KEPT_SEEDS, Variant

MAX_ROWS = 60  # Of a table in the report: a page or so. The CSV file has them all.
# A longer vector is left to its forest plot. A derived one is the answer, and gets more room.
_LONGEST = {"answer": 12, "derived": 40, "parameter": 6}
_MAKERS = ("mhlab", "numpy", "scipy", "numba")
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def _answer(findings: Findings) -> pd.DataFrame:
    """A row per quantity, and a column per model."""
    rows = [
        {"": f"{label} ({unit})" if unit else label}
        | {m: f"{t['median']} ({t['interval']})".removesuffix(" ()") for m, t in models.items()}
        for label, unit, models in answer.answers(findings, _LONGEST["answer"])
    ]
    return pd.DataFrame(rows)


def _estimates(findings: Findings, kind: str) -> pd.DataFrame:
    """As text, with the models' rows for one quantity together."""
    rows: dict[str, list[dict[str, Any]]] = {}
    for model in sorted(findings.fits, key=findings.worse.__contains__):
        label, fit = f"{model} (worse)" if model in findings.worse else model, findings.fits[model]
        table = select(fit.estimates, kind=kind)
        variables = variables_of(list(table["parameter"]))
        short = [c for v in variables if len(v.columns) <= _LONGEST[kind] for c in v.columns]
        for row in table.iloc[short[: MAX_ROWS + 1]].to_dict("records"):
            name = row["parameter"]
            shown = {"parameter": findings.title(name), "model": label} | answer.figures_of(row)
            prior = fit.assessment.prior.get(name)
            if prior is not None and prior.notna().all() and shown["interval"]:
                ends = np.quantile(prior, [0.025, 0.975], method="inverted_cdf")
                shown["prior"] = " to ".join(number(float(f"{end:.2g}")) for end in ends)
            rows.setdefault(name, []).append(shown)
    return pd.DataFrame([row for group in rows.values() for row in group])


def _declaration(parameter: Parameter) -> str:
    name, lower, upper = parameter.name, parameter.lower, parameter.upper
    if parameter.value is not None:
        return f"{name} = {parameter.value}"
    if lower is not None:
        name = f"{name} ≥ {lower:g}" if upper is None else f"{lower:g} ≤ {name}"
    name += f" ≤ {upper:g}" if upper is not None else ""
    details = [f"by {column}" for column in parameter.label_columns]
    if parameter.kind != "real":
        details.append(parameter.kind.replace("_", " "))
    return f"{name} ({', '.join(details)})" if details else name


def _settings(variant: Variant) -> dict[str, Any]:
    proposal = variant.proposal
    words = [proposal.get("class") or proposal["proposal"].replace("_", " ")]
    words += [
        f"{key}: {proposal[key]}" for key in ("step", "candidate", "space") if key in proposal
    ]
    return vars(variant) | {
        "variant": variant.name,
        "proposal": ", ".join(words).replace("'", ""),
        "chains": len(variant.starts) * variant.seeds,
    }


def write(findings: Findings) -> Report:
    study, results = findings.study, findings.results
    paragraphs = answer.paragraphs(findings)
    notes = dict.fromkeys(note for summary in findings.summaries.values() for note in summary.notes)
    datasets = [results.data(study.name, name) for name in study.variants]
    readings = {repr(d.reading): d.reading for d in datasets if d and d.reading}
    jinja = environment(Path(__file__).parent)
    jinja.filters["declaration"] = _declaration
    markdown = jinja.get_template("study.md.jinja").render(
        study=study,
        findings=findings,
        said=paragraphs,
        estimates={kind: _estimates(findings, kind) for kind in ("derived", "parameter")},
        answer=_answer(findings),
        quote=quote,
        versions=answer.listing(f"{name} {version(name)}" for name in _MAKERS),
        python=platform.python_version(),
        drawings=drawings(findings),
        tables=results.tables,
        notes=notes,
        remarks={name: " ".join(remarks(summary)) for name, summary in findings.summaries.items()},
        settings=pd.DataFrame(_settings(s.variant) for s in findings.summaries.values()),
        readings=readings.values(),
        separators=_SEPARATORS,
        thresholds=thresholds,
        kept_seeds=KEPT_SEEDS,
        max_rows=MAX_ROWS,
        listing=answer.listing,
        frame=pd.DataFrame,
    )
    lines = [" ".join(sentences) for topic, sentences in paragraphs.items() if topic != "estimates"]
    lines[1:1] = paragraphs["estimates"]
    lines += [f"Note: {note}" for note in notes]
    return Report(markdown, "\n".join(filter(None, lines)), bool(findings.fits))
