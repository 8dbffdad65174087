from mhlab.pipeline.job import job, load
from mhlab.reports.tables.formats import write_tables
from mhlab.reports.tables.study_summary import combine

with job(globals()) as rule:
    summaries = [load(path) for path in rule.input.summaries]
    write_tables({name: combine(summaries, name) for name in summaries[0].tables}, rule.output)
