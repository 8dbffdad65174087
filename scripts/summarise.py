from mhlab.pipeline.job import job
from mhlab.reports import steps
from mhlab.study.storage import store

with job(globals()) as rule:
    variant = rule.params.variant
    outcome = rule.results.outcome(rule.study.name, variant.name)
    store(steps.summarise(variant, outcome, rule.threads), rule.output[0])
