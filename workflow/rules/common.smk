import json
from pathlib import Path


def memory_for_inputs(wildcards, input):
    """The libraries, and a few working copies of what the job reads."""
    return 1000 + 4 * input.size_mb


def outcomes(variants):
    """The inputs behind `results.outcome`."""
    return {
        "chains": each(rules.chains.output.seeds, plan.batches(variants)),
        "draws": each(rules.draws.output, variants),
    }


def listed(wildcards):
    """The tables and figures that the checkpoint found."""
    found = json.loads(Path(checkpoints.contents.get().output[0]).read_bytes())
    tables = [{"table": name} for name in found["tables"]]
    figures = [{"figure": name} for name in found["figures"]]
    lifecycle.claim(rules.table, tables)
    lifecycle.claim(rules.figure, figures)
    return each(rules.table.output, tables) + each(rules.figure.output, figures)


def figure_entry(wildcards, input):
    """The module that draws a figure, and its caption."""
    with open(input.contents[0], "rb") as file:  # Snakemake waits if this very name is missing.
        return json.load(file)["figures"][wildcards.figure]
