"""What a saved run holds beside ArviZ's groups, so that `mhlab.load` can make it whole again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from mhlab import __version__
from mhlab.analysis.assessment import digest
from mhlab.analysis.prior import Prior
from mhlab.analysis.verdict import Verdict
from mhlab.arrays import Floats
from mhlab.library import records
from mhlab.library.job import Progress
from mhlab.model.binding import BoundModel
from mhlab.model.data import arrays_of
from mhlab.model.variables import Variable
from mhlab.proposals.base import Method
from mhlab.sampler.chain import Bookmark
from mhlab.sampler.report import ChainReport

GROUP = "mhlab"


class Results(NamedTuple):
    """All of a Run but its draws and its model."""

    names: Sequence[str]
    seed: int
    compiled: bool
    verdict: Verdict
    reports: Sequence[ChainReport]
    steps: range
    variables: tuple[Variable, ...]


class Outline(NamedTuple):
    """Of a model on its data: what its log density at the draws would not show."""

    is_prior: bool
    lower: Floats
    upper: Floats
    kinds: list[str]  # Per parameter.
    constraints: Floats
    unconstrained: bool
    digests: dict[str, str]  # Of the data columns that its functions read.

    @classmethod
    def of(cls, model: BoundModel, point: Floats) -> "Outline":
        support, arrays = model.support, arrays_of(model.data)
        kinds = ["real"] * support.dimension
        for block in support.blocks:
            kinds[block.places] = [block.kind] * block.size
        roles = model.functions if model.declared else ()
        calls = filter(None, [model.density_call, *map(model.call, roles)])
        read = {name for call in calls for name in call.columns_read(point)}
        return cls(
            isinstance(model, Prior),
            support.lower,
            support.upper,
            kinds,
            support.constraints,
            support.unconstrained,
            {name: digest(column) for name, column in arrays.items() if name in read},
        )


class Checkpoint(NamedTuple):
    """Where the chains stand."""

    proposal: Method | None  # None if it is the user's own, which `load` must be given again.
    proposal_name: str
    starts: Floats
    steps: int
    burn_in: int
    thin: int
    bookmarks: dict[range, Bookmark]

    @classmethod
    def of(cls, progress: Progress) -> "Checkpoint":
        job, proposal = progress.job, None
        try:
            records.encode(job.proposal)
            proposal = job.proposal
        except records.UnsaveableError:
            pass
        name = type(job.proposal).__name__
        return cls(proposal, name, job.starts, job.steps, job.burn_in, job.thin, progress.bookmarks)


def as_group(**parts: Any) -> xr.Dataset:
    """A row of bytes for each part that is not None."""
    rows = {
        name: (f"{name}_byte", np.frombuffer(records.encode(part), np.uint8))
        for name, part in parts.items()
        if part is not None
    }
    return xr.Dataset(rows, attrs={"version": __version__})


def parts_of(tree: xr.DataTree) -> dict[str, bytes]:
    """Another version's records may mean something else, so they are not read."""
    if GROUP not in tree.children or tree[GROUP].attrs.get("version") != __version__:
        return {}
    return {str(name): row.values.tobytes() for name, row in tree[GROUP].data_vars.items()}
