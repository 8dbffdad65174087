from importlib import import_module
from pathlib import Path

from mhlab.pipeline.job import job
from mhlab.pipeline.results import Results
from mhlab.reports.figures.saving import save_figures

with job(globals()) as rule:
    drawing = import_module(f"mhlab.{rule.params.module}")
    save_figures(drawing.draw(Results(rule.input)), Path(rule.output[0]).parent)
