from mhlab.pipeline.job import job
from mhlab.reports import steps
from mhlab.study.storage import store

with job(globals()) as rule:
    store(steps.assess(rule.study, rule.params.posterior, rule.results), rule.output[0])
