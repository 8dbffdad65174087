from importlib import import_module

from mhlab.files import write_text
from mhlab.pipeline.job import job
from mhlab.pipeline.results import Results

with job(globals()) as rule:
    report, verdict = import_module(f"mhlab.{rule.params.module}").write(Results(rule.input))
    write_text(rule.output.report, report)
    write_text(rule.output.verdict, verdict)
