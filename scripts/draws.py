import numpy as np

from mhlab.analysis.export import save, to_datatree
from mhlab.pipeline.job import job
from mhlab.study.storage import load

with job(globals()) as rule:
    kept = np.concatenate([np.load(path, mmap_mode="r") for path in rule.input["kept"]], axis=1)
    starts = [start for start in rule.params.variant.starts for _ in kept[0]]
    quantities = load(rule.input["chains"][0]).quantities
    chains = kept.reshape(-1, *kept.shape[2:])
    save(to_datatree(chains, quantities, {"start": starts}), rule.output[0])
