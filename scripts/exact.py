from mhlab.pipeline.job import job, load_columns, store
from mhlab.reports.tables.exact_rows import exact_tables

with job(globals()) as rule:
    study, variants = rule.params.job
    store(exact_tables(study, variants, load_columns(rule.input.data)), rule.output[0])
