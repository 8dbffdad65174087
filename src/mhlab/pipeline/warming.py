"""What jobs would otherwise each do for themselves, done once in the process that forks them."""

import io
from collections.abc import Iterator
from importlib import import_module


def warm_for_sampling() -> None:
    from mhlab.compiler.numba_internals import prepare_to_load

    for name in (
        "scipy.stats",
        "snakemake.io",
        "snakemake.iocontainers",
        "mhlab.pipeline.job",
        "mhlab.proposals.custom",
        "mhlab.study.checking",
        "mhlab.study.simulation",
    ):
        import_module(name)
    prepare_to_load()


def warm_for_reporting() -> Iterator[bool]:
    """In steps, in the order in which a run needs them, so that a job waits for one at most."""
    import numpy as np

    from mhlab.analysis.export import to_datatree

    to_datatree(np.zeros((1, 1, 1)), ["x"]).to_netcdf(engine="h5netcdf")
    yield True
    from matplotlib.figure import Figure

    yield True
    from mhlab.reports.figures.style import styled

    for name in ("steps", "rendering", "figures.saving"):
        import_module(f"mhlab.reports.{name}")
    yield True
    with styled():  # Finds the fonts, and loads what writes each format.
        figure = Figure(figsize=(1, 1))
        figure.text(0, 0, "x")
        for kind in ("png", "pdf"):
            figure.savefig(io.BytesIO(), format=kind)
    yield True
