import json
from importlib import import_module

from mhlab.errors import InputError
from mhlab.files import write_text
from mhlab.pipeline.job import job
from mhlab.reports import steps
from mhlab.study.results import store

with job(snakemake) as results:
    catalogue = snakemake.params.catalogue
    results.tables |= steps.tables(results)
    claims = [import_module(f"papers.{name}.claims") for name in catalogue.having("claims")]
    results.tables = steps.join([results.tables, *(paper.tables(results) for paper in claims)])
    store(results.tables, snakemake.output.tables)

    figures: dict[str, dict[str, str]] = {}
    drawn = [f"papers.{name}.figures" for name in catalogue.having("figures")]
    for module in drawn if catalogue.papers else [steps.__name__]:
        for name, drawing in import_module(module).figures(results).items():
            if name in figures:
                raise InputError(f"{figures[name]['module']} and {module} both draw {name}.")
            figures[name] = {"module": module, "caption": drawing.caption}
    tables = [name for name, table in results.tables.items() if len(table) and name[0] != "_"]
    contents = json.dumps({"tables": tables, "figures": figures}, indent=1)
    write_text(snakemake.output.contents, contents)
