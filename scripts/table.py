from mhlab.pipeline.job import job
from mhlab.reports.tables.formats import write_tables
from mhlab.study.loading import member

with job(snakemake) as results:
    member(snakemake.wildcards.table, results.tables, "table")
    write_tables(results.tables, snakemake.output)
