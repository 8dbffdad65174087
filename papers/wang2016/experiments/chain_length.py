"""wang2016 does not state its chain length. Repeat its runs at several."""

from typing import Any

import pandas as pd

from mhlab.analysis.moments import Moments
from mhlab.sampler.chain import Chains
from mhlab.sampler.driving import Allocate, Identity, drive
from mhlab.study.building import build
from mhlab.study.results import Results
from mhlab.study.spec import Variant
from papers.lookup import dataset

LENGTHS = (500, 1_000, 2_000, 5_000, 10_000, 20_000)
SEEDS = 250


class _Prefixes:
    """Records each chain's mean and sd as it passes each length."""

    def __init__(self, burn_in: int, allocate: Allocate) -> None:
        self._burn_in = burn_in
        self.mean, self.sd = allocate((2, len(LENGTHS), SEEDS))

    def record(self, seeds: range, chains: Chains) -> None:
        chains.burn_in(self._burn_in)
        moments, done = Moments(), self._burn_in
        for row, length in enumerate(LENGTHS):
            for block in chains.blocks(length - done):
                moments.add(block)
            self.mean[row, seeds], self.sd[row, seeds] = moments.mean[:, 0], moments.sd[:, 0]
            done = length


def _prefixes(variant: Variant, start: str, columns: Any) -> pd.DataFrame:
    """The first of the study's own chains, cut short or run on."""
    index = list(variant.starts).index(start)
    chains = [Identity(index, variant.base_seed, n, n, variant.name, start) for n in range(SEEDS)]
    found = drive(
        build(variant, columns),
        chains,
        LENGTHS[-1],
        lambda allocate: _Prefixes(variant.burn_in, allocate),
        threads=1,
    ).recorder
    table = pd.DataFrame({"mean": found.mean.ravel(), "sd": found.sd.ravel()})
    steps = pd.Index(LENGTHS).repeat(SEEDS)
    return table.assign(steps=steps, variant=variant.name, start=start, parameter="theta")


def run(results: Results) -> pd.DataFrame:
    study, columns = results.studies["wang2016"], dataset(results, "wang2016").columns
    cases = dict.fromkeys((entry.variant, entry.start) for entry in study.published)
    tables = [_prefixes(study.variants[name], start, columns) for name, start in cases]
    return pd.concat(tables, ignore_index=True)
