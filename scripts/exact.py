from mhlab.pipeline.job import job
from mhlab.reports import steps
from mhlab.study.storage import store

with job(globals()) as rule:
    store(steps.exact(rule.study, rule.results), rule.output[0])
