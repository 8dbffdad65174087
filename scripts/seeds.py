from mhlab.files import write_text
from mhlab.pipeline.job import job
from mhlab.reports import steps
from mhlab.reports.tables.formats import to_csv

with job(globals()) as rule:
    write_text(rule.output[0], to_csv(steps.seeds_table(rule.study, rule.results)))
