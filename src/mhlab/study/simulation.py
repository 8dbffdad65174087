"""Runs a range of a variant's seeds from every start, keeping summaries and a few draws."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from mhlab.analysis.moments import Moments
from mhlab.analysis.quadrature import posterior
from mhlab.errors import SlowModelWarning
from mhlab.sampler.chain import Chains, Control, generator
from mhlab.sampler.workers import Workers
from mhlab.study.building import build
from mhlab.study.derived import Derived
from mhlab.study.outcome import Outcome
from mhlab.study.spec import KEPT_SEEDS, Variant


def simulate(
    variant: Variant, columns: Mapping[str, Any] | None, seeds: range, threads: int
) -> Outcome:
    with warnings.catch_warnings(record=True, action="always", category=SlowModelWarning) as caught:
        setup = build(variant, columns)
        derived = Derived(variant.model, setup.target)
        chains = len(variant.starts) * len(seeds)
        workers = Workers.choose(setup, chains, variant.steps, threads)
        if derived.names and not derived.compiled.code.compiled and workers.kind == "threads":
            workers = Workers()
    notes = [str(note.message) for note in caught or () if note.category is SlowModelWarning]
    outcome = Outcome.empty(variant, derived.names, seeds, notes, workers.empty)
    start_names = list(variant.starts)

    def run_group(indices: range, control: Control) -> None:
        starts, rows = np.divmod(indices, len(seeds))
        pairs = [(start, seeds[row]) for start, row in zip(starts.tolist(), rows, strict=True)]
        streams = [
            generator(variant.base_seed, variant.name, start_names[s], seed) for s, seed in pairs
        ]
        group = Chains(setup, [setup.starts[start] for start, _ in pairs], streams, control)

        done = 0
        for block in group.burn_in(variant.burn_in):
            for (start, seed), chain in zip(pairs, block, strict=True):
                if seed == 0:
                    outcome.first_burn_in[start, done:][: len(chain)] = chain
            done += block.shape[1]

        moments, done = Moments(), 0
        for block in map(derived.append_to, group.blocks(variant.draws)):
            moments.add(block)
            for (start, seed), chain in zip(pairs, block, strict=True):
                if seed < KEPT_SEEDS:
                    outcome.kept[start, seed - seeds.start, done:][: len(chain)] = chain
            done += block.shape[1]
        outcome.mean[starts, rows], outcome.sd[starts, rows] = moments.mean, moments.sd
        outcome.last[starts, rows] = block[:, -1]
        outcome.acceptance[starts, rows] = group.acceptance_rate
        outcome.stuck[starts, rows] = ~group.left_start | ~moments.sd.any(axis=1)
        outcome.evaluations[starts, rows] = group.evaluations

    workers.run(run_group, chains, variant.steps, variant.name, delay=10.0)
    if seeds.start == 0 and len(variant.parameters) == 1:
        outcome.posterior = posterior(setup.target, np.array(list(variant.starts.values())))
    return outcome
