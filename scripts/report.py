import json

from mhlab.files import write_text
from mhlab.pipeline.job import import_hooks, job
from mhlab.reports.rendering import write_report

with job(globals()) as rule:
    author = import_hooks("papers.report" if rule.results.papers else "mhlab.reports.steps")
    report = author.report(rule.results)
    write_report(report.markdown, rule.results.folder)
    verdict = {"text": report.verdict, "converged": bool(report.converged)}
    write_text(rule.output[-1], json.dumps(verdict, indent=1))
