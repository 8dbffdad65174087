from mhlab.pipeline.job import job
from mhlab.reports.tables.formats import write_tables

with job(globals()) as rule:
    write_tables(rule.results.tables, rule.output)
