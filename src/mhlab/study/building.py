"""Turns a variant into the library's objects."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.errors import InputError, located
from mhlab.model.binding import BoundModel
from mhlab.model.calls import TERMS
from mhlab.model.curves import read_curves
from mhlab.model.data import as_data
from mhlab.model.definition import ROLES, Model
from mhlab.proposals.auto.proposal import Auto
from mhlab.proposals.componentwise import Componentwise
from mhlab.proposals.distributions.from_scipy import Named
from mhlab.proposals.distributions.round_steps import UniformBall, UniformSphere
from mhlab.proposals.hamiltonian.proposal import Hamiltonian
from mhlab.proposals.hit_and_run import HitAndRun
from mhlab.proposals.independence import Independence
from mhlab.proposals.walk import RandomWalk
from mhlab.sampler.chain import generator
from mhlab.sampler.setup import Setup, set_up
from mhlab.study.spec import Variant
from mhlab.study.user_code import blaming, load_member, load_module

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


def make_proposal(settings: Mapping[str, Any]) -> Any:
    """The proposal that a variant's settings describe."""
    if settings["proposal"] == "custom":
        make = load_member(Path(settings["file"]), settings["class"].rpartition(":")[2])
        with blaming(Path(settings["file"])):
            return make(**settings.get("arguments", {}))
    given = [_distribution(settings[key]) for key in ("step", "candidate") if key in settings]
    options = {key: settings[key] for key in ("leapfrogs", "acceptance") if key in settings}
    return _PROPOSALS[settings["proposal"]](*given, **options)


def bind(variant: Variant, columns: Mapping[str, Any] | None) -> BoundModel:
    data = as_data(columns, variant.data.path.name) if variant.data else None
    module = vars(load_module(variant.model))
    functions = {role: module[role] for role in ROLES if callable(module.get(role))}
    if "log_density" in functions:  # It is the whole posterior, and may be the sum of the terms.
        functions = {role: f for role, f in functions.items() if role not in TERMS}
    with located(variant.model):
        model = Model(variant.declared, **functions)
    return model.bind(data, variant.constraints, variant.proposal.get("space", "natural"))


def set_up_variant(variant: Variant, model: BoundModel) -> Setup:
    """`Setup.starts` is in the order of `variant.starts`."""
    points = []
    for name, given in variant.starts.items():
        with located(f"starts.{name}"):
            points.append(model.start(given, generator(variant.base_seed, start=name)))
    proposal = make_proposal(variant.proposal)
    return set_up(model.log_density, model.data, proposal, model.support, np.array(points))


def quantity_names(model: BoundModel, point: Floats) -> set[str]:
    """Those that a report may show, and so the keys that `quantities` may have."""
    names = {name.partition("[")[0] for name in model.derived(point).names}
    names |= {variable.name for variable in model.variables} | set(model.data or ())
    if call := model.call("curves"):
        for name, curve in read_curves(call(point, np.random.default_rng(0))).items():
            names |= {name, *curve.labels}
    return names


def build(variant: Variant, columns: Mapping[str, Any] | None) -> Setup:
    return set_up_variant(variant, bind(variant, columns))
