"""The report on a user's study, and the verdict with which the command ends."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from mhlab.analysis.convergence import thresholds
from mhlab.reports.answer import answer_table, answers, estimates_table
from mhlab.reports.figures.study import drawings
from mhlab.reports.findings import Findings
from mhlab.reports.quoting import quote
from mhlab.reports.rendering import environment
from mhlab.study.results import Report, Results
from mhlab.study.spec import KEPT_SEEDS, Variant

_MAKERS = ("mhlab", "numpy", "scipy", "numba")


def _settings(variant: Variant) -> dict[str, Any]:
    proposal = variant.proposal
    words = [proposal.get("class") or proposal["proposal"].replace("_", " ")]
    words += [f"{k}: {v}" for k, v in proposal.items() if k not in ("proposal", "class", "file")]
    chains = len(variant.starts) * variant.seeds
    return vars(variant) | {"proposal": ", ".join(words).replace("'", ""), "chains": chains}


def report(results: Results) -> Report:
    findings = Findings(results)
    study, summaries = findings.study, findings.summaries.values()
    datasets = [results.data(study.name, name) for name in study.variants]
    jinja = environment(Path(__file__).parent)
    jinja.globals.update(
        study=study,
        findings=findings,
        answers=list(answers(findings, longest=2)),
        notes=dict.fromkeys(note for summary in summaries for note in summary.notes),
    )
    markdown = jinja.get_template("study.md.jinja").render(
        answer=answer_table(findings),
        estimates={kind: estimates_table(findings, kind) for kind in ("derived", "parameter")},
        tables=results.tables,
        drawings=drawings(findings),
        quote=quote,
        thresholds=thresholds,
        kept_seeds=KEPT_SEEDS,
        settings=pd.DataFrame(_settings(summary.variant) for summary in summaries),
        readings={repr(d.reading): d.reading for d in datasets if d and d.reading}.values(),
        versions=[f"{name} {version(name)}" for name in _MAKERS],
        python=platform.python_version(),
    )
    lines = jinja.get_template("verdict.txt.jinja").render().splitlines()
    verdict = "\n".join(dict.fromkeys(line.strip() for line in lines if line.strip()))
    return Report(markdown, verdict, bool(findings.fits))
