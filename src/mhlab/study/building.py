"""Turns a variant into the library's objects."""

import ast
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mhlab.analysis.running.job import Job
from mhlab.analysis.running.length import USUAL_CHAINS
from mhlab.errors import InputError, located
from mhlab.model.binding import BoundModel
from mhlab.model.calls import TERMS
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
from mhlab.sampler.setup import Setup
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


def _proposal(settings: Mapping[str, Any]) -> Any:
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
        if not functions.keys() & {"log_density", "log_prior"}:
            _refuse_an_idle_prior(variant.model)
    return model.bind(data, variant.constraints, variant.proposal.get("space", "natural"))


def _refuse_an_idle_prior(path: Path) -> None:
    """Without a `log_prior` the prior is flat, which a misnamed one would leave unnoticed."""
    tree = ast.parse(path.read_bytes())
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for name in {node.name for node in tree.body if isinstance(node, ast.FunctionDef)} - used:
        if "prior" in name.lower():
            raise InputError(
                f"nothing calls {name}. If it is the log of the prior, name it log_prior. For a "
                "flat prior, remove it."
            )


def job_of(variant: Variant, model: BoundModel, threads: int = 1) -> Job:
    """As the library would run it, with a few chains. Its starts are in the variant's order."""
    points = []
    for name, given in variant.starts.items():
        with located(f"starts.{name}"):
            points.append(model.start(given, generator(variant.base_seed, start=name)))
    return Job(
        model=model,
        proposal=_proposal(variant.proposal),
        starts=np.array(points),
        steps=variant.steps,
        burn_in=variant.burn_in,
        thin=variant.thin,
        chains=max(USUAL_CHAINS, len(points)),
        seed=variant.base_seed,
        threads=threads,
        progress=False,
    )


def build(variant: Variant, columns: Mapping[str, Any] | None) -> Setup:
    return job_of(variant, bind(variant, columns)).set_up()
