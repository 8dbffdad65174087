from mhlab.pipeline.job import import_hooks, job
from mhlab.reports.figures.saving import save_figures

with job(globals()) as rule:
    drawings = import_hooks(rule.params.entry["module"]).figures(rule.results)
    drawn = ((name, drawings[name].draw()) for name in [rule.wildcards.figure])
    save_figures(drawn, rule.output[0].parent)
