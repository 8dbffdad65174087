"""What a saved run holds beside ArviZ's groups, so that `mhlab.load` can make it whole again."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from mhlab import __version__
from mhlab.analysis.assessment import digests
from mhlab.analysis.job import Job, Progress
from mhlab.analysis.prior import Prior
from mhlab.arrays import Floats
from mhlab.library import records
from mhlab.model.binding import BoundModel
from mhlab.model.support import Support
from mhlab.sampler.chain import Bookmark

_GROUP = "mhlab"


@dataclass
class Saved:
    results: dict[str, Any]  # The Run's fields, but for its arrays and its model.
    # What the model's log density at the draws would not show.
    support: Support | None = None
    digests: dict[str, str] = field(default_factory=dict)  # Of the columns that it reads.
    is_prior: bool = False
    # Where the chains stand. The job lacks its model, and a proposal of the user's own.
    job: Job | None = None
    proposal_name: str = ""
    bookmarks: dict[range, Bookmark] = field(default_factory=dict)

    def note_model(self, model: BoundModel, point: Floats) -> None:
        self.support, self.is_prior = model.support, isinstance(model, Prior)
        roles = model.functions if model.declared else ()
        for call in filter(None, [model.density_call, *map(model.call, roles)]):
            self.digests |= digests(call, point)

    def note_chains(self, progress: Progress) -> None:
        self.proposal_name = type(progress.job.proposal).__name__
        left_out: dict[str, Any] = {"model": None}
        try:
            records.encode(progress.job.proposal)
        except records.UnsaveableError:
            left_out["proposal"] = None
        self.job, self.bookmarks = replace(progress.job, **left_out), progress.bookmarks

    def add_to(self, tree: xr.DataTree) -> None:
        content = np.frombuffer(records.encode(self), np.uint8)
        tree[_GROUP] = xr.Dataset({"record": ("byte", content)}, attrs={"version": __version__})

    @staticmethod
    def found_in(tree: xr.DataTree) -> "Saved | None":
        """Another version's records may mean something else, so they are not read."""
        if _GROUP not in tree.children or tree[_GROUP].attrs.get("version") != __version__:
            return None
        return records.decode(np.asarray(tree[_GROUP]["record"]).tobytes())
