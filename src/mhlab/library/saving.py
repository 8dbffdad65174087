"""What a saved run holds beside ArviZ's groups, so that `mhlab.load` can make it whole again.

Its results are plain JSON of a numbered format, which every later version must read. Where its
chains stand is a record of the sampler's own objects, which only the same version reads.
"""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from mhlab import __version__
from mhlab.analysis.checks.assessment import digests
from mhlab.analysis.convergence.verdict import Verdict
from mhlab.analysis.evidence.prior import Prior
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

_GROUP = "mhlab"
# Raise it when a field of `Saved`, or of a record in it, changes; and go on reading the old one.
_FORMAT = 1


@dataclass
class ChainStates:
    job: Job  # Without its model, and without a proposal of the user's own.
    proposal_name: str
    bookmarks: dict[range, Bookmark]

    @classmethod
    def of(cls, progress: Progress) -> "ChainStates":
        job = progress.job
        left_out: dict[str, Any] = {"model": None}
        try:
            records.encode(job.proposal)
        except records.UnsaveableError:
            left_out["proposal"] = None
        return cls(replace(job, **left_out), type(job.proposal).__name__, progress.bookmarks)


@dataclass
class Saved:
    results: dict[str, Any]  # The Run's fields, but for its arrays and its model.
    # What the model's log density at the draws would not show.
    support: Support | None = None
    digests: dict[str, str] = field(default_factory=dict)  # Of the columns that it reads.
    is_prior: bool = False

    def note_model(self, model: BoundModel, point: Floats) -> None:
        self.support, self.is_prior = model.support, isinstance(model, Prior)
        roles = model.functions if model.declared else ()
        for call in filter(None, [model.density_call, *map(model.call, roles)]):
            self.digests |= digests(call, point)

    def add_to(self, tree: xr.DataTree, progress: Progress | None) -> None:
        parts = {"results": json.dumps(asdict(self), default=_as_json).encode()}
        if progress:
            parts["chains"] = records.encode(ChainStates.of(progress))
        arrays = {key: (f"{key}_byte", np.frombuffer(parts[key], np.uint8)) for key in parts}
        tree[_GROUP] = xr.Dataset(arrays, attrs={"format": _FORMAT, "version": __version__})


def read_saved(tree: xr.DataTree) -> Saved | None:
    """None for a file that has only draws."""
    if _GROUP not in tree.children:
        return None
    group: Any = tree[_GROUP]
    if group.attrs.get("format") != _FORMAT:
        raise InputError(f"mhlab {group.attrs.get('version')} wrote it, in a later format.")
    try:
        return _saved(**json.loads(group["results"].values.tobytes(), object_hook=_from_json))
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"the file is damaged: {error}") from error


def read_chain_states(tree: xr.DataTree) -> ChainStates | None:
    group: Any = tree.children.get(_GROUP, {})
    if "chains" not in group or group.attrs["version"] != __version__:
        return None
    return records.decode(group["chains"].values.tobytes())


def _as_json(value: Any) -> Any:
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    return value.tolist()


def _from_json(entries: dict[str, Any]) -> Any:
    """A range, or a dict with tuples for its lists."""
    if isinstance(entries.get("range"), list):
        return range(*entries["range"])
    return {key: _frozen(value) for key, value in entries.items()}


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _saved(results: dict[str, Any], support: dict[str, Any] | None, **others: Any) -> Saved:
    verdict = results["verdict"]
    results["verdict"] = Verdict(**verdict | _arrays(verdict, "stuck", "runaway"))
    results["reports"] = [
        ChainReport(**report | {"modes": tuple(Mode(**mode) for mode in report["modes"])})
        for report in results["reports"]
    ]
    results["_variables"] = tuple(_variable(**fields) for fields in results["_variables"])
    if support is None:
        return Saved(results, None, **others)
    support |= _arrays(support, "lower", "upper")
    support["constraints"] = np.reshape(support["constraints"], (-1, len(support["names"]) + 1))
    support["blocks"] = tuple(Block(*block) for block in support["blocks"])
    return Saved(results, Support(**support), **others)


def _arrays(fields: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: np.array(fields[key]) for key in keys}


def _variable(name: str, columns: Any, axes: Any, filling: Any) -> Variable:
    own_axes = tuple(Axis(*axis) for axis in axes)
    return Variable(name, columns, own_axes, filling and Filling(*filling))
