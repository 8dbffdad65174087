"""From a study file to a Study. This is quick: it runs none of the user's code."""

import math
import os
from pathlib import Path
from typing import Any

from mhlab import limits
from mhlab.errors import InputError, located, suggestion
from mhlab.study.document import read_document
from mhlab.study.spec import KEPT_SEEDS, DataSource, Published, Study, Variant, digest

_DEFAULTS = {"steps": 20_000, "seeds": 8, "base_seed": 0}
_OVERRIDES = ("model", "data", "parameters", "constraints", "starts", "steps", "burn_in", "seeds")
# For each proposal: the keys that it needs, and those that it also takes.
_PROPOSAL_KEYS = {
    "auto": ((), ()),
    "random_walk": (("step",), ("space",)),
    "independence": (("candidate",), ("space",)),
    "componentwise": (("step",), ("space",)),
    "hit_and_run": ((), ("step",)),
    "custom": (("class",), ("arguments", "space")),
}
_WORKING_COPIES = 4  # Of the kept draws, while the diagnostics are computed.


def load_study(path: Path, **replaced: Any) -> Study:
    """`replaced` takes the place of the file's own top-level keys."""
    folder = path.resolve().parent
    with located(path):
        document = read_document(path) | replaced
        files = _Files(folder)
        variants = {}
        for name, settings in (document.get("variants") or {"auto": {"proposal": "auto"}}).items():
            overrides = {key: value for key, value in settings.items() if key in _OVERRIDES}
            own = {key: value for key, value in settings.items() if key not in _OVERRIDES}
            with located(f"variants.{name}"):
                proposal = _proposal(own, files)
            with located(f"variants.{name}" if overrides else None):
                variants[name] = _variant(name, _DEFAULTS | document | overrides, proposal, files)
        published = tuple(_published(entry, variants) for entry in document.get("published", ()))
    name = document.get("name", path.stem)
    identity = [(variant.digest, variant.seeds) for variant in variants.values()]
    return Study(
        name=name,
        path=path,
        folder=folder,
        title=document.get("title") or name,
        variants=variants,
        published=published,
        readings=tuple(document.get("readings", ())),
        digest=digest(
            name, identity, [document.get(key) for key in ("title", "published", "readings")]
        ),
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
        name, _, member = reference.rpartition(":")
        if not name.endswith(".py"):
            raise InputError(f"{key}: write it as FILE.py:NAME, not {reference!r}.")
        return self.find(name, key), member

    def relative(self, path: Path) -> str:
        """For digests, which stay the same when the study's folder is moved."""
        return os.path.relpath(path, self._folder)


def _proposal(settings: dict[str, Any], files: _Files) -> dict[str, Any]:
    kind = settings["proposal"]
    needed, optional = _PROPOSAL_KEYS[kind]
    if kind == "auto" and settings.get("space") == "unconstrained":
        return {"proposal": kind}
    for key in settings.keys() - {"proposal", *needed, *optional}:
        allowed = ", ".join((*needed, *optional, *_OVERRIDES))
        raise InputError(f"{kind} takes no {key!r}. Allowed: {allowed}.")
    for key in set(needed) - settings.keys():
        raise InputError(f"{kind} needs the key {key!r}.")
    if kind == "custom":
        path, member = files.find_member(settings["class"], "class")
        return settings | {"class": member, "file": str(path), "relative": files.relative(path)}
    return settings


def _variant(
    name: str, settings: dict[str, Any], proposal: dict[str, Any], files: _Files
) -> Variant:
    for key in ("model", "parameters", "starts"):
        if key not in settings:
            raise InputError(f"the key {key!r} is missing.")
    model = files.find(settings["model"], "model")
    data = _data(settings, model, files) if settings.get("data") else None
    steps, seeds = int(settings["steps"]), int(settings["seeds"])
    burn_in = int(settings.get("burn_in", steps // 10))
    limits.check_burn_in(burn_in, steps)
    declared = {key: value or {} for key, value in settings["parameters"].items()}
    dimension = sum(int(value.get("size", 1)) for value in declared.values())
    rows = _WORKING_COPIES * min(seeds, KEPT_SEEDS) * steps * len(settings["starts"])
    per_seed_rows = 20 * seeds * len(settings["starts"])
    limits.check_run(steps, seeds, dimension, 8 * dimension * (rows + per_seed_rows))

    elements = {
        key: [f"{key}[{i}]" for i in range(int(value["size"]))] if "size" in value else [key]
        for key, value in declared.items()
    }
    constraints = settings.get("constraints")
    fields: dict[str, Any] = {
        "name": name,
        "parameters": tuple(element for group in elements.values() for element in group),
        "bounds": tuple(
            (v.get("lower"), v.get("upper")) for k, v in declared.items() for _ in elements[k]
        ),
        "constraints": (constraints["A"], constraints["b"]) if constraints else None,
        "starts": {
            key: _start(key, values, elements) for key, values in settings["starts"].items()
        },
        "steps": steps,
        "burn_in": burn_in,
        "base_seed": int(settings["base_seed"]),
    }
    fields["posterior_digest"] = digest(
        files.relative(model),
        data and data.digest,
        [fields[key] for key in ("parameters", "bounds", "constraints")],
    )
    identity = digest(
        fields, sorted((key, value) for key, value in proposal.items() if key != "file")
    )
    return Variant(
        **fields, model=model, data=data, seeds=seeds, proposal=proposal, digest=identity
    )


def _data(settings: dict[str, Any], model: Path, files: _Files) -> DataSource:
    given, raw = settings["data"], tuple(map(str, settings.get("raw_columns", ())))
    if isinstance(given, str) and ".py:" not in given:
        path, function, arguments = files.find(given, "data"), None, {}
    else:
        given = {"function": given} if isinstance(given, str) else given
        path, function = files.find_member(given["function"], "data")
        arguments = given.get("arguments", {})
    identity = digest(files.relative(path), function, arguments, raw, files.relative(model))
    return DataSource(path, function, arguments, raw, model, identity)


def _start(name: str, values: dict[str, Any], elements: dict[str, list[str]]) -> tuple[float, ...]:
    point: list[float] = []
    with located(f"starts.{name}"):
        for key in values:
            _member(key, elements, "parameter")
        for key, group in elements.items():
            if key not in values:
                raise InputError(f"there is no value for {key}.")
            numbers = values[key] if isinstance(values[key], list) else [values[key]] * len(group)
            if len(numbers) != len(group) or not all(map(math.isfinite, numbers)):
                raise InputError(f"{key} needs one finite number, or a list of {len(group)}.")
            point += map(float, numbers)
    return tuple(point)


def _member(value: Any, allowed: Any, kind: str) -> str:
    if (name := str(value)) not in allowed:
        raise InputError(
            f"unknown {kind} {name!r}.{suggestion(name, allowed)} Allowed: {', '.join(allowed)}."
        )
    return name


def _published(entry: dict[str, Any], variants: dict[str, Variant]) -> Published:
    with located("published"):
        variant = variants[_member(entry["variant"], variants, "variant")]
        if len(variant.parameters) > 1 and "parameter" not in entry:
            raise InputError("with several parameters, each entry must name its 'parameter'.")
        return Published(
            figure=str(entry.get("figure", "")),
            variant=variant.name,
            start=_member(entry["start"], variant.starts, "start"),
            parameter=_member(
                entry.get("parameter", variant.parameters[0]), variant.parameters, "parameter"
            ),
            statistic=entry["statistic"],
            value=float(entry["value"]),
        )
