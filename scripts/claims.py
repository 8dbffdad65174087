from mhlab.pipeline.job import import_hooks, job
from mhlab.study.storage import store

with job(globals()) as rule:
    claims = import_hooks(f"papers.{rule.wildcards.paper}.claims")
    store(claims.tables(rule.results), rule.output[0])
