"""From a study file to a Study. This is quick: it runs none of the user's code."""

from collections.abc import Collection
from itertools import chain
from os.path import relpath
from pathlib import Path
from typing import Any

from mhlab import limits
from mhlab.errors import InputError, located
from mhlab.model.parameters import Parameter, declare
from mhlab.study.document import read_document, unknown
from mhlab.study.spec import DataSource, Published, Quantity, Study, Variant, digest

_STEPS, _SEEDS = 20_000, 8
_STARTS: dict[str, Any] = {"1": {}, "2": {}}  # Both are found at random, so chains can disagree.
_DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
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
_OF_PROPOSALS = {"proposal"}.union(*chain(*_PROPOSAL_KEYS.values()))


def load_study(path: Path, **replaced: Any) -> Study:
    """`replaced` takes the place of the file's own top-level keys."""
    folder, variants = path.resolve().parent, {}
    with located(path):
        document = read_document(path) | replaced
        for name, own in (document.get("variants") or {"auto": {}}).items():
            overrides = {k: v for k, v in (own or {}).items() if k not in _OF_PROPOSALS}
            with located(f"variants.{name}"):
                proposal = _proposal(own or {}, folder)
            with located(f"variants.{name}" if overrides else None):
                variants[name] = _variant(name, _settings(document, overrides), proposal, folder)
        with located("published"):
            published = [_published(entry, variants) for entry in document.get("published", ())]
    name, quantities = document.get("name", path.stem), document.get("quantities") or {}
    return Study(
        name=name,
        path=path,
        folder=folder,
        title=" ".join((document.get("title") or name).split()),
        variants=variants,
        published=tuple(published),
        readings=tuple(document.get("readings", ())),
        quantities={key: Quantity(**{"label": key} | given) for key, given in quantities.items()},
        digest=digest(name, repr(document)),
    )


def _settings(document: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    settings = document | overrides
    starts = {name: start or {} for name, start in (settings.get("starts") or _STARTS).items()}
    if "parameters" in overrides and "starts" not in overrides:
        for name, start in starts.items():  # A rival model takes the parameters that it has too.
            starts[name] = {key: start[key] for key in start if key in overrides["parameters"]}
    return settings | {"starts": starts}


def _variant(
    name: str, settings: dict[str, Any], proposal: dict[str, Any], folder: Path
) -> Variant:
    """Digests hold relative paths, so that they stay the same when the study's folder is moved."""
    for key in sorted({"model", "parameters"} - settings.keys()):
        raise InputError(f"the key {key!r} is missing.")
    model, declared = _file(folder, settings["model"], "model"), declare(settings["parameters"])
    data = _data(settings, model, declared, folder) if settings.get("data") else None
    steps, thin = int(settings.get("steps", _STEPS)), int(settings.get("thin", 1))
    burn_in = int(settings.get("burn_in", steps // 10))
    limits.check_burn_in(burn_in, steps)
    if thin > steps - burn_in:
        raise InputError(f"thin ({thin:,}) would keep none of the {steps - burn_in:,} draws.")
    given = settings.get("constraints")
    constraints = (given["A"], given["b"]) if given else None
    fields: dict[str, Any] = {
        "name": name,
        "starts": settings["starts"],
        "steps": steps,
        "burn_in": burn_in,
        "may_stop_early": not {"steps", "burn_in"} & settings.keys(),
        "thin": thin,
        "base_seed": int(settings.get("base_seed", 0)),
        "posterior_digest": digest(
            relpath(model, folder), data and data.digest, repr(declared), constraints
        ),
    }
    variant = Variant(
        **fields,
        model=model,
        data=data,
        declared=declared,
        constraints=constraints,
        seeds=int(settings.get("seeds", _SEEDS)),
        proposal=proposal,
        digest=digest(fields, sorted(item for item in proposal.items() if item[0] != "file")),
    )
    variant.check_size(variant.least_dimension)
    return variant


def _proposal(own: dict[str, Any], folder: Path) -> dict[str, Any]:
    given = {"proposal": "auto"} | {key: own[key] for key in own if key in _OF_PROPOSALS}
    needed, optional = _PROPOSAL_KEYS[kind := given["proposal"]]
    if kind in ("auto", "hamiltonian") and given.get("space") == "unconstrained":
        del given["space"]  # They are always there.
    for key in given.keys() - {"proposal", *needed, *optional}:
        raise InputError(f"{kind} takes no {key!r}. Remove it, or choose another `proposal`.")
    for key in set(needed) - given.keys():
        raise InputError(f"{kind} needs the key {key!r}.")
    if kind == "custom":
        given["file"] = str(_member_of_a_file(folder, given["class"], "class")[0])
    return given


def _data(
    settings: dict[str, Any], model: Path, declared: tuple[Parameter, ...], folder: Path
) -> DataSource:
    given, raw = settings["data"], settings.get("raw_columns") or ()
    if isinstance(given, str) and ".py:" not in given:
        path, function, arguments = _file(folder, given, "data"), None, {}
    else:
        given = {"function": given} if isinstance(given, str) else given
        path, function = _member_of_a_file(folder, given["function"], "data")
        arguments = given.get("arguments", {})
    fields: dict[str, Any] = {
        "function": function,
        "arguments": arguments,
        "columns": settings.get("columns") or {},
        "raw_columns": (raw,) if isinstance(raw, str) else tuple(raw),
        "sheet": settings.get("sheet"),
        "encoding": settings.get("encoding"),
        "decimal": _DECIMAL_MARKS.get(settings.get("decimal", "")),
        "label_columns": tuple(sorted({name for p in declared for name in p.label_columns})),
    }
    identity = digest(relpath(path, folder), relpath(model, folder), fields)
    return DataSource(path=path, model=model, digest=identity, **fields)


def _file(folder: Path, name: str, key: str) -> Path:
    path = folder / Path(name.replace("\\", "/")).expanduser()
    if not path.is_file():
        raise InputError(f"{key}: there is no file {path}. Paths are relative to the study file.")
    limits.check_data(path.stat().st_size, str(path))
    return path


def _member_of_a_file(folder: Path, reference: str, key: str) -> tuple[Path, str]:
    name, _, within = reference.rpartition(":")
    if not name.endswith(".py"):
        raise InputError(f"{key}: write it as FILE.py:NAME, not {reference!r}.")
    return _file(folder, name, key), within


def _published(entry: dict[str, Any], variants: dict[str, Variant]) -> Published:
    """Its parameter is checked later, since the data may give the names."""
    variant = variants[member(entry["variant"], variants, "variant")]
    member(entry["start"], variant.starts, "start")
    if not variant.is_scalar and "parameter" not in entry:
        raise InputError("with several parameters, each entry must name its 'parameter'.")
    first = variant.first_sampled
    name = f"{first.name}[0]" if first.axes else first.name
    fields: dict[str, Any] = {"figure": "", "parameter": name} | entry
    return Published(value=float(fields.pop("value")), **fields)


def member(name: str, allowed: Collection[str], kind: str) -> str:
    if name not in allowed:
        raise InputError(unknown(name, allowed, kind))
    return name
