"""From a study file to a Study. This is quick: it runs none of the user's code."""

import os
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

from mhlab import limits
from mhlab.errors import InputError, located, suggestion
from mhlab.model.parameters import Parameter, declare
from mhlab.study.document import read_document
from mhlab.study.spec import DataSource, Published, Quantity, Study, Variant, digest

_DEFAULTS = {"thin": 1, "seeds": 8, "base_seed": 0}
_STEPS = 20_000
_STARTS: dict[str, Any] = {"1": {}, "2": {}}  # Both are found at random, so chains can disagree.
_FOR_THE_REPORT = ("title", "published", "readings", "quantities")
_DECIMAL_MARKS = {"point": ".", "comma": ","}
_OVERRIDES = (
    *("model", "parameters", "constraints", "starts", "steps", "burn_in", "thin", "seeds"),
    *("data", "sheet", "encoding", "decimal", "columns", "raw_columns"),
)
# For each proposal: the keys that it needs, and those that it also takes.
_PROPOSAL_KEYS = {
    "auto": ((), ()),
    "hamiltonian": ((), ("leapfrogs", "acceptance")),
    "random_walk": (("step",), ("space",)),
    "independence": (("candidate",), ("space",)),
    "componentwise": (("step",), ("space",)),
    "hit_and_run": ((), ("step",)),
    "custom": (("class",), ("arguments", "space")),
}


def load_study(path: Path, **replaced: Any) -> Study:
    """`replaced` takes the place of the file's own top-level keys."""
    folder = path.resolve().parent
    with located(path):
        document = read_document(path) | replaced
        files = _Files(folder)
        variants = {}
        for name, given in (document.get("variants") or {"auto": {}}).items():
            own = {"proposal": "auto"} | (given or {})
            overrides = {key: own.pop(key) for key in _OVERRIDES if key in own}
            with located(f"variants.{name}"):
                proposal = _proposal(own, files)
            with located(f"variants.{name}" if overrides else None):
                variants[name] = _variant(name, _settings(document, overrides), proposal, files)
        published = tuple(_published(entry, variants) for entry in document.get("published", ()))
    name = document.get("name", path.stem)
    identity = [(variant.digest, variant.seeds) for variant in variants.values()]
    return Study(
        name=name,
        path=path,
        folder=folder,
        title=" ".join((document.get("title") or name).split()),
        variants=variants,
        published=published,
        readings=tuple(document.get("readings", ())),
        quantities={
            key: Quantity(**{"label": key} | given)
            for key, given in (document.get("quantities") or {}).items()
        },
        digest=digest(name, identity, [document.get(key) for key in _FOR_THE_REPORT]),
    )


class _Files:
    """The files that a study names."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, name: str, key: str) -> Path:
        path = self._folder / Path(name.replace("\\", "/")).expanduser()
        if not path.is_file():
            raise InputError(
                f"{key}: there is no file {path}. Paths are relative to the study file."
            )
        limits.check_data(path.stat().st_size, str(path))
        return path

    def find_member(self, reference: str, key: str) -> tuple[Path, str]:
        name, _, within = reference.rpartition(":")
        if not name.endswith(".py"):
            raise InputError(f"{key}: write it as FILE.py:NAME, not {reference!r}.")
        return self.find(name, key), within

    def relative(self, path: Path) -> str:
        """For digests, which stay the same when the study's folder is moved."""
        return os.path.relpath(path, self._folder)


