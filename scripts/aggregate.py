from mhlab.files import write_text
from mhlab.pipeline.job import job
from mhlab.reports import steps
from mhlab.reports.tables.formats import to_csv
from mhlab.study.results import store

with job(snakemake) as results:
    store(steps.chain_tables(results), snakemake.output.tables)
    for study, path in zip(results.studies.values(), snakemake.output.seeds, strict=True):
        write_text(path, to_csv(steps.seeds_table(study, results)))
