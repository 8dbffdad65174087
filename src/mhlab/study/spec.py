"""A study file, resolved: each variant holds all that it needs to run."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

KEPT_SEEDS = 8


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def slug(name: str) -> str:
    """A name as part of a file name."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip(".-")[:60] or "_"


@dataclass(frozen=True)
class DataSource:
    path: Path
    function: str | None  # In `path`; None for a CSV file.
    arguments: dict[str, Any]
    raw_columns: tuple[str, ...]
    model: Path  # For its `prepare`.
    digest: str

    @property
    def name(self) -> str:
        """For its work file."""
        return f"{slug(self.path.stem)}-{self.digest[:6]}"


@dataclass(frozen=True)
class Variant:
    name: str
    model: Path
    data: DataSource | None
    parameters: tuple[str, ...]
    bounds: tuple[tuple[float | None, float | None], ...]
    constraints: tuple[Any, Any] | None
    starts: dict[str, tuple[float, ...]]
    steps: int
    burn_in: int
    seeds: int
    base_seed: int
    proposal: dict[str, Any]
    posterior_digest: str  # Equal for variants that share a model, data and parameters.
    digest: str  # Of the settings that decide a seed's draws. The files' contents are watched.

    @property
    def data_digest(self) -> str | None:
        return self.data.digest if self.data else None

    @property
    def draws(self) -> int:
        return self.steps - self.burn_in

    @property
    def kept_bytes(self) -> int:
        """Of the draws that are kept: those of the first seeds, and one burn-in per start."""
        rows = min(self.seeds, KEPT_SEEDS) * self.draws + self.burn_in
        return 8 * len(self.starts) * len(self.parameters) * rows


@dataclass(frozen=True)
class Published:
    figure: str
    variant: str
    start: str
    parameter: str
    statistic: str
    value: float


@dataclass(frozen=True)
class Study:
    name: str
    path: Path  # As the user gave it, for messages.
    folder: Path  # Absolute. Relative paths start here, in the user's code too.
    title: str
    variants: dict[str, Variant]
    published: tuple[Published, ...]
    readings: tuple[dict[str, Any], ...]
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


def variant_slugs(study: Study) -> dict[str, str]:
    return slugs(study.variants)


def slugs(names: Iterable[str]) -> dict[str, str]:
    """File names that differ even where the file system ignores case."""
    stems = {name: slug(name) for name in names}
    counts = Counter(stem.lower() for stem in stems.values())
    return {n: s if counts[s.lower()] == 1 else f"{s}-{digest(n)[:6]}" for n, s in stems.items()}
