"""A study file, resolved: each variant holds all that it needs to run."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mhlab import limits
from mhlab.model.parameters import Parameter

KEPT_SEEDS = 8
_WORKING_COPIES = 4  # Of the kept draws, while the diagnostics are computed.
_ROWS_PER_CHAIN = 20  # What the table of seeds takes for a chain, in numbers per quantity.


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def slug(name: str) -> str:
    """A name as part of a file name."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip(".-")[:60] or "_"


@dataclass(frozen=True)
class DataSource:
    path: Path
    function: str | None  # In `path`; None for a data file.
    arguments: dict[str, Any]
    columns: dict[str, str | list[str]]  # The kind of each that the study declares, or its labels.
    raw_columns: tuple[str, ...]
    model: Path  # For its `prepare`.
    digest: str
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None  # "." or ",", if the study says which.
    label_columns: tuple[str, ...] = ()  # Those that label a parameter.

    @property
    def name(self) -> str:
        """For its work file."""
        return f"{slug(self.path.stem)}-{self.digest[:6]}"

    @property
    def description(self) -> str:
        if self.function:  # A report is mailed, and an argument of text may be a password.
            numbers = [f"{k}={v}" for k, v in self.arguments.items() if isinstance(v, int | float)]
            return f"{self.function}({', '.join(numbers)}) in {self.path.name}"
        return f"{self.path.name}, sheet {self.sheet}" if self.sheet else self.path.name


@dataclass(frozen=True)
class Variant:
    name: str
    model: Path
    data: DataSource | None
    declared: tuple[Parameter, ...]
    constraints: tuple[Any, Any] | None
    starts: dict[str, dict[str, Any]]  # Values by parameter. Those left out are found later.
    steps: int
    burn_in: int
    may_stop_early: bool  # The study gives no length, so `steps` and `burn_in` are the most.
    thin: int
    seeds: int
    base_seed: int
    proposal: dict[str, Any]
    posterior_digest: str  # Equal for variants that share a model, data and parameters.
    digest: str  # Of the settings that decide a seed's draws. The files' contents are watched.

    @property
    def draws(self) -> int:
        """Those that a chain keeps."""
        return (self.steps - self.burn_in) // self.thin

    @property
    def is_scalar(self) -> bool:
        """Whether the posterior is that of one real number, which allows exact analysis."""
        first = self.first_sampled
        return self.least_dimension == 1 and first.kind == "real" and not first.label_columns

    @property
    def first_sampled(self) -> Parameter:
        return next((p for p in self.declared if p.least_columns), self.declared[0])

    @property
    def least_dimension(self) -> int:
        """A vector that the data will size counts as one."""
        return sum(parameter.least_columns for parameter in self.declared)

    def bytes_for(self, quantities: int) -> int:
        """Of the draws that are kept: those of the first seeds, and one burn-in per start."""
        rows = min(self.seeds, KEPT_SEEDS) * self.draws + self.burn_in
        return 8 * len(self.starts) * quantities * rows

    def check_size(self, dimension: int, derived: int = 0) -> None:
        quantities, chains = dimension + derived, self.seeds * len(self.starts)
        tables = 8 * _ROWS_PER_CHAIN * chains * quantities
        needed = _WORKING_COPIES * self.bytes_for(quantities) + tables
        limits.check_run(self.steps, self.seeds, dimension, needed)


@dataclass(frozen=True)
class Published:
    figure: str
    variant: str
    start: str
    parameter: str
    statistic: str
    value: float


@dataclass(frozen=True)
class Quantity:
    """How a report names a parameter, a derived quantity, a curve or a data column."""

    label: str
    unit: str = ""


@dataclass(frozen=True)
class Study:
    name: str
    path: Path  # As the user gave it, for messages.
    folder: Path  # Absolute. Relative paths start here, in the user's code too.
    title: str
    variants: dict[str, Variant]
    published: tuple[Published, ...]
    readings: tuple[dict[str, Any], ...]
    quantities: dict[str, Quantity]
    digest: str

    @property
    def posteriors(self) -> dict[str, tuple[Variant, ...]]:
        """The variants of each posterior, which is named after its model if that is unique."""
        groups: dict[str, list[Variant]] = {}
        for variant in self.variants.values():
            groups.setdefault(variant.posterior_digest, []).append(variant)
        stems = [group[0].model.stem for group in groups.values()]
        distinct = len(set(stems)) == len(stems)
        return {
            stem if distinct else group[0].name: tuple(group)
            for stem, group in zip(stems, groups.values(), strict=True)
        }


def slugs(names: Iterable[str]) -> dict[str, str]:
    """File names that differ even where the file system ignores case."""
    stems = {name: slug(name) for name in names}
    counts = Counter(stem.lower() for stem in stems.values())
    return {n: s if counts[s.lower()] == 1 else f"{s}-{digest(n)[:6]}" for n, s in stems.items()}
