"""wang2016 does not state its chain length. Judge its numbers at several."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from mhlab.analysis.moments import Moments
from mhlab.reports.tables.published import judge
from mhlab.sampler.chain import Chains, Control, generator
from mhlab.sampler.workers import Workers
from mhlab.study.building import build
from mhlab.study.spec import Study, Variant

LENGTHS = (500, 1_000, 2_000, 5_000, 10_000, 20_000)


def _prefixes(variant: Variant, start: str, columns: Any) -> pd.DataFrame:
    """The study's own chains, run on, and summarised at each length."""
    setup = build(variant, columns)
    begin = setup.starts[list(variant.starts).index(start)]
    rows: list[tuple[Any, ...]] = []

    def run_group(seeds: range, control: Control) -> None:
        streams = [generator(variant.base_seed, variant.name, start, seed) for seed in seeds]
        group, moments = Chains(setup, [begin] * len(seeds), streams, control), Moments()
        for _ in group.burn_in(variant.burn_in):
            pass
        for done, length in zip((variant.burn_in, *LENGTHS), LENGTHS, strict=False):
            for block in group.blocks(length - done):
                moments.add(block)
            rows.extend(
                (length, *pair) for pair in zip(moments.mean[:, 0], moments.sd[:, 0], strict=True)
            )

    Workers().run(run_group, variant.seeds, LENGTHS[-1], label=None)
    table = pd.DataFrame(rows, columns=["steps", "mean", "sd"])
    return table.assign(variant=variant.name, start=start, parameter=variant.parameters[0])


def run(studies: Mapping[str, Study], columns: Mapping[str | None, Any]) -> dict[str, pd.DataFrame]:
    study = studies["wang2016"]
    cases = dict.fromkeys((entry.variant, entry.start) for entry in study.published)
    variants = study.variants
    seeds = pd.concat(
        _prefixes(variants[name], start, columns[variants[name].data_digest])
        for name, start in cases
    )
    verdicts = pd.concat(
        {steps: judge(part, study.published) for steps, part in seeds.groupby("steps")},
        names=["steps"],
    )
    means = seeds.groupby(["variant", "start", "steps"], sort=False)["mean"]
    return {
        "sensitivity_chain_length": verdicts.reset_index(level=0).drop(columns="parameter"),
        "mean_by_length": means.agg(mean="mean", mean_mcse="sem", mean_spread="std").reset_index(),
    }
