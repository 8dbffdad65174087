"""`mhlab.load`: a saved run, in another process."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mhlab import limits
from mhlab.analysis import export
from mhlab.analysis.assessment import digest, spread
from mhlab.analysis.prior import Prior
from mhlab.analysis.verdict import Verdict, judge
from mhlab.arrays import Floats
from mhlab.errors import InputError, located
from mhlab.library import records, saving
from mhlab.library.job import Job, Progress
from mhlab.library.run import Run, same_density, with_derived
from mhlab.library.saving import Checkpoint, Outline, Results
from mhlab.model.binding import BoundModel, bind_function
from mhlab.model.data import arrays_of, as_data
from mhlab.model.definition import Model
from mhlab.model.support import Support, make_support
from mhlab.model.variables import names_of
from mhlab.proposals.base import Method
from mhlab.sampler.loop import Recording

_COMPARED_DRAWS = 20  # At which the model must give the saved log density.


def load(
    path: str | Path,
    model: Model | Callable[..., Any] | None = None,
    *,
    data: Any = None,
    proposal: Method | None = None,
) -> Run:
    """Read what `Run.save` wrote, or a study's draws/VARIANT.nc. No code in the file is run.

    Args:
        path: The netCDF file.
        model: The run's `Model` or plain log-density. Without it, the run has its draws, summary
            and plots. With it, the run can also be checked, predict, and be extended draw for draw.
        data: The run's data.
        proposal: Only for a proposal of your own making, which a file cannot hold.

    A study's file, or one from another version of mhlab, cannot be extended, and its verdict comes
    from its draws alone.

    Raises:
        InputError: If the model or the data are not those of the run, with what differs.
    """
    with located(path):
        tree = export.read(path)
        parts = saving.parts_of(tree)
        saved = _run(tree, _decoded(parts, "results"))
        if model is None:
            if data is not None:
                raise InputError("data is given without its model.")
            return saved
        outline = _decoded(parts, "outline")
        bound = _bind(model, data, outline, saved)
        run = _as_draws_of(bound, saved)
        _refuse_another_model(bound, outline, run)
        derived = bound.check(run.draws[0, -1])
        checkpoint = _decoded(parts, "checkpoint", bound.support)
        if checkpoint and (job := _job(bound, checkpoint, proposal, run)):
            so_far = _recording(run), [*run.reports], checkpoint.bookmarks
            run = replace(run, _progress=Progress(job, job.set_up(), derived, *so_far))
    if derived.is_random and set(derived.names) <= set(saved._column_names):
        # Drawn again they might differ, since not every file has its seed.
        quantities = _columns(saved, (*run.names, *derived.names))
        declared = (*run._declared, *derived.after(len(run.names)))
        return replace(run, _declared=declared, _quantities=quantities)
    return with_derived(run, derived)


def _decoded(parts: dict[str, bytes], name: str, support: Support | None = None) -> Any:
    try:
        return records.decode(parts[name], support) if name in parts else None
    except (zlib.error, ValueError, LookupError, AttributeError, ImportError, TypeError) as error:
        raise InputError(f"the file is damaged: {error}") from error


def _run(tree: xr.DataTree, results: Results | None) -> Run:
    values, variables = export.read_posterior(tree, results and results.variables)
    stats = export.read_stats(tree)
    if results is None:
        size = tree["posterior"].attrs.get(export.PARAMETER_COUNT, values.shape[2])
        names, steps = names_of(variables)[:size], range(1, values.shape[1] + 1)
        results = Results(names, 0, False, _judge(values[..., :size], names), [], steps, variables)
    fields = results._asdict()
    return Run(
        np.ascontiguousarray(values[..., : len(results.names)]),
        stats.pop("lp", np.full(values.shape[:2], np.nan)),
        _declared=fields.pop("variables"),
        _quantities=values,
        _stats=stats,
        **fields,
    )


def _judge(draws: Floats, names: Sequence[str]) -> Verdict:
    is_whole = (draws == draws.round()).all(axis=(0, 1))
    return judge(draws, names, integers=list(compress(names, is_whole)))


def _bind(model: Any, data: Any, outline: Outline | None, run: Run) -> BoundModel:
    """The constraints and the space, and a plain density's bounds, come from the file."""
    constraints, space, bounds = None, "natural", None
    if outline:
        _refuse_other_data(outline.digests, data)
        if len(rows := outline.constraints):
            constraints = rows[:, :-1], rows[:, -1]
        space = "unconstrained" if outline.unconstrained else space
        bounds = list(zip(outline.lower, outline.upper, strict=True))
    if not isinstance(model, Model):
        support = make_support(len(run.names), bounds, constraints, space, run.names)
        return bind_function(model, data, support)
    names, saved = model.bind(data).names, set(run._column_names)
    if lacking := [name for name in names if name not in saved]:
        raise InputError(f"this is another model: the saved run has no parameter {lacking[0]}.")
    if outline and names != tuple(run.names):
        raise InputError(
            f"this is another model: the saved run's parameters are {', '.join(run.names[:12])}."
        )
    bound = model.bind(data, constraints, space)
    return Prior.of(bound) if outline and outline.is_prior else bound


