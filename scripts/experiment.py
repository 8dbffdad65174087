from mhlab.pipeline.job import import_hooks, job
from mhlab.study.storage import store

with job(globals()) as rule:
    name = f"papers.{rule.wildcards.paper}.experiments.{rule.wildcards.experiment}"
    store(import_hooks(name).run(rule.results), rule.output[0])
