"""What a saved run holds beside ArviZ's groups, so that `mhlab.load` can make it whole again.

Its results have a numbered format, which every later version must read. Where its chains stand is
told by the sampler's own objects, which only the same version reads.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from mhlab import __version__
from mhlab.analysis.checks.assessment import digests
from mhlab.analysis.convergence.verdict import Verdict
from mhlab.analysis.running.job import Job, Progress
from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.library import records
from mhlab.model.binding import BoundModel
from mhlab.model.kinds import Filling
from mhlab.model.support import Block, Support
from mhlab.model.variables import Axis, Variable
from mhlab.proposals.auto.mode import Mode
from mhlab.sampler.chain import Bookmark
from mhlab.sampler.report import ChainReport


@dataclass
class Saved:
    results: dict[str, Any]  # The Run's fields, but for its arrays and its model.
    # What the model's log density at the draws would not show.
    support: Support | None = None
    digests: dict[str, str] = field(default_factory=dict)  # Of the columns that it reads.
    is_prior: bool = False

    def note_data(self, model: BoundModel, point: Floats) -> None:
        roles = model.functions if model.declared else ()
        for call in filter(None, [model.density_call, *map(model.call, roles)]):
            with suppress(InputError):  # A `simulate` that fails here must not cost the draws.
                self.digests |= digests(call, point)


@dataclass
class ChainStates:
    job: Job  # Without its model, and without a proposal of the user's own.
    proposal_name: str
    bookmarks: dict[range, Bookmark]


_GROUP = "mhlab"
# If the name or the fields of one of these records change, raise the format and read the old too.
_FORMAT = 1
_RECORDS = (Saved, Verdict, ChainReport, Mode, Variable, Axis, Filling, Support, Block)


def add_to(tree: xr.DataTree, saved: Saved, progress: Progress | None) -> None:
    parts = {"results": records.encode(saved)}
    if progress:
        left_out: Any = {"model": None}
        try:
            records.encode(progress.job.proposal)
        except records.UnsaveableError:
            left_out["proposal"] = None
        job, name = replace(progress.job, **left_out), type(progress.job.proposal).__name__
        parts["chains"] = records.encode(ChainStates(job, name, progress.bookmarks))
    arrays = {key: (f"{key}_byte", np.frombuffer(parts[key], np.uint8)) for key in parts}
    tree[_GROUP] = xr.Dataset(arrays, attrs={"format": _FORMAT, "version": __version__})


def read_saved(tree: xr.DataTree) -> Saved | None:
    """None for a file that has only draws."""
    if _GROUP not in tree.children:
        return None
    group: Any = tree[_GROUP]
    if group.attrs.get("format") != _FORMAT:
        raise InputError(f"mhlab {group.attrs.get('version')} wrote it, in a later format.")
    kinds = {kind.__name__: kind for kind in _RECORDS}  # By name alone, so that they may move.
    return records.decode(group["results"].values.tobytes(), lambda _module, name: kinds[name])


def read_chain_states(tree: xr.DataTree) -> ChainStates | None:
    group: Any = tree.children.get(_GROUP, {})
    if "chains" not in group or group.attrs["version"] != __version__:
        return None
    return records.decode(group["chains"].values.tobytes())