def _refuse_other_data(digests: dict[str, str], data: Any) -> None:
    if digests and data is None:
        raise InputError("the saved run had data. Pass the same as data=...")
    arrays = arrays_of(as_data(data)) if digests else {}
    for name, saved in digests.items():
        # A labels' index is made when the model is bound, and the log density checks it.
        if name not in arrays and not name.endswith("_index"):
            raise InputError(f"these are other data: the saved run's had a column {name!r}.")
        if name in arrays and digest(arrays[name]) != saved:
            raise InputError(
                f"these are other data: the column {name!r} differs from the saved run's, in its "
                "values or their order."
            )


def _columns(run: Run, names: Sequence[str]) -> Floats:
    places = {name: place for place, name in enumerate(run._column_names)}
    return np.take(run._values, [places[name] for name in names], axis=2)


def _as_draws_of(model: BoundModel, run: Run) -> Run:
    """With the model's parameters alone, since an older file does not say which are derived."""
    draws = _columns(run, model.names)
    verdict = run.verdict if model.names == tuple(run.names) else _judge(draws, model.names)
    changes: Any = {"_declared": model.declared, "_quantities": None, "_model": model}
    return replace(run, draws=draws, names=model.names, verdict=verdict, **changes)


def _refuse_another_model(model: BoundModel, saved: Outline | None, run: Run) -> None:
    if saved:
        given = Outline.of(model, run.draws[0, -1])
        for setting, then, now in (
            ("lower bound", saved.lower, given.lower),
            ("upper bound", saved.upper, given.upper),
            ("kind", saved.kinds, given.kinds),
        ):
            for name, old, new in zip(run.names, then, now, strict=True):
                if old != new:
                    raise InputError(
                        f"this is another model: the {setting} of {name} was {old}, and is {new}."
                    )
    points, densities = (spread(a, _COMPARED_DRAWS) for a in (run.draws, run.log_density))
    for point, old in zip(points, densities, strict=True):
        new = np.sum(model.density_call(point))
        if not (math.isfinite(new) if math.isnan(old) else same_density(old, new)):
            raise InputError(
                f"this is another model, or these are other data: at "
                f"{model.support.describe(point)} the log-density was {old:.8g}, and is {new:.8g}."
            )


def _job(model: BoundModel, saved: Checkpoint, proposal: Method | None, run: Run) -> Job | None:
    """None if the proposal is the user's own, and is not given."""
    if proposal is not None and type(proposal).__name__ != saved.proposal_name:
        raise InputError(f"the saved run's proposal was {saved.proposal_name}, not {proposal!r}.")
    if (proposal := saved.proposal or proposal) is None:
        return None
    lengths = saved.steps, saved.burn_in, saved.thin, len(run.draws)
    return Job(model, proposal, saved.starts, *lengths, run.seed, limits.usable_cores(), True)


def _recording(run: Run) -> Recording:
    none: Floats = np.empty((len(run.draws), 0))
    diverging = run._stats.get("diverging", none) * 1.0
    energy = run._stats.get("energy", np.full(diverging.shape, np.nan))
    return Recording(run.draws, run.log_density, energy, diverging)
