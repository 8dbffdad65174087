import json

from mhlab.files import write_text
from mhlab.pipeline.job import job
from mhlab.pipeline.provenance import provenance

with job(globals()) as rule:
    record = provenance(rule.params.job.catalogue, rule.params.receipts)
    write_text(rule.output[0], json.dumps(record, indent=1))
