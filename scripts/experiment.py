from importlib import import_module

from mhlab.pipeline.job import job, load_columns, store

with job(globals()) as rule:
    experiment = import_module(f"mhlab.papers.experiments.{rule.params.experiment}")
    studies = {study.name: study for study in rule.params.studies}
    store(experiment.run(studies, load_columns(rule.input.data)), rule.output[0])
