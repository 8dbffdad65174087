"""The report on a user's study."""

from pathlib import Path
from typing import Any

import pandas as pd

from mhlab.analysis import thresholds
from mhlab.model.parameters import variables_of
from mhlab.reports import answer
from mhlab.reports.figures.study import drawings
from mhlab.reports.findings import Findings
from mhlab.reports.remarks import remarks
from mhlab.reports.rendering import environment
from mhlab.reports.tables.formats import number
from mhlab.study.results import Report, select
from mhlab.study.spec import KEPT_SEEDS, Variant

MAX_ROWS = 60  # Of a table in the report: a page or so. The CSV file has them all.
# A longer vector is left to its forest plot. A derived one is the answer, and gets more room.
_LONGEST = {"derived": 40, "parameter": 6}
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def _estimates(findings: Findings, kind: str) -> pd.DataFrame:
    """As text, with the models' rows for one quantity together."""
    rows: dict[str, list[dict[str, Any]]] = {}
    for model in sorted(findings.fits, key=findings.worse.__contains__):
        label = model + " (worse)" * (model in findings.worse)
        table = select(findings.fits[model].estimates, kind=kind)
        variables = variables_of(list(table["parameter"]))
        short = [c for v in variables if len(v.columns) <= _LONGEST[kind] for c in v.columns]
        for row in table.iloc[short[: MAX_ROWS + 1]].to_dict("records"):
            key = {"parameter": row["parameter"], "model": label}
            rows.setdefault(row["parameter"], []).append(key | answer.figures_of(row))
    return pd.DataFrame([row for group in rows.values() for row in group])


def _distribution(given: Any) -> str:
    if isinstance(given, list):
        return ", ".join(map(_distribution, given))
    values = (
        f"{key}={value if isinstance(value, list) else number(value, 5)}"
        for key, value in given.items()
        if key != "distribution"
    )
    return f"{given['distribution']}({', '.join(values)})"


def _settings(variant: Variant) -> dict[str, Any]:
    proposal = variant.proposal
    words = [proposal.get("class") or proposal["proposal"].replace("_", " ")]
    words += [_distribution(proposal[key]) for key in ("step", "candidate") if key in proposal]
    words += ["unconstrained"] * (proposal.get("space") == "unconstrained")
    chains = len(variant.starts) * variant.seeds
    return vars(variant) | {"variant": variant.name, "proposal": ", ".join(words), "chains": chains}


def write(findings: Findings) -> Report:
    study, results = findings.study, findings.results
    paragraphs = answer.paragraphs(findings)
    notes = dict.fromkeys(note for summary in findings.summaries.values() for note in summary.notes)
    datasets = [results.data(study.name, name) for name in study.variants]
    readings = {repr(d.reading): d.reading for d in datasets if d and d.reading}
    markdown = (
        environment(Path(__file__).parent)
        .get_template("study.md.jinja")
        .render(
            study=study,
            findings=findings,
            said=paragraphs,
            estimates={kind: _estimates(findings, kind) for kind in _LONGEST},
            drawings=drawings(findings),
            tables=results.tables,
            notes=notes,
            remarks={
                name: " ".join(remarks(study.variants[name], summary))
                for name, summary in findings.summaries.items()
            },
            settings=pd.DataFrame(map(_settings, study.variants.values())),
            readings=readings.values(),
            separators=_SEPARATORS,
            thresholds=thresholds,
            kept_seeds=KEPT_SEEDS,
            max_rows=MAX_ROWS,
            listing=answer.listing,
            frame=pd.DataFrame,
        )
    )
    lines = [" ".join(sentences) for topic, sentences in paragraphs.items() if topic != "estimates"]
    lines[1:1] = paragraphs["estimates"]
    lines += [f"Note: {note}" for note in notes]
    return Report(markdown, "\n".join(filter(None, lines)), bool(findings.fits))
