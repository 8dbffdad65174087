"""Runs a study's steps in this process, which is much quicker than through Snakemake."""

from contextlib import chdir
from functools import cache

from mhlab.reports import steps
from mhlab.reports.figures.saving import save_figures
from mhlab.reports.rendering import write_report
from mhlab.study.dataset import load_dataset
from mhlab.study.loading import load_study
from mhlab.study.simulation import simulate


class Studied:
    """Stands in for `Results`."""

    def __init__(self, path, **replaced):
        self.study = study = load_study(path, **replaced)
        self.studies, self.papers, variants = {study.name: study}, {}, study.variants

        def run(_, name):
            dataset, variant = self.data(_, name), variants[name]
            return simulate(variant, dataset and dataset.columns, range(variant.seeds), 1)

        self.data = cache(lambda _, name: variants[name].data and load_dataset(variants[name].data))
        self.outcome = cache(run)
        self.summary = cache(lambda _, n: steps.summarise(variants[n], self.outcome(_, n), 1))
        self.assessment = cache(lambda _, model: steps.assess(study, model, self))
        self.exact = cache(lambda _: steps.exact(study, self))
        with chdir(study.folder):
            self.tables = steps.chain_tables(self)
            self.tables |= steps.tables(self)
        self.figures, self.report = steps.figures(self), steps.report(self)

    def write(self, folder):
        drawn = ((name, drawing.draw()) for name, drawing in self.figures.items())
        save_figures(drawn, folder / "figures")
        write_report(self.report.markdown, folder)
