import numpy as np
import pandas as pd

from mhlab.analysis.export import save, to_datatree
from mhlab.pipeline.job import job

with job(snakemake):
    kept = np.concatenate([np.load(path, mmap_mode="r") for path in snakemake.input.kept], axis=1)
    starts = [start for start in snakemake.params.variant.starts for _ in kept[0]]
    first = pd.read_pickle(snakemake.input.chains[0])
    chains = kept.reshape(-1, *kept.shape[2:])
    tree = to_datatree(chains, first.quantities, {"start": starts}, len(first.parameters))
    save(tree, snakemake.output[0])
