import json
from importlib import import_module
from pathlib import Path

from mhlab.pipeline.job import job
from mhlab.reports.figures.saving import save_figures
from mhlab.study.loading import member

with job(snakemake) as results:
    figures = json.loads(Path(snakemake.input.contents).read_bytes())["figures"]
    wanted = member(snakemake.wildcards.figure, figures, "figure")
    drawings = import_module(figures[wanted]["module"]).figures(results)
    drawn = ((name, drawings[name].draw()) for name in [wanted])
    save_figures(drawn, Path(snakemake.output.png).parent)
