import json

from mhlab.errors import InputError
from mhlab.files import write_text
from mhlab.pipeline.job import import_hooks, job

with job(globals()) as rule:
    figures: dict[str, dict[str, str]] = {}
    for module in rule.params.modules:
        for name, drawing in import_hooks(module).figures(rule.results).items():
            if name in figures:
                raise InputError(f"{figures[name]['module']} and {module} both draw {name}.")
            figures[name] = {"module": module, "caption": drawing.caption}
    tables = [name for name in rule.results.tables if not name.startswith("_")]
    write_text(rule.output[0], json.dumps({"tables": tables, "figures": figures}, indent=1))
