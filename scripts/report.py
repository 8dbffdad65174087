import json
from importlib import import_module
from pathlib import Path

from mhlab.files import write_text
from mhlab.pipeline.job import job
from mhlab.pipeline.provenance import provenance
from mhlab.reports.rendering import write_report

with job(snakemake) as results:
    author = import_module("papers.report" if results.papers else "mhlab.reports.steps")
    report = author.report(results)
    record = provenance(snakemake.params.catalogue, snakemake.params.footprint.hashes)
    verdict = {"text": report.verdict, "converged": bool(report.converged)}
    write_text(snakemake.output.provenance, json.dumps(record, indent=1))
    write_text(snakemake.output.verdict, json.dumps(verdict, indent=1))
    write_report(report.markdown, Path(snakemake.output.markdown).parent)
