from mhlab.pipeline.job import job
from mhlab.pipeline.results import Results
from mhlab.reports.tables.formats import write_tables

with job(globals()) as rule:
    write_tables(Results(rule.input).tables, rule.output)
