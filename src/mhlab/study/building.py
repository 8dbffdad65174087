"""Turns a variant into the library's objects."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mhlab.errors import InputError
from mhlab.model.data import as_data
from mhlab.model.support import make_support
from mhlab.proposals.auto import Auto
from mhlab.proposals.componentwise import Componentwise
from mhlab.proposals.hamiltonian import Hamiltonian
from mhlab.proposals.hit_and_run import HitAndRun
from mhlab.proposals.independence import Independence
from mhlab.proposals.round_steps import UniformBall, UniformSphere
from mhlab.proposals.scipy_distributions import Named
from mhlab.proposals.walk import RandomWalk
from mhlab.sampler.setup import Setup, set_up
from mhlab.study.spec import Variant
from mhlab.study.user_code import blaming, load_member

_PROPOSALS: dict[str, Any] = {
    "auto": Auto,
    "hamiltonian": Hamiltonian,
    "random_walk": RandomWalk,
    "independence": Independence,
    "componentwise": Componentwise,
    "hit_and_run": HitAndRun,
}
_ROUND_STEPS: dict[str, Any] = {"ball": UniformBall, "sphere": UniformSphere}


def _distribution(given: Any) -> Any:
    if isinstance(given, list):
        return [_distribution(part) for part in given]
    parameters = dict(given)
    name = parameters.pop("distribution")
    if name not in _ROUND_STEPS:
        return Named(name, parameters)
    for key in parameters.keys() - {"radius"}:
        raise InputError(f"{name} has no parameter {key!r}. Allowed: radius.")
    return _ROUND_STEPS[name](**parameters)


def _proposal(settings: Mapping[str, Any]) -> Any:
    if settings["proposal"] == "custom":
        make = load_member(Path(settings["file"]), settings["class"])
        with blaming(Path(settings["file"])):
            return make(**settings.get("arguments", {}))
    given = [_distribution(settings[key]) for key in ("step", "candidate") if key in settings]
    return _PROPOSALS[settings["proposal"]](*given)


def build(variant: Variant, columns: Mapping[str, Any] | None) -> Setup:
    """`Setup.starts` is in the order of `variant.starts`."""
    space = variant.proposal.get("space", "natural")
    names = variant.parameters
    bounds = [(p.lower, p.upper) for p in variant.declared for _ in range(p.size or 1)]
    support = make_support(len(names), bounds, variant.constraints, space, names)
    data = as_data(columns, variant.data.path.name) if variant.data else None
    log_density = load_member(variant.model, "log_density")
    points = np.array(
        [
            np.hstack([np.full(p.size or 1, start[p.name], float) for p in variant.declared])
            for start in variant.starts.values()
        ]
    )
    return set_up(log_density, data, _proposal(variant.proposal), support, points)
