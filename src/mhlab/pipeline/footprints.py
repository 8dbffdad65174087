"""What a job depends on beside its settings. As a compiler does, we load the code to find out."""

import hashlib
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mhlab.errors import InputError
from mhlab.files import sha256
from mhlab.locations import PAPERS, WORKFLOW_ROOT
from mhlab.pipeline.watching import Watch, is_users
from mhlab.study.spec import Study, digest
from mhlab.study.user_code import load_module

_DEEPEST = 6  # Of containers in containers, since one may hold itself.


class File(NamedTuple):
    name: str  # Its path from the study's folder.
    modified: int
    sha256: str


@dataclass(frozen=True)
class Footprint:
    files: dict[Path, File] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)  # Of what no file shows.

    @classmethod
    def of(cls, paths: Iterable[Path], folder: Path) -> "Footprint":
        return cls(
            {
                path: File(os.path.relpath(path, folder), path.stat().st_mtime_ns, sha256(path))
                for path in sorted(paths)
            }
        )

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.files | other.files, self.digests | other.digests)

    @property
    def hashes(self) -> dict[str, str]:
        return {file.name: file.sha256 for file in self.files.values()}

    def check_unchanged(self) -> None:
        """Else Snakemake would record a job's result under digests that did not make it."""
        for path, file in self.files.items():
            if path.stat().st_mtime_ns != file.modified and sha256(path) != file.sha256:
                raise InputError(f"{path} changed during the run. Run the same command again.")


@dataclass(frozen=True)
class Survey:
    """What loading one variant showed."""

    data: Footprint = field(default_factory=Footprint)
    model: Footprint = field(default_factory=Footprint)  # With the data's.
    kept_bytes: int = 0
    quantities: set[str] = field(default_factory=set)  # The names that the study may label.
    notes: list[str] = field(default_factory=list)  # To be said before its chains start.


def survey(study: Study, base: Path) -> dict[str, Survey]:
    """Of variants that share their files. It runs a user's code, so give it its own process."""
    from mhlab.study.checking import check_study
    from mhlab.study.dataset import load_dataset

    first, watch = next(iter(study.variants.values())), Watch()
    os.chdir(study.folder)
    if base == PAPERS:
        sys.path.insert(0, str(WORKFLOW_ROOT))

    def heard(*named: Path, known: Footprint, label: str) -> Footprint:
        files = Footprint.of({*named, *watch.files} - known.files.keys(), base)
        variables = {f"${name}": digest(os.getenv(name)) for name in sorted(watch.variables)}
        return known | files | Footprint(digests=variables | {label: _digest_of(_constants())})

    load_module(first.model)
    data, prepared, source = Footprint(), {}, first.data
    if source:
        data = Footprint.of({source.path, source.model}, base)
        prepared[source.digest] = columns = load_dataset(source).columns
        data.digests[f"data in {source.name}"] = _digest_of(columns)
        data = heard(known=data, label=f"constants for {source.name}")
    checked = check_study(study, prepared)
    values = {name: _digest_of(found.values()) for name, found in checked.items()}
    own = [Path(first.proposal["file"])] if "file" in first.proposal else []
    model = heard(first.model, *own, known=data, label=f"constants of {first.model.name}")
    return {
        name: Survey(
            data,
            model | Footprint(digests={f"values of {study.name}/{name}": values[name]}),
            found.kept_bytes,
            found.quantity_names() if study.quantities else set(),
            [] if base == PAPERS else found.slow_functions(),
        )
        for name, found in checked.items()
    }


def _constants() -> list[dict[str, Any]]:
    """The globals of the user's modules. One may come from a file that C code has read."""
    modules = [vars(module) for module in list(sys.modules.values()) if hasattr(module, "__dict__")]
    return [
        {name: value for name, value in module.items() if not name.startswith("__")}
        for module in modules
        if is_users(str(module.get("__file__") or "<")) and "main__" not in module["__name__"]
    ]


def _digest_of(value: Any) -> str:
    return digest(_content(value, _DEEPEST))


def _content(value: Any, depth: int) -> Any:
    """Numbers, text, arrays and tables, as JSON. Any other object counts only by its effects."""
    import numpy as np
    import pandas as pd

    if isinstance(value, str | bytes | int | float | complex | range):
        return repr(value)
    if isinstance(value, pd.Series | np.generic):
        value = np.asarray(value)
    if isinstance(value, np.ndarray):
        if value.dtype != object:
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        value = list(value.flat)
    elif isinstance(value, dict | pd.DataFrame):
        value = [part for item in value.items() for part in item]
    elif is_dataclass(value) and not isinstance(value, type):
        value = list(getattr(value, "__dict__", {}).values())
    if not depth or not isinstance(value, list | tuple | set | frozenset):
        return None
    parts = [_content(part, depth - 1) for part in value]
    return sorted(parts, key=repr) if isinstance(value, set | frozenset) else parts
