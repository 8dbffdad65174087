import json

from mhlab.files import write_text
from mhlab.pipeline.job import job
from mhlab.pipeline.provenance import provenance

with job(globals()) as rule:
    write_text(rule.output[0], json.dumps(provenance(rule.params.studies), indent=1))