def _settings(document: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    settings = _DEFAULTS | document | overrides
    if "parameters" in overrides and "starts" not in overrides and document.get("starts"):
        # A rival model takes from the shared starts the parameters that it has too.
        settings["starts"] = {
            name: {
                key: value for key, value in (start or {}).items() if key in overrides["parameters"]
            }
            for name, start in document["starts"].items()
        }
    return settings


def _proposal(settings: dict[str, Any], files: _Files) -> dict[str, Any]:
    kind = settings["proposal"]
    needed, optional = _PROPOSAL_KEYS[kind]
    if kind in ("auto", "hamiltonian") and settings.get("space") == "unconstrained":
        del settings["space"]  # They are always there.
    for key in settings.keys() - {"proposal", *needed, *optional}:
        allowed = ", ".join((*needed, *optional, *_OVERRIDES))
        raise InputError(f"{kind} takes no {key!r}. Allowed: {allowed}.")
    for key in set(needed) - settings.keys():
        raise InputError(f"{kind} needs the key {key!r}.")
    if kind == "custom":
        path, name = files.find_member(settings["class"], "class")
        return settings | {"class": name, "file": str(path), "relative": files.relative(path)}
    return settings


def _variant(
    name: str, settings: dict[str, Any], proposal: dict[str, Any], files: _Files
) -> Variant:
    for key in ("model", "parameters"):
        if key not in settings:
            raise InputError(f"the key {key!r} is missing.")
    model, declared = files.find(settings["model"], "model"), declare(settings["parameters"])
    data = _data(settings, model, declared, files) if settings.get("data") else None
    steps, thin = int(settings.get("steps", _STEPS)), int(settings["thin"])
    burn_in = int(settings.get("burn_in", steps // 10))
    limits.check_burn_in(burn_in, steps)
    if thin > steps - burn_in:
        raise InputError(f"thin ({thin:,}) would keep none of the {steps - burn_in:,} draws.")
    given = settings.get("constraints")
    constraints = (given["A"], given["b"]) if given else None
    fields: dict[str, Any] = {
        "name": name,
        "starts": {
            key: values or {} for key, values in (settings.get("starts") or _STARTS).items()
        },
        "steps": steps,
        "burn_in": burn_in,
        "may_stop_early": not {"steps", "burn_in"} & settings.keys(),
        "thin": thin,
        "base_seed": int(settings["base_seed"]),
        "posterior_digest": digest(
            files.relative(model), data and data.digest, repr(declared), constraints
        ),
    }
    variant = Variant(
        **fields,
        model=model,
        data=data,
        declared=declared,
        constraints=constraints,
        seeds=int(settings["seeds"]),
        proposal=proposal,
        digest=digest(fields, sorted(item for item in proposal.items() if item[0] != "file")),
    )
    variant.check_size(variant.least_dimension)
    return variant


def _data(
    settings: dict[str, Any], model: Path, declared: tuple[Parameter, ...], files: _Files
) -> DataSource:
    given, raw = settings["data"], settings.get("raw_columns") or ()
    if isinstance(given, str) and ".py:" not in given:
        path, function, arguments = files.find(given, "data"), None, {}
    else:
        given = {"function": given} if isinstance(given, str) else given
        path, function = files.find_member(given["function"], "data")
        arguments = given.get("arguments", {})
    fields: dict[str, Any] = {
        "function": function,
        "arguments": arguments,
        "columns": settings.get("columns") or {},
        "raw_columns": (raw,) if isinstance(raw, str) else tuple(raw),
        "sheet": settings.get("sheet"),
        "encoding": settings.get("encoding"),
        "decimal": _DECIMAL_MARKS.get(settings.get("decimal", ""), settings.get("decimal")),
        "label_columns": tuple(sorted({name for p in declared for name in p.label_columns})),
    }
    identity = digest(files.relative(path), files.relative(model), fields)
    return DataSource(path=path, model=model, digest=identity, **fields)


def _published(entry: dict[str, Any], variants: dict[str, Variant]) -> Published:
    """Its parameter is checked later, since the data may give the names."""
    with located("published"):
        variant = variants[member(entry["variant"], variants, "variant")]
        if not variant.is_scalar and "parameter" not in entry:
            raise InputError("with several parameters, each entry must name its 'parameter'.")
        first = variant.first_sampled
        return Published(
            figure=entry.get("figure", ""),
            variant=variant.name,
            start=member(entry["start"], variant.starts, "start"),
            parameter=entry.get("parameter", f"{first.name}[0]" if first.axes else first.name),
            statistic=entry["statistic"],
            value=float(entry["value"]),
        )


def member(name: str, allowed: Collection[str], kind: str) -> str:
    if name not in allowed:
        listed = ", ".join(islice(allowed, 30))
        raise InputError(f"unknown {kind} {name!r}.{suggestion(name, allowed)} Allowed: {listed}.")
    return name
