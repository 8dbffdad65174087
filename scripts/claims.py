from mhlab.papers.claims.judging import judge_claims
from mhlab.pipeline.job import job, load, store
from mhlab.pipeline.results import Results
from mhlab.reports.tables.formats import write_tables
from mhlab.study.outcome import gather

with job(globals()) as rule:
    experiments = {
        name: table for path in rule.input.experiments for name, table in load(path).items()
    }
    side_outcomes = gather(map(load, rule.input.chains))
    judged = judge_claims(Results(rule.input), rule.params.side_studies, side_outcomes, experiments)
    write_tables(judged.tables, rule.output.tables)
    store(judged, rule.output.claims[0])
